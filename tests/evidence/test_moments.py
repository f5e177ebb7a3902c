import msgspec
import pytest

from abgate.evidence.moments import Moments


def readings(*values):
    unit = Moments()
    for value in values:
        unit.add(value)
    return unit


def test_a_unit_counts_once_however_many_readings_it_has():
    tally = readings(1)
    tally.replace(readings(1), readings(1, 0))
    tally.replace(readings(1, 0), readings(1, 0, 0, 0))
    assert (tally.n, tally.mean) == (1, 0.25)
    assert tally.squares == pytest.approx(0.9 * 0.25**2 + 0.1 * 0.25)


def test_a_unit_with_one_reading_adds_just_that_reading():
    tally = Moments()
    tally.replace(Moments(), readings(4))
    assert msgspec.to_builtins(tally) == pytest.approx([1, 4, 16])


def test_a_unit_can_leave_the_tally():
    tally = readings(3)
    tally.replace(readings(3), Moments())
    assert (tally.n, tally.mean) == (0, None)


def test_a_corrected_reading_can_be_taken_back():
    unit = readings(1, 5)
    unit.remove(5)
    assert unit == readings(1)
