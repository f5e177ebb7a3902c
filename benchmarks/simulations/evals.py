"""Eval runs with no better variant in them, put through the real promotion rules."""

from collections import Counter

import numpy as np

from abgate.config.settings import AutoPromotion, Goal
from abgate.decide.case_counts import CaseCounter, CaseCounts, CaseFigures, Saving
from abgate.decide.eval_promotion import deciding_run, promote_on_evals
from abgate.margin import Margin


def eval_run(rng: np.random.Generator, cases: int, variants: int, repeats: int, errors: float) -> CaseCounts:
    """Each call passes 80% of the time. The last variant errs on `errors` of the cases, all failures."""
    passed = rng.binomial(repeats, 0.8, (cases, variants)) * 2 > repeats
    cells = passed.astype(object)
    cells[~passed[:, -1] & (rng.random(cases) < errors / 0.2), -1] = None
    return CaseCounts(
        tuple(f"v{place}" for place in range(variants)),
        Counter(map(tuple, cells.tolist())),
        tuple(rng.uniform(90, 110, variants) * cases),
    )


def promotes(
    rng: np.random.Generator,
    cases: int,
    variants: int = 2,
    *,
    repeats: int = 1,
    reruns: int = 1,
    errors: float = 0,
    confidence: float = 0.95,
) -> bool:
    """Whether a variant is promoted after any of the runs."""
    settings = AutoPromotion(confidence=confidence)
    runs = []
    for _ in range(reruns):
        runs.append(eval_run(rng, cases, variants, repeats, errors))
        place = deciding_run(runs)
        if place is not None and promote_on_evals(runs[place], settings).promote:
            return True
    return False


def passes_as_not_worse(
    rng: np.random.Generator,
    cases: int,
    rate: float,
    margin: float | str,
    *,
    fixed: float,
    challengers: int = 1,
) -> bool:
    """Whether a challenger at half the cost is promoted, though its pass rate is lower by exactly the margin.

    It passes the share `fixed` of the cases that the control fails, and so fails more of the others.
    """
    parsed = Margin.parse(margin)
    loss = parsed.size * rate if parsed.relative else parsed.size
    broken = (loss + fixed * (1 - rate)) / rate
    control = rng.random((cases, 1)) < rate
    others = rng.random((cases, challengers)) < np.where(control, 1 - broken, fixed)
    saving = Saving(cases, total=cases, squares=cases, control_total=2 * cases)
    counts = CaseCounts(
        tuple(f"v{place}" for place in range(1 + challengers)),
        Counter(map(tuple, np.hstack([control, others]).tolist())),
        (100.0 * cases,) * (1 + challengers),
        savings={"cost": (Saving(), *[saving] * challengers)},
    )
    goal = Goal(not_worse_by=margin, saves="cost")
    return promote_on_evals(counts, AutoPromotion(), goal).promote not in (None, "v0")


def meets_goal(
    rng: np.random.Generator,
    cases: int,
    margin: float | str,
    *,
    loss: float = 1,
    agreement: float = 1,
    challengers: int = 1,
    errors: float = 0,
    copies: int = 1,
    cheaper: bool = True,
) -> bool:
    """Whether a challenger is promoted as not worse, when it is worse by `loss` times the margin.

    The control passes 80%. On `agreement` of the cases a challenger shares its luck. It errs on `errors` of
    them, all failures. Each input occurs `copies` times. Costs have a long tail.
    """
    allowed = Margin.parse(margin)
    rate = 0.8 - loss * allowed.size * (0.8 if allowed.relative else 1)
    luck = rng.random((cases, 1 + challengers))
    luck = np.where(rng.random(luck.shape) < agreement, luck[:, :1], luck)
    passed = (luck < [0.8, *[rate] * challengers]).astype(object)
    passed[:, 1:][(luck[:, 1:] >= rate) & (rng.random((cases, challengers)) < errors / (1 - rate))] = None
    costs = rng.lognormal(0, 1, luck.shape) * [1, *[0.2 if cheaper else 1] * challengers]
    counter = CaseCounter([f"v{place}" for place in range(1 + challengers)])
    for case, (passes, paid) in enumerate(zip(passed.tolist(), costs.tolist(), strict=True)):
        trials = [CaseFigures(each, cost=cost) for each, cost in zip(passes, paid, strict=True)]
        for _ in range(copies):
            counter.add(trials, copy_of=case if copies > 1 else None)
    goal = Goal(not_worse_by=margin, saves="cost")
    return promote_on_evals(counter.result(), AutoPromotion(), goal).promote is not None
