"""Gates for CI. A gate is inconclusive when the cases that erred could have turned it either way."""

from collections.abc import Iterable, Iterator
from typing import Literal

from msgspec import Struct

from abgate.compare.comparison import Comparison
from abgate.compare.summary import RunSummary, ScoreChange, Summary
from abgate.decide.paired import Pairs, fewest_changes
from abgate.errors import InputError
from abgate.margin import Margin

GateStatus = Literal["passed", "failed", "inconclusive"]

_NOTHING_PASSES = "no case passes in either run, so nothing could get worse; check the scorer"


class Gate(Struct, frozen=True):
    name: str
    run: str
    status: GateStatus
    reason: str


def min_pass_rate(runs: Iterable[RunSummary], minimum: float) -> Iterator[Gate]:
    """Each run passes at least this share of the cases, on all its pass/fail scores at once."""
    for run in runs:
        _require(any(score.kind == "pass_fail" for score in run.scores), "--min-pass-rate", "passes or fails")
        cases = run.passed + run.failed + run.erred
        needed = minimum * cases - 1e-9  # 0.07 * 100 is a hair over 7
        status = _status(surely=run.passed + run.erred < needed, possibly=run.passed < needed)
        reason = f"{run.passed:,} of {cases:,} cases pass ({run.passed / cases:.2%}){_and_erred(run.erred)}"
        yield Gate("min-pass-rate", run.name, status, f"{reason}; at least {minimum:.2%} must")


def max_broken(comparison: Comparison, limit: int) -> Iterator[Gate]:
    """No later run breaks more than this many cases. A case counts once, whichever scores it breaks on."""
    scores = [score for score, kind in comparison.scores.items() if kind == "pass_fail"]
    _require(bool(scores), "--max-broken", "passes or fails")
    baseline = comparison.runs[0]
    for run in comparison.runs[1:]:
        broken: set[int] = set()
        doubtful: set[int] = set()
        for score in scores:
            for at, (old, new) in enumerate(zip(baseline.values[score], run.values[score], strict=True)):
                if old != 0 and new != 1:
                    (doubtful if old is None or new is None else broken).add(at)
        erred = len(doubtful - broken)
        status = _status(surely=len(broken) > limit, possibly=len(broken) + erred > limit)
        reason = f"{len(broken):,} broken{_and_erred(erred)}; at most {limit:,} may break"
        unpassed = [score for score in scores if comparison.pairs(run, score).nothing_passes]
        if status == "passed" and unpassed:
            status, reason = "inconclusive", f"{unpassed[0]}: {_NOTHING_PASSES}"
        yield Gate("max-broken", run.name, status, reason)


def no_regression(comparison: Comparison, summary: Summary) -> Iterator[Gate]:
    """No score of a later run is significantly worse than the baseline's. A higher number is better."""
    for change, pairs in _ordered_scores(comparison, summary, "--fail-on-regression"):
        status, reason = _regression(pairs, change, summary)
        yield Gate(f"no-regression ({change.score})", change.run, status, reason)


def not_worse_by(comparison: Comparison, summary: Summary, margin: Margin) -> Iterator[Gate]:
    """Every score of a later run is shown to be within the margin of the baseline's."""
    for change, pairs in _ordered_scores(comparison, summary, "--not-worse-by"):
        status, reason = _within(pairs, margin, summary)
        yield Gate(f"not-worse-by {margin} ({change.score})", change.run, status, reason)


def overall(gates: Iterable[Gate]) -> GateStatus:
    statuses = {gate.status for gate in gates}
    return _status(surely="failed" in statuses, possibly="inconclusive" in statuses)


def _ordered_scores(
    comparison: Comparison, summary: Summary, flag: str
) -> Iterator[tuple[ScoreChange, Pairs]]:
    _require(summary.tests > 0, flag, "is a number, or passes or fails")
    runs = {run.name: run for run in comparison.runs}
    for change in summary.changes:
        if change.kind != "label":
            yield change, comparison.pairs(runs[change.run], change.score)


def _regression(pairs: Pairs, change: ScoreChange, summary: Summary) -> tuple[GateStatus, str]:
    baseline, alpha = summary.runs[0].name, summary.alpha
    readings = [pairs]
    if pairs.erred and pairs.compared:  # try the best and the worst that the missing scores could have been
        worst, best = pairs.value_range
        readings += [pairs.filled(baseline=worst, other=best), pairs.filled(baseline=best, other=worst)]
    changes = [reading.change() for reading in readings]
    worse = [found.mean < 0 and found.p_value <= alpha for found in changes]
    if all(worse):
        return "failed", f"significantly worse than {baseline}"
    if any(worse) or pairs.erred > pairs.compared:
        return "inconclusive", _erred(pairs)
    if pairs.nothing_passes:
        return "inconclusive", _NOTHING_PASSES
    if pairs.pass_fail and pairs.compared < fewest_changes(alpha):
        return "passed", f"the dataset is too small to tell: it takes at least {fewest_changes(alpha)} cases"
    if change.change is not None and change.change < 0:
        advice = f": it would take about {change.cases_to_settle:,} cases" if change.cases_to_settle else ""
        return "passed", f"lower, but the dataset is too small to tell that from chance{advice}"
    return "passed", f"not worse than {baseline}"


def _within(pairs: Pairs, margin: Margin, summary: Summary) -> tuple[GateStatus, str]:
    baseline = summary.runs[0].name
    if pairs.pass_fail and margin.size >= 1:
        return "inconclusive", margin.why_too_wide("a pass rate")
    match pairs.within(margin, summary.alpha):
        case "not_worse":
            return "passed", f"shown to be within {margin} of {baseline}"
        case "worse":
            return "failed", f"worse than {baseline} by more than {margin}"
        case "unclear":
            return "failed", f"{pairs.compared:,} cases do not show that it is within {margin} of {baseline}"
    return "inconclusive", _NOTHING_PASSES if pairs.nothing_passes and not pairs.erred else _erred(pairs)


def _erred(pairs: Pairs) -> str:
    return f"{pairs.erred:,} of {pairs.erred + pairs.compared:,} cases erred; run them again"


def _status(*, surely: bool, possibly: bool) -> GateStatus:
    """The status of a gate that surely fails, possibly fails, or does neither."""
    return "failed" if surely else "inconclusive" if possibly else "passed"


def _and_erred(erred: int) -> str:
    return f" and {erred:,} erred" if erred else ""


def _require(met: bool, flag: str, what: str) -> None:
    if not met:
        raise InputError(f"{flag} needs a score that {what}, and these results have none")
