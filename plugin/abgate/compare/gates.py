"""Gates for CI. A gate is inconclusive when the cases that erred could have turned it either way."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Literal

from msgspec import Struct

from abgate.compare.alignment import Comparison, Run
from abgate.compare.summary import RunSummary, ScoreChange, Summary
from abgate.decide.paired import fewest_changes, numeric_change, paired_p_value
from abgate.errors import InputError

Status = Literal["passed", "failed", "inconclusive"]


class Gate(Struct, frozen=True):
    name: str
    run: str
    status: Status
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
    for run in comparison.runs[1:]:
        broken: set[int] = set()
        doubtful: set[int] = set()
        for score in scores:
            for at, (old, new) in enumerate(_pairs(comparison, run, score)):
                if old != 0 and new != 1:
                    (doubtful if old is None or new is None else broken).add(at)
        erred = len(doubtful - broken)
        status = _status(surely=len(broken) > limit, possibly=len(broken) + erred > limit)
        reason = f"{len(broken):,} broken{_and_erred(erred)}; at most {limit:,} may break"
        yield Gate("max-broken", run.name, status, reason)


def no_regression(comparison: Comparison, summary: Summary) -> Iterator[Gate]:
    """No score of a later run is significantly worse than the baseline's. A higher number is better."""
    _require(summary.tests > 0, "--fail-on-regression", "is a number, or passes or fails")
    runs = {run.name: run for run in comparison.runs}
    for change in summary.changes:
        if change.kind != "label":
            status, reason = _regression(comparison, runs[change.run], change, summary.alpha)
            yield Gate(f"no-regression ({change.score})", change.run, status, reason)


def overall(gates: Iterable[Gate]) -> Status:
    statuses = {gate.status for gate in gates}
    return _status(surely="failed" in statuses, possibly="inconclusive" in statuses)


def _regression(comparison: Comparison, run: Run, change: ScoreChange, alpha: float) -> tuple[Status, str]:
    worse = [change.finding == "worse"]
    if change.erred and change.compared:
        # Try the best and the worst that the missing scores could have been.
        pairs = list(_pairs(comparison, run, change.score))
        seen = [value for pair in pairs for value in pair if value is not None]
        ends = (0.0, 1.0) if change.kind == "pass_fail" else (min(seen), max(seen))
        for for_old, for_new in (ends, ends[::-1]):
            differences = [
                (for_new if new is None else new) - (for_old if old is None else old) for old, new in pairs
            ]
            worse.append(_is_worse(differences, change, alpha))
    status = _status(surely=all(worse), possibly=any(worse) or change.erred > change.compared)
    if status == "inconclusive":
        return status, f"{change.erred:,} of {change.erred + change.compared:,} cases erred; run them again"
    if status == "failed":
        return status, f"significantly worse than {comparison.runs[0].name}"
    if change.kind == "pass_fail" and change.compared < fewest_changes(alpha):
        return status, f"the dataset is too small to tell: it takes at least {fewest_changes(alpha)} cases"
    if change.change is not None and change.change < 0:
        advice = f": it would take about {change.cases_to_settle:,} cases" if change.cases_to_settle else ""
        return status, f"lower, but the dataset is too small to tell that from chance{advice}"
    return status, f"not worse than {comparison.runs[0].name}"


def _is_worse(differences: Sequence[float], change: ScoreChange, alpha: float) -> bool:
    if change.kind == "pass_fail":
        fixed, broken = differences.count(1), differences.count(-1)
        return broken > fixed and paired_p_value(fixed, broken) <= alpha
    found = numeric_change(differences)
    return found.mean < 0 and found.p_value <= alpha


def _pairs(comparison: Comparison, run: Run, score: str) -> Iterator[tuple[float | None, float | None]]:
    return zip(comparison.runs[0].values[score], run.values[score], strict=True)


def _status(*, surely: bool, possibly: bool) -> Status:
    """From whether the gate surely fails, and whether it possibly does."""
    return "failed" if surely else "inconclusive" if possibly else "passed"


def _and_erred(erred: int) -> str:
    return f" and {erred:,} erred" if erred else ""


def _require(met: bool, flag: str, what: str) -> None:
    if not met:
        raise InputError(f"{flag} needs a score that {what}, and these results have none")
