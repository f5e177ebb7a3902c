from datetime import UTC, datetime

import pytest

from abgate.datasets.times import read_time
from abgate.errors import InputError
from abgate.traffic.outcome_reports import read_value

MIDNIGHT = datetime(2026, 3, 25, tzinfo=UTC).timestamp()


@pytest.mark.parametrize(
    ("given", "value"),
    [
        (None, 1),
        ("", 1),
        (True, 1),
        ("TRUE", 1),
        (" Yes", 1),
        ("no", 0),
        (False, 0),
        ("12,50", 12.5),
        (-3, -3),
        ("1,234.50", 1234.5),
        ("-1.234,5", -1234.5),
        ("1\xa0234,5", 1234.5),
        ("1,234,567", 1_234_567),
    ],
)
def test_ordinary_values(given, value):
    assert read_value(given) == value


@pytest.mark.parametrize(
    "given", ["maybe", "nan", "inf", "1,234", "1,234,5", "1.23.4", "12 euros", 2e9, float("nan")]
)
def test_a_value_that_is_no_number_or_could_be_two_is_refused(given):
    with pytest.raises(InputError, match="the value"):
        read_value(given)


@pytest.mark.parametrize(
    ("given", "after_midnight", "span"),
    [
        ("2026-03-25", 0, 86_400),
        ("20260325", 0, 86_400),
        ("2026/3/25", 0, 86_400),
        ("25.03.2026", 0, 86_400),
        ("3/25/2026 1:00", 3600, 60),
        ("2026-03-25T01:00:00Z", 3600, 1),
        ("2026-03-25T03:00:00+02:00", 3600, 1),
        ("2026-03-25 01:00:00.5 UTC", 3600.5, 0.001),
        ("2026-03-25 01:00:00+00", 3600, 1),
        (MIDNIGHT, 0, 1),
        (f"{MIDNIGHT + 0.25}", 0.25, 0.001),
        (f"{MIDNIGHT * 1000 + 500:.0f}", 0.5, 0.001),
    ],
)
def test_ordinary_times(given, after_midnight, span):
    assert read_time(given) == (MIDNIGHT + after_midnight, span)


def test_a_date_that_could_be_read_two_ways_is_refused_with_both():
    with pytest.raises(InputError, match="two ways; write 2026-03-04 or 2026-04-03"):
        read_time("04/03/2026 10:00")


@pytest.mark.parametrize(
    "given", ["yesterday", "25/03/26", "2026-02-30", "46106", 46106, 0, 1e300, "13/13/2026"]
)
def test_what_is_no_time_is_refused(given):
    with pytest.raises(InputError, match="the time"):
        read_time(given)


@pytest.mark.parametrize(
    ("spelled", "iso"),
    [
        ("14 Jan 2027", "2027-01-14"),
        ("4-Mar-2027", "2027-03-04"),
        ("March 4th, 2027, 2:30 PM", "2027-03-04T14:30"),
        ("Thu, 04 Mar 2027 10:00:00 GMT", "2027-03-04T10:00:00"),
        ("1/14/2027 12:05:09 am", "2027-01-14T00:05:09"),
    ],
)
def test_named_months_and_twelve_hour_clocks(spelled, iso):
    assert read_time(spelled) == read_time(iso)
