"""States, figures and events as the pages put them."""

from collections.abc import Callable
from typing import NamedTuple

from abgate.config.settings import EventKind
from abgate.reports import numbers
from abgate.rollout.results import LiveResults, VariantResults
from abgate.store.runs import VariantCounts

EVENTS: dict[EventKind, tuple[str, str]] = {
    "override_set": ("accent", "Override set"),
    "override_cleared": ("quiet", "Override cleared"),
    "promotion": ("good", "Promoted"),
    "rollback": ("warn", "Rolled back"),
    "promotion_ended": ("quiet", "Promotion ended"),
    "pause": ("warn", "Paused"),
    "resume": ("accent", "Resumed"),
    "pause_ended": ("quiet", "Pause ended"),
    "drop": ("warn", "Dropped"),
    "exposure_set": ("accent", "Exposure set"),
    "exposure_cleared": ("quiet", "Exposure cleared"),
    "exposure_step": ("accent", "Exposure raised"),
    "version_added": ("accent", "Version added"),
    "test_started": ("accent", "Test started"),
    "test_changed": ("accent", "Test changed"),
    "test_ended": ("quiet", "Test ended"),
    "reload": ("quiet", "Config reloaded"),
    "reload_refused": ("bad", "Reload refused"),
    "winner": ("good", "Winner"),
    "sample_ratio_fault": ("bad", "Sample-ratio fault"),
    "run_ended": ("quiet", "Run ended"),
}


class State(NamedTuple):
    tone: str
    word: str
    sentence: str


class Scale(NamedTuple):
    """How a test's metric is spelled: a mean, a difference, a mark on an axis, and a difference's unit."""

    level: Callable[[float | None], str]
    change: Callable[[float | None], str]
    tick: Callable[[float], str]
    unit: str


def state(test: LiveResults) -> State:
    """What decides who gets the traffic comes before what the evidence says."""
    control, paused = test.variants[0].name, [each.name for each in test.variants if each.paused]
    if test.promoted in paused:
        return State("warn", "Paused", f"{test.promoted} is promoted but paused, so {control} serves instead")
    if test.promoted:
        return State("good", "Promoted", f"{test.promoted} is promoted and gets all of the traffic")
    if not test.sample_ratio_ok:
        return State("bad", "Sample-ratio fault", "The split is off, so these results cannot be trusted")
    if test.winner:
        return State("good", "Winner", f"{test.winner} wins on {test.metric}")
    if paused:
        are = "is" if len(paused) == 1 else "are"
        return State("warn", "Paused", f"{' and '.join(paused)} {are} paused, so {control} serves instead")
    if not any(each.requests for each in test.variants):
        return State("quiet", "Waiting", "No requests yet")
    rated = numbers.count(sum(each.rated_units for each in test.variants), "rated unit")
    return State("accent", "Collecting", f"No winner yet, after {rated}")


def scale(test: LiveResults) -> Scale:
    if test.metric == "thumbs" or test.metric in test.variants[0].scores:
        return Scale(numbers.percent, numbers.points, lambda share: _signed(share * 100), " points")
    return Scale(numbers.number, _signed, _signed, "")


def standing(test: LiveResults, variant: VariantResults) -> tuple[str, str]:
    """The tone and the words for where a variant's interval lies."""
    if not test.sample_ratio_ok:
        return "quiet", "not to be trusted"
    if variant.interval is None:
        return "quiet", "too early"
    low, high = variant.interval
    return ("good", "better") if low > 0 else ("bad", "worse") if high < 0 else ("accent", "could be chance")


def pass_rate(counts: VariantCounts) -> float | None:
    """An error is neither a pass nor a fail."""
    return counts.passed / (counts.passed + counts.failed) if counts.passed or counts.failed else None


def _signed(value: float | None) -> str:
    return numbers.number(value, signed=True)
