from random import Random

import msgspec
import pytest

from abgate.config.settings import OutcomeMetric
from abgate.evidence.ledger import Ledger
from abgate.evidence.metrics import DAY, DRAWN, UNANSWERED, UNIT_COST, UNITS, Metric
from abgate.evidence.moments import Moments
from abgate.evidence.ratings import Rating
from benchmarks.simulations.traffic import request

START = 1_000_000.5
REVENUE = Metric.outcome("revenue", OutcomeMetric(per_unit="sum"))


def with_units(count, **options):
    ledger = Ledger()
    ledger.count_requests([request(f"u{n}", "a", at=START) for n in range(count)], **options)
    return ledger


def stars(request_id, unit, value):
    return Rating(request_id, unit, "a", "stars", value, after_promotion=False)


@pytest.mark.parametrize("users", [400, 3])
def test_a_slip_that_is_corrected_leaves_no_trace(users):
    random, slipped, clean = Random(0), with_units(users), with_units(users)
    others = [stars(f"r{n}", f"u{n % users}", random.uniform(1, 5)) for n in range(400)]

    slipped.count_ratings([stars("slip", "u0", 1e9), *others, stars("slip", "u0", 1)], {})
    clean.count_ratings([stars("slip", "u0", 1), *others], {})

    assert slipped.tallies == clean.tallies


def test_an_outcome_that_is_corrected_leaves_no_trace():
    slipped, clean = with_units(100), with_units(100)
    slipped.set_outcome("u0", REVENUE, [(START, 0, 1e15)])
    for ledger in (slipped, clean):
        for n in reversed(range(100)):
            ledger.set_outcome(f"u{n}", REVENUE, [(START, 0, n / 7)])

    assert slipped.tallies == clean.tallies


@pytest.mark.parametrize(
    ("rule", "outcomes", "value"),
    [
        ({}, [(0, 1), (5, 1)], 1),
        ({}, [(5, 0)], 0),
        ({}, [(-2, 1), (7 * DAY + 1, 1)], 0),
        ({"window_days": 8}, [(7 * DAY + 1, 1)], 1),
        ({"per_unit": "sum"}, [(1, 30), (2, 40), (3, -10)], 60),
        ({"per_unit": "sum", "cap": 50}, [(1, 30), (2, 40)], 50),
    ],
)
def test_every_unit_counts_with_its_outcomes_within_the_window(rule, outcomes, value):
    ledger, metric = with_units(4), Metric.outcome("m", OutcomeMetric(**rule))
    for _ in range(2):
        assert ledger.set_outcome("u0", metric, [(START + after, 0, each) for after, each in outcomes])

    assert metric.sums(ledger.tally("a").measures) == Moments(4, value, value**2)
    assert not ledger.set_outcome("stranger", metric, [(START, 0, 1)])


def test_a_unit_of_a_dropped_variant_keeps_its_draw_and_its_outcomes_where_they_began():
    ledger = with_units(1)
    ledger.count_requests([request(unit, "b", drawn="a", at=START + 1) for unit in ("u0", "new")])
    ledger.set_outcome("u0", REVENUE, [(START + 2, 0, 5)])

    a, b = ledger.tally("a"), ledger.tally("b")
    assert [(each.measure(DRAWN).n, each.measure(UNANSWERED).n) for each in (a, b)] == [(2, 1), (0, 2)]
    assert [REVENUE.sums(each.measures) for each in (a, b)] == [Moments(1, 5, 25), Moments(1, 0, 0)]


@pytest.mark.parametrize("changes", [{"role": "unexposed"}, {"role": "unkeyed"}, {"outcome": "rejected"}])
@pytest.mark.parametrize("keyed_by", ["user", "generated_id"])
def test_some_requests_are_counted_but_are_no_evidence(changes, keyed_by):
    ledger = Ledger()
    ledger.count_requests([request("u", "a", keyed_by=keyed_by, **changes)], guarded=True)

    served = ledger.tally("a").served()
    assert (served.requests, served.errors, served.aborted) == (1, 0, 0)
    assert (ledger.tally("a").measures, ledger.changed, ledger.recent.windows) == ({}, {}, {})


def test_generated_ids_count_the_same_with_a_record_as_without():
    random = Random(0)
    rows = [
        request(
            f"r{n}",
            "a",
            keyed_by="generated_id",
            role=random.choice(["assigned", "diverted"]),
            outcome=random.choice(["ok", "error", "aborted", "rejected"]),
            cost=random.choice([None, 1, 2]),
        )
        for n in range(200)
    ]
    plain, recorded = Ledger(), Ledger()
    plain.count_requests(rows)
    recorded.count_requests(rows, every_unit=True)

    assert not plain.changed and len(recorded.enrolled) == plain.tally("a").measure(UNITS).n
    assert plain.tally("a").measures == recorded.tally("a").measures


def test_the_window_holds_each_unit_once_and_does_not_grow():
    random, ledger = Random(0), Ledger()
    for users in (30, 100_000):
        numbers = [random.randrange(users) for _ in range(10_000)]
        ledger.count_requests(
            [request(f"u{n}", "ab"[n % 2], cost=random.random()) for n in numbers], guarded=True
        )
        latest = ledger.recent.window("assigned").latest({"a": 200, "b": 200})

        assert min(users / 2, 200) <= latest["a"][UNANSWERED].n <= min(users / 2, 300)
        assert len(msgspec.json.encode(ledger.recent)) < 4000


def test_the_traffic_rate_is_that_of_the_last_week_at_full_exposure():
    ledger = Ledger()
    for hour in range(24 * 30):
        units = [f"u{hour}-{n}" for n in range(1 if hour < 24 * 20 else 5)]
        rows = [request(unit, "a", at=START + hour * 3600) for unit in units] * 2
        ledger.count_requests(rows + [row._replace(role="unexposed") for row in rows])

    assert ledger.recent.traffic_rate()[1:] == pytest.approx((24 * 20, 24 * 10), rel=0.02)
    assert ledger.tally("a").measure(UNIT_COST).mean == pytest.approx(0.002)


def test_a_tests_age_counts_from_when_it_had_units():
    ledger = Ledger()
    days = [("assigned", 3), ("unexposed", 99), ("promoted", 99), ("assigned", 99), ("assigned", 999)]
    for day, (role, units) in enumerate(days):
        ledger.count_requests([request(f"u{n}", "a", role=role, at=START + day * DAY) for n in range(units)])

    assert ledger.recent.first_at == START + 3 * DAY
