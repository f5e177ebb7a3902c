import math
from random import Random

import msgspec
import pytest

from abgate.evidence.moments import Moments


def test_a_unit_counts_once_however_many_readings_it_has():
    tally = Moments.one(1)
    tally.replace(Moments.of([1]).as_mean(), Moments.of([1, 0]).as_mean())
    tally.replace(Moments.of([1, 0]).as_mean(), Moments.of([1, 0, 0, 0]).as_mean())
    assert (tally.n, tally.mean) == (1, 0.25)
    assert tally.squares == pytest.approx(0.9 * 0.25**2 + 0.1 * 0.25)


def test_a_unit_with_one_reading_adds_just_that_reading():
    assert Moments.one(4).as_mean() == Moments(1, 4, pytest.approx(16))


def test_a_unit_can_leave_the_tally():
    tally = Moments.one(3)
    tally.replace(Moments.one(3), Moments())
    assert (tally.n, tally.mean) == (0, None)


@pytest.mark.parametrize("seed", range(5))
def test_exact_sums_do_not_depend_on_what_was_put_in_and_taken_out(seed):
    random, tally, held = Random(seed), Moments(), []
    for _ in range(500):
        taken = held.pop(random.randrange(len(held))) if held and random.random() < 0.45 else None
        held.append(random.uniform(-1, 1) * 10 ** random.randint(-9, 15))
        tally.replace_exactly(Moments.one(taken), Moments.one(held[-1]))
        tally = msgspec.json.decode(msgspec.json.encode(tally), type=Moments)
    while len(held) > 3:
        tally.replace_exactly(Moments.one(held.pop(held.index(max(held, key=abs)))), Moments())

    assert (tally.n, tally.total, tally.squares) == (3, math.fsum(held), math.fsum(x * x for x in held))
