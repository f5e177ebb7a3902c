"""Reading the outcomes that an application reports, through the API or in a file."""

import re
from collections.abc import Collection
from datetime import UTC, datetime
from hashlib import blake2b
from time import time

from msgspec import Struct

from abgate.datasets.cells import read_number
from abgate.errors import InputError, suggest
from abgate.evidence.metrics import DAY
from abgate.evidence.outcomes import UNDATED_SLACK, UnitOutcome
from abgate.traffic.units import unit_hash

_LARGEST_VALUE = 1e9
_TRUTHS = {"true": 1.0, "yes": 1.0, "y": 1.0, "false": 0.0, "no": 0.0, "n": 0.0}
_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2},\d{3}")
_GROUPED = re.compile(r"[-+]?[1-9]\d{0,2}([,.'\s])\d{3}(\1\d{3})*(?!\1)([.,]\d+)?")  # 1,234.50 or 1 234,50
_YEAR_2000, _YEAR_2200 = 946_684_800, 7_258_118_400
_SECONDS = re.compile(r"\d{9,}(\.\d+)?")
_ISO = re.compile(r"\d{4}-\d\d-\d\d")
_YEAR_FIRST = re.compile(r"(\d{4})[/.-](\d\d?)[/.-](\d\d?)(.*)")
_YEAR_LAST = re.compile(r"(\d\d?)[/.-](\d\d?)[/.-](\d{4})(.*)")
_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_MONTH = rf"(?P<month>{'|'.join(_MONTHS)})[a-z]*\.?"
_DAY = r"(?P<day>\d\d?)(st|nd|rd|th)?"
_NAMED_MONTH = [
    re.compile(rf"([a-z]+, )?{day_and_month},?[ -](?P<year>\d{{4}})(?P<clock>.*)", re.IGNORECASE)
    for day_and_month in (f"{_DAY}[ -]{_MONTH}", f"{_MONTH} {_DAY}")
]
_TWELVE_HOURS = re.compile(r"\b(1[0-2]|0?[1-9])(:[\d:]+)\s?([ap])m\b", re.IGNORECASE)
_CLOCK = re.compile(r"\d\d:\d\d(:\d\d([.,]\d)?)?")


class OutcomeReport(Struct, frozen=True, forbid_unknown_fields=True):
    """`value` is 1 unless given. `at` is an ISO date or time, or seconds since 1970; by default it is now."""

    unit: str | int
    metric: str
    value: float | bool | str | None = None
    id: str | int | None = None
    at: float | str | None = None


class ReportReader:
    """Checks reports, and hashes the application's ids so that they are never stored."""

    def __init__(self, metrics: Collection[str], salt: bytes) -> None:
        self._metrics = metrics
        self._salt = salt
        self._now = time()

    def read(self, report: OutcomeReport, place: str) -> UnitOutcome:
        """Raises InputError, which names `place`."""
        try:
            if report.metric not in self._metrics:
                raise InputError(
                    f"{report.metric[:100]!r} is not among ai.experiments.metrics; "
                    + suggest(report.metric[:100], self._metrics)
                )
            if report.unit == "":
                raise InputError("the unit is empty")
            value = read_value(report.value)
            dated = report.at not in (None, "")
            at, slack = read_time(report.at or 0) if dated else (self._now, UNDATED_SLACK)
        except InputError as error:
            raise InputError(f"{place}: {error}") from None
        key = None if report.id in (None, "") else self._key(f"id\0{report.metric}\0{report.id}")
        unit = unit_hash(str(report.unit), self._salt)
        return UnitOutcome(key, unit, report.metric, value, at, slack, int(dated))

    def content_key(self, outcome: UnitOutcome) -> int:
        """A key for a file's row that has no id, by which it is known when the file is imported again."""
        at = outcome.at if outcome.dated else None
        return self._key(f"row\0{outcome.metric}\0{outcome.unit}\0{outcome.value}\0{at}")

    def _key(self, text: str) -> int:
        digest = blake2b(text.encode(errors="surrogatepass"), digest_size=8, salt=self._salt).digest()
        return int.from_bytes(digest) >> 2  # which leaves room to number a file's equal rows


def read_value(given: float | str | None) -> float:
    if given is None or given == "":
        return 1.0
    value = given
    if isinstance(value, str):
        if "," in value and _THOUSANDS.fullmatch(value.strip()):
            raise InputError(f"the value {value!r} could be read two ways; write it with a point or no comma")
        number = _TRUTHS.get(value.strip().lower())
        number = read_number(value) if number is None else number
        if number is None and (grouped := _GROUPED.fullmatch(value.strip())):
            number = read_number(value.replace(grouped[1], ""))
        if number is None:
            raise InputError(f"the value {value[:100]!r} is not a number, true or false")
        value = number
    if not abs(value) <= _LARGEST_VALUE:
        raise InputError(f"the value {value:g} is not within ±{_LARGEST_VALUE:,.0f}")
    return float(value)


def read_time(given: float | str) -> tuple[float, float]:
    """Seconds since 1970, and how many seconds the time's last digit spans. Without a zone, it is UTC."""
    if isinstance(given, str) and not _SECONDS.fullmatch(given.strip()):
        return _read_date(given.strip())
    seconds = float(given)
    if seconds > _YEAR_2200:  # as JavaScript and Java count
        seconds /= 1000
    if not _YEAR_2000 <= seconds <= _YEAR_2200:
        raise InputError(f"the time {given} is not in seconds since 1970")
    return seconds, 1.0 if seconds.is_integer() else 0.001


def _read_date(text: str) -> tuple[float, float]:
    iso = (text if _ISO.match(text) else _reordered(text)).removesuffix(" UTC").removesuffix(" GMT")
    if iso.endswith(("M", "m")):
        iso = _TWELVE_HOURS.sub(_in_24_hours, iso)
    try:
        moment = datetime.fromisoformat(iso)
        return (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp(), _span(iso)
    except (ValueError, OverflowError):
        raise InputError(
            f"the time {text[:100]!r} cannot be read; write it as 2026-03-31, 2026-03-31T14:30:00+02:00 "
            "or seconds since 1970"
        ) from None


def _reordered(text: str) -> str:
    """A date as a spreadsheet writes it, in ISO's order."""
    if parts := _YEAR_FIRST.fullmatch(text):
        return _iso(parts[1], parts[2], parts[3], parts[4])
    if parts := _YEAR_LAST.fullmatch(text):
        month, day = sorted((int(parts[1]), int(parts[2])))
        if month != day <= 12:
            raise InputError(
                f"the date {text[:100]!r} could be read two ways; "
                f"write {_iso(parts[3], month, day)} or {_iso(parts[3], day, month)}"
            )
        return _iso(parts[3], month, day, parts[4])
    for pattern in _NAMED_MONTH:
        if parts := pattern.fullmatch(text):
            return _iso(
                parts["year"], _MONTHS.index(parts["month"].lower()) + 1, parts["day"], parts["clock"]
            )
    return text


def _in_24_hours(clock: re.Match[str]) -> str:
    hour = int(clock[1]) % 12 + (12 if clock[3] in "pP" else 0)
    return f"{hour:02}{clock[2]}"


def _iso(year: str, month: int | str, day: int | str, clock: str = "") -> str:
    return f"{year}-{month:0>2}-{day:0>2}" + re.sub(r"^ (\d:)", r" 0\1", clock.removeprefix(","))


def _span(iso: str) -> float:
    if len(iso) <= len("2026-03-31"):
        return DAY
    clock = _CLOCK.search(iso)
    if clock and not clock[1]:
        return 60.0
    return 0.001 if clock and clock[2] else 1.0
