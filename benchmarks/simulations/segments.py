"""Tests with 20 values of a segment, of unlike sizes, rates and error rates, put through the real ledger."""

import json
from random import Random

from abgate.decide.arms import Arm, LiveTest
from abgate.decide.segments import by_segment, findings
from abgate.evidence.ledger import Ledger
from abgate.evidence.ratings import Rating
from abgate.evidence.records import Assignment

VALUES = range(20)
VARIANTS = ("control", "variant")
UNITS_A_LOOK = 100
BLANK = Assignment(**dict.fromkeys(Assignment._fields) | Assignment._field_defaults)._replace(
    created_at=1e9, role="assigned", keyed_by="user", latency_ms=100.0
)


def has_a_finding(rng: Random, units: int, harm: float) -> bool:
    """`harm` lowers the second variant's rate in the largest value."""
    rates = [0.8, *(rng.uniform(0.3, 0.95) for _ in VALUES[1:])]
    error_rates = [rng.uniform(0, 0.1) for _ in VALUES]
    sizes = [1 / (5 + value) for value in VALUES]
    ledger = Ledger()
    for start in range(0, units, UNITS_A_LOOK):
        rows, ratings = [], []
        for number, value in enumerate(rng.choices(VALUES, sizes, k=UNITS_A_LOOK), start):
            unit, variant, failed = str(number), rng.choice(VARIANTS), rng.random() < error_rates[value]
            rows.append(
                BLANK._replace(
                    unit=unit,
                    variant=variant,
                    drawn=variant,
                    outcome="error" if failed else "ok",
                    segments=json.dumps({"language": str(value)}),
                )
            )
            rate = rates[value] - (harm if value == 0 and variant == "variant" else 0)
            if not failed and rng.random() < 0.8:
                ratings.append(Rating(unit, unit, variant, "thumbs", float(rng.random() < rate), False))
        ledger.count_requests(rows)
        ledger.count_ratings(ratings, {})
        test = LiveTest([Arm(name, 1, ledger.tally(name).measures) for name in VARIANTS])
        if findings(by_segment(test, ledger.tallies, ["language"])):
            return True
    return False


def share_with_a_finding(*, runs: int, units: int, harm: float = 0) -> float:
    return sum(has_a_finding(Random(seed), units, harm) for seed in range(runs)) / runs
