from collections import Counter

import pytest

from abgate.loading import load_catalog
from abgate.traffic.assignment import Assigner
from tests.harness import make_config

KEYS = [f"user-{number}" for number in range(20_000)]
WEIGHTS = {"a": 1, "b": 3, "c": 2, "d": 4}
VARIANTS = [{"name": name, "model": "small", "weight": weight} for name, weight in WEIGHTS.items()]
TEST = load_catalog(make_config("http://127.0.0.1:9/v1", test={"variants": VARIANTS})).test("tone")


def assigner(exposure=1, dropped=(), paused=(), promoted=None):
    return Assigner(TEST, exposure=exposure, dropped=dropped, paused=paused, promoted=promoted)


def served(**state):
    assign = assigner(**state).assign
    return [(variant.name, role, drawn) for variant, role, drawn in (assign(key, True) for key in KEYS)]


def test_with_no_exposure_every_unit_gets_the_variant_that_the_split_draws():
    assert served() == [(name := TEST.split.pick(key).name, "assigned", name) for key in KEYS]


def test_raising_the_exposure_only_adds_units_and_adds_them_to_every_variant_alike():
    everyone, few, more = served(), served(exposure=0.1), served(exposure=0.5)

    for always, early, later in zip(everyone, few, more, strict=True):
        assert early in (always, ("a", "unexposed", always[2]))
        assert later == early or (later == always and early[1] == "unexposed")
    inside = Counter(name for name, role, _ in few if role == "assigned")
    assert inside == pytest.approx({name: 200 * weight for name, weight in WEIGHTS.items()}, rel=0.15)


def test_a_drop_moves_only_the_losers_units_and_keeps_their_first_draw():
    stages = [served(), served(dropped=["d"]), served(dropped=["d", "b"])]

    for loser, before, after in zip("db", stages, stages[1:], strict=False):
        for was, now in zip(before, after, strict=True):
            assert now[1:] == was[1:] and (now[0] != loser if was[0] == loser else now[0] == was[0])


@pytest.mark.parametrize(
    "state",
    [
        {},
        {"exposure": 0},
        {"exposure": 0.3, "dropped": ["d"], "paused": ["c"]},
        {"dropped": ["b", "d"]},
        {"exposure": 0.1, "promoted": "c"},
        {"promoted": "c", "paused": ["c"]},
    ],
)
def test_the_shares_are_those_that_are_served(state):
    counts = Counter(name for name, _, _ in served(**state))

    assert assigner(**state).shares() == pytest.approx(
        {name: counts[name] / len(KEYS) for name in WEIGHTS}, abs=0.01
    )
