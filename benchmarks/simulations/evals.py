"""Eval runs of equally good variants, put through the real promotion rules."""

from collections import Counter

import numpy as np

from abgate.config.settings import AutoPromotion
from abgate.decide.case_counts import CaseCounts
from abgate.decide.eval_promotion import deciding_run, promote_on_evals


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
