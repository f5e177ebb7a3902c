"""Reading the outcomes that an application reports, through the API or in a file."""

import re
from collections.abc import Collection
from functools import lru_cache
from hashlib import blake2b
from time import time

from msgspec import Struct

from abgate.datasets.cells import AMBIGUOUS_COMMA, read_number
from abgate.datasets.times import read_time
from abgate.errors import InputError, suggest
from abgate.evidence.outcomes import UNDATED_SLACK, UnitOutcome
from abgate.traffic.units import unit_hash

_LARGEST_VALUE = 1e9
_TRUTHS = {"true": 1.0, "yes": 1.0, "y": 1.0, "false": 0.0, "no": 0.0, "n": 0.0}
_GROUPED = re.compile(r"[-+]?[1-9]\d{0,2}([,.'\s])\d{3}(\1\d{3})*(?!\1)([.,]\d+)?")  # 1,234.50 or 1 234,50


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
        self._read_time = lru_cache(maxsize=1024)(read_time)  # many rows share a date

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
            at, slack = self._read_time(report.at or 0) if dated else (self._now, UNDATED_SLACK)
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
        # Leaves headroom, so that a file's identical rows can get consecutive keys.
        return int.from_bytes(digest) >> 2


def read_value(given: float | str | None) -> float:
    if given is None or given == "":
        return 1.0
    value = given
    if isinstance(value, str):
        if "," in value and AMBIGUOUS_COMMA.fullmatch(value.strip()):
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
