"""An outcome that the application reported, and which of several reports of it holds."""

from typing import NamedTuple

# An outcome without a time is dated by its arrival, which may be just before its request's.
UNDATED_SLACK = 60.0


class UnitOutcome(NamedTuple):
    """One outcome, which happened between `at` and `slack` seconds later: a date spans a whole day.

    `unit` and `key` are hashes. Reports with the same `key` are about the same outcome.
    """

    key: int | None
    unit: str
    metric: str
    value: float
    at: float
    slack: float
    dated: int  # 0 if `at` is only the time of its arrival


def latest(earlier: UnitOutcome, report: UnitOutcome) -> UnitOutcome:
    """Of two reports with one key, the later by `at` holds, or else the one that arrived later."""
    if not report.dated:  # a correction does not move the outcome to the day of the correction
        return report._replace(at=earlier.at, slack=earlier.slack, dated=earlier.dated)
    return earlier if earlier.dated and report.at < earlier.at else report
