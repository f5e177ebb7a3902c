"""Dates and times as people and spreadsheets write them."""

import re
from datetime import UTC, datetime

from abgate.errors import InputError

_SECONDS_A_DAY = 86_400
_YEAR_2000, _YEAR_2200 = 946_684_800, 7_258_118_400
_SECONDS = re.compile(r"\d{9,}(\.\d+)?")
_ISO = re.compile(r"\d{4}-\d\d-\d\d")
_YEAR_FIRST = re.compile(r"(\d{4})[/.-](\d\d?)[/.-](\d\d?)(.*)")
_YEAR_LAST = re.compile(r"(\d\d?)[/.-](\d\d?)[/.-](\d{4})(.*)")
_TWELVE_HOURS = re.compile(r"\b(1[0-2]|0?[1-9])(:[\d:]+)\s?([ap])m\b", re.IGNORECASE)
_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_MONTH = rf"(?P<month>{'|'.join(_MONTHS)})[a-z]*\.?"
_DAY = r"(?P<day>\d\d?)(st|nd|rd|th)?"
_NAMED_MONTH = [
    re.compile(rf"([a-z]+, )?{day_and_month},?[ -](?P<year>\d{{4}})(?P<clock>.*)", re.IGNORECASE)
    for day_and_month in (f"{_DAY}[ -]{_MONTH}", f"{_MONTH} {_DAY}")
]
_CLOCK = re.compile(r"\d\d:\d\d(:\d\d([.,]\d)?)?")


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
        return (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp(), _precision(iso)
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


def _iso(year: str, month: int | str, day: int | str, clock: str = "") -> str:
    return f"{year}-{month:0>2}-{day:0>2}" + re.sub(r"^ (\d:)", r" 0\1", clock.removeprefix(","))


def _precision(iso: str) -> float:
    if len(iso) <= len("2026-03-31"):
        return _SECONDS_A_DAY
    clock = _CLOCK.search(iso)
    if clock and not clock[1]:
        return 60.0
    return 0.001 if clock and clock[2] else 1.0


def _in_24_hours(clock: re.Match[str]) -> str:
    hour = int(clock[1]) % 12 + (12 if clock[3] in "pP" else 0)
    return f"{hour:02}{clock[2]}"
