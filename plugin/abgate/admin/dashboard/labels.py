"""States, figures and events as the pages put them."""

from collections.abc import Callable, Collection
from typing import NamedTuple

from abgate import numbers
from abgate.config.settings import EventKind
from abgate.decide.warnings import mostly_fails
from abgate.evidence.metrics import COST_PER_UNIT, THUMBS
from abgate.results.live import LiveResults, VariantResults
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
    "run_started": ("accent", "Run started"),
    "run_cancelled": ("quiet", "Run cancelled"),
    "run_ended": ("quiet", "Run ended"),
}


class Badge(NamedTuple):
    tone: str
    word: str
    sentence: str


class MetricFormat(NamedTuple):
    """How a metric is spelled: a mean, a difference, a mark on an axis, and a difference's unit."""

    level: Callable[[float | None], str]
    change: Callable[[float | None], str]
    tick: Callable[[float], str]
    unit: str


def state(test: LiveResults) -> Badge:
    """A fault comes first, then what decides who gets the traffic, then what the evidence says."""
    control, paused = test.variants[0].name, [each.name for each in test.variants if each.paused]
    if broken := failing(test):
        share = numbers.percent(broken.errors / broken.requests, 0)
        return Badge("bad", "Failing", f"{broken.name} fails {share} of its requests")
    if test.promoted in paused:
        return Badge("warn", "Paused", f"{test.promoted} is promoted but paused, so {control} serves instead")
    if test.promoted:
        return Badge("good", "Promoted", f"{test.promoted} is promoted and gets all of the traffic")
    if not test.sample_ratio_ok:
        return Badge("bad", "Sample-ratio fault", "The split is off, so these results cannot be trusted")
    if test.winner and test.goal:
        saves = "cheaper" if test.goal.saves == "cost" else "faster"
        return Badge("good", "Winner", f"{test.winner} is {saves}, and not worse on {test.metric}")
    if test.winner:
        return Badge("good", "Winner", f"{test.winner} wins on {test.metric}")
    if test.status == "no_difference":
        return Badge("quiet", "No difference", f"There is no difference that matters on {test.metric}")
    if test.status == "control_stays":
        return Badge("quiet", "Control stays", f"{control} stays: no challenger meets the goal")
    if paused:
        are = "is" if len(paused) == 1 else "are"
        return Badge("warn", "Paused", f"{' and '.join(paused)} {are} paused, so {control} serves instead")
    if not any(each.requests for each in test.variants):
        return Badge("quiet", "Waiting", "No requests yet")
    return Badge("accent", "Collecting", f"No winner yet, after {_evidence(test)}")


def ending(test: LiveResults) -> str:
    """How an earlier revision, or a test that has ended, came out."""
    if test.status != "collecting":
        return state(test).sentence
    if not any(each.requests for each in test.variants):
        return "It had no requests"
    return f"It ended with no winner, after {_evidence(test)}"


def failing(test: LiveResults) -> VariantResults | None:
    return next(
        (each for each in test.variants if each.share and mostly_fails(each.errors, each.requests)), None
    )


def scale(test: LiveResults, name: str) -> MetricFormat:
    metric = test.metrics[name]
    if metric.is_rate:
        return MetricFormat(numbers.percent, numbers.points, lambda share: _signed(share * 100), " points")
    if (name, metric.source) == (COST_PER_UNIT.name, "traffic"):
        return MetricFormat(numbers.money, numbers.signed_money, numbers.signed_money, "")
    return MetricFormat(numbers.number, _signed, _signed, "")


def standing(test: LiveResults, name: str, interval: tuple[float, float] | None) -> tuple[str, str]:
    """The tone and the words for where the interval of a difference in this metric lies."""
    if not test.sample_ratio_ok:
        return "quiet", "not to be trusted"
    if interval is None:
        return "quiet", "too early"
    low, high = interval
    if low <= 0 <= high:
        return "accent", "could be chance"
    return ("good", "better") if (low > 0) == (test.metrics[name].better == "higher") else ("bad", "worse")


def challengers(test: LiveResults) -> list[VariantResults]:
    """The challengers that have a weight: the promoted one or the winner first, and then the best."""
    sign = -1 if test.metrics[test.metric].better == "higher" else 1
    return sorted(
        (each for each in test.variants[1:] if each.weight),
        key=lambda each: (each.name != (test.promoted or test.winner), sign * (each.difference or 0)),
    )


def requests_filter(test: LiveResults, name: str, declared: Collection[str]) -> dict[str, str]:
    """What lists the requests that explain a metric: for a pass rate, those that failed."""
    match test.metrics[name].source:
        case "score":
            return {"score": name, "passed": "false"}
        case "rating":
            return {"label": "thumbs_down" if name == THUMBS else name}
    return {"outcome": name} if name in declared else {}


def pass_rate(counts: VariantCounts) -> float | None:
    """An error is neither a pass nor a fail."""
    return counts.passed / (counts.passed + counts.failed) if counts.passed or counts.failed else None


def _evidence(test: LiveResults) -> str:
    noun = "unit" if test.metrics[test.metric].source == "outcome" else "rated unit"
    return numbers.count(sum(each.rated_units for each in test.variants), noun)


def _signed(value: float | None) -> str:
    return numbers.number(value, signed=True)
