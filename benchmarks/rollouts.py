"""Outcomes, goals, ramps and many variants in seeded simulations: python -m benchmarks.rollouts [TIMES]

TIMES multiplies the number of runs.
"""

import statistics
import sys
from collections.abc import Iterator
from functools import partial

import numpy as np

from benchmarks.rig.tables import Target, heading, judge, row
from benchmarks.simulations import evals, live
from benchmarks.simulations import rollouts as sim
from benchmarks.simulations.many_variants import FIVE, race, track_and_stop
from benchmarks.simulations.rollouts import Rollout, cheaper, liked, long_tail, priced
from benchmarks.simulations.scenarios import Scenario

RUNS = 60
RACES = 200


def _each(trial: str, rollouts: dict[str, Rollout]) -> list[Scenario]:
    return [Scenario(name, getattr(rollout, trial), RUNS) for name, rollout in rollouts.items()]


def _any_winner(name: str, rates: list[float], **options: float) -> Scenario:
    return Scenario(
        name, lambda rng: race(rng, rates, drop=True, most=10_000, **options).winner is not None, RUNS
    )


FALSE_WINNERS = [
    *_each(
        "names_a_winner",
        {
            "late outcomes": Rollout(sim.RESOLVED, (0.1, 0.1)),
            "long-tailed revenue": Rollout(sim.REVENUE, (0.1, 0.1), long_tail),
            "long-tailed revenue, capped, 90/10": Rollout(
                sim.CAPPED_REVENUE, (0.1, 0.1), long_tail, weights=(9, 1)
            ),
            "a ramp while the rate triples": Rollout(
                sim.RESOLVED, (0.2, 0.2), drift=3, exposures=(0.1, 0.5, 1)
            ),
            "thumbs on 60% and on 30% of units": Rollout(sim.THUMBS, (0.6, 0.3), liked(0.7, 0.7)),
            "purchases as feedback, 18% at $50 and 9% at $100": Rollout(
                sim.PURCHASES, (0.18, 0.09), priced(50, 100)
            ),
        },
    ),
    _any_winner("dropped losers, the best two equal", [0.75, 0.75, 0.65, 0.6, 0.5]),
    _any_winner("dropped losers, two challengers equal, in a drift", [0.6, 0.7, 0.7, 0.55, 0.5], drift=0.2),
    _any_winner("dropped losers, all five equal", [0.7] * 5),
]

FALSELY_NOT_WORSE = _each(
    "names_the_treatment",
    {
        "thumbs 0.75 and 0.70, margin 0.05": Rollout(
            sim.THUMBS, (1, 1), liked(0.75, 0.7), 0, goal=cheaper(0.05)
        ),
        "thumbs 1 and 0.98, margin 2%, 90/10": Rollout(
            sim.THUMBS, (1, 1), liked(1, 0.98), 0, goal=cheaper("2%"), weights=(9, 1)
        ),
        "late outcomes, margin 5%": Rollout(sim.RESOLVED, (0.6, 0.57), goal=cheaper("5%")),
        "late outcomes where lower is better, margin 20%": Rollout(
            sim.ESCALATED, (0.1, 0.12), goal=cheaper("20%")
        ),
    },
)

FALSELY_NOT_WORSE += [
    Scenario(
        f"evals: {cases:,} cases at {rate}, margin {margin}, {challengers + 1} variants",
        partial(
            evals.passes_as_not_worse,
            cases=cases,
            rate=rate,
            margin=margin,
            fixed=fixed,
            challengers=challengers,
        ),
        250,
    )
    for cases, rate, margin, fixed, challengers in (
        (100, 0.99, 0.05, 0, 1),
        (200, 0.8, "5%", 0.3, 1),
        (1000, 0.8, 0.05, 0.5, 1),
        (1000, 0.8, "5%", 0.3, 3),
    )
]

TRUE_WINNERS = _each(
    "names_the_treatment",
    {
        "late outcomes, 10% and 16%": Rollout(sim.RESOLVED, (0.1, 0.16)),
        "equal thumbs of 0.75 at half the cost, margin 10%": Rollout(
            sim.THUMBS, (1, 1), liked(0.75, 0.75), 0, goal=cheaper("10%")
        ),
    },
)

FORECASTS = [
    Scenario(
        f"{control} and {treatment}",
        partial(live.forecast_is_close, control=control, treatment=treatment),
        200,
    )
    for control, treatment in ((0.7, 0.75), (0.7, 0.8), (0.7, 0.7))
]


def main() -> None:
    times = int(sys.argv[1]) if len(sys.argv) > 1 else 1
    shares("A better variant wins within 4,000 units", TRUE_WINNERS, times)
    false_winners = shares("Equal variants: a winner is named", FALSE_WINNERS, times)
    not_worse = shares("Worse by exactly the margin: it wins", FALSELY_NOT_WORSE, times)
    close = shares("A third of the way through: the forecast is within a factor of two", FORECASTS, times)
    judge(
        [
            Target("A winner between equal variants, at worst", [max(false_winners)], 5, "%"),
            Target("Not worse, though worse by the margin, at worst", [max(not_worse)], 5, "%"),
            Target("Forecasts off by over a factor of two, at worst", [100 - min(close)], 50, "%"),
            *five_variants(RACES * times),
        ]
    )


def shares(title: str, scenarios: list[Scenario], times: int) -> list[float]:
    heading(title, "Runs", "Share")
    percents = []
    for scenario in scenarios:
        percents.append(100 * statistics.fmean(scenario.results(scenario.runs * times)))
        row(scenario.name, f"{scenario.runs * times:,}", f"{percents[-1]:.1f}%")
    return percents


def five_variants(runs: int) -> Iterator[Target]:
    heading(f"Five variants at {FIVE}", "Runs", "Median answers to a winner", "Wrong winners")
    rules = {"Fixed weights": partial(race, drop=False), "Dropping losers": partial(race, drop=True)}
    answers, rng = {}, np.random.default_rng(0)
    for name, rule in {**rules, "Track-and-stop": track_and_stop}.items():
        endings = [rule(rng, FIVE) for _ in range(runs)]
        answers[name] = statistics.median(ending.answers for ending in endings)
        row(
            name,
            f"{runs:,}",
            f"{answers[name]:,.0f}",
            sum(ending.winner not in (1, None) for ending in endings),
        )
    for name, limit in {"Fixed weights": 0.4, "Track-and-stop": 1.1}.items():
        ratio = answers["Dropping losers"] / answers[name]
        yield Target(f"Answers to a winner, dropping losers / {name.lower()}", [ratio], limit)


if __name__ == "__main__":
    main()
