"""A test's units, grouped by what their first request said of them, such as its language."""

from collections.abc import Iterable, Mapping

from abgate.evidence.metrics import ERRORS, UNITS
from abgate.evidence.tally import Tally

MAX_VALUES = 20  # of one segment; callers choose them, and a tally must stay small
OTHER = "other"


def segment_values(tallies: Iterable[Tally], segment: str) -> set[str]:
    return {value for tally in tallies for value in tally.segments.get(segment, ())}


def bounded(tallies: Mapping[str, Tally], given: Mapping[str, str]) -> dict[str, str]:
    """`given`, with OTHER for each new value of a segment that is full."""
    kept = {}
    for segment, value in given.items():
        known = segment_values(tallies.values(), segment) - {OTHER}
        kept[segment] = value if value in known or len(known) < MAX_VALUES else OTHER
    return kept


def is_kept_by_segment(measure: str) -> bool:
    return measure in (UNITS, ERRORS) or measure.startswith(("rating:", "score:", "outcome:"))
