"""What a comparison comes to: each run's scores, and how each later run differs from the first."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import islice

from msgspec import Struct
from msgspec.structs import replace

from abgate.compare.cases import read_cases
from abgate.compare.comparison import ComparedRun, Comparison, LeftOut
from abgate.compare.marks import change_marks, outcomes
from abgate.compare.scales import Kind
from abgate.decide.paired import Significance, exceeds_error_limit

_ALPHA = 0.05
_EXAMPLES = 10


class RunScore(Struct, frozen=True):
    name: str
    kind: Kind
    scored: int
    erred: int
    passed: int | None  # None unless the score passes or fails
    mean: float | None  # the accuracy, or a number's mean, over the cases that were scored
    mean_value: float | None  # of the number that the scorer gave beside its pass or fail


class FailedCase(Struct, frozen=True):
    id: str
    outcome: str  # failed | erred
    input: str
    response: str
    reason: str
    tool_calls: str  # as JSON


class RunSummary(Struct, frozen=True):
    """A case passes when each of its pass/fail scores does, and errs when any score is missing."""

    name: str
    source: str
    passed: int
    failed: int
    erred: int
    cut_off: int  # answers that a limit or a filter ended
    pass_rate: float | None  # of the cases that did not err; None with no pass/fail score
    cost: float | None
    priced: int  # the cases that `cost` covers
    scores: Sequence[RunScore]
    first_failures: Sequence[FailedCase]


class ScoreChange(Struct, frozen=True):
    """One score of one run against the baseline, over the cases that both scored."""

    run: str
    score: str
    kind: Kind
    compared: int
    erred: int
    changed: int
    fixed: int = 0  # for a number: higher
    broken: int = 0  # for a number: lower
    broken_ids: Sequence[str] = ()  # the first few
    baseline_mean: float | None = None
    mean: float | None = None
    change: float | None = None
    low: float | None = None  # the 95% interval
    high: float | None = None
    p_value: float | None = None
    finding: Significance = "unclear"
    cases_to_settle: int | None = None


class Summary(Struct, frozen=True):
    cases: int
    erred: int  # the cases that erred in any run
    runs: Sequence[RunSummary]
    changes: Sequence[ScoreChange]
    tests: int  # how many p-values were computed
    alpha: float  # what each is held to, so that all together are wrong at most 5% of the time
    notes: Sequence[str]
    left_out: Sequence[LeftOut]

    @property
    def too_many_errors(self) -> bool:
        return exceeds_error_limit(self.erred, self.cases)


def summarize(comparison: Comparison, *, failures: int = 0) -> Summary:
    """`failures` is how many of each run's failed or erred cases to quote, which reads its results again."""
    runs, notes = comparison.runs, list(comparison.notes)
    tests = sum(kind != "label" for kind in comparison.scores.values()) * (len(runs) - 1)
    alpha = _ALPHA / max(1, tests)  # Bonferroni
    by_run = [outcomes(comparison, run) for run in runs]
    with_errors = [each for each in by_run if "erred" in each]
    if comparison.input_hashes:
        copies = len(comparison.ids) - len(set(comparison.input_hashes))
        notes.append(f"{copies:,} of the cases repeat an input. In a change, each input counts once.")
    return Summary(
        cases=len(comparison.ids),
        erred=sum("erred" in case for case in zip(*with_errors, strict=True)),
        runs=[_run_summary(comparison, *each, failures) for each in zip(runs, by_run, strict=True)],
        changes=[_change(comparison, run, score, alpha) for run in runs[1:] for score in comparison.scores],
        tests=tests,
        alpha=alpha,
        notes=notes,
        left_out=comparison.left_out,
    )


def _run_summary(
    comparison: Comparison, run: ComparedRun, results: Sequence[str], failures: int
) -> RunSummary:
    count = Counter(results)
    decided = count["passed"] + count["failed"]
    unpassed = (at for at in comparison.order if results[at] in ("failed", "erred"))
    return RunSummary(
        name=run.name,
        source=run.results.source,
        passed=count["passed"],
        failed=count["failed"],
        erred=count["erred"],
        cut_off=run.cut_off,
        pass_rate=count["passed"] / decided if decided else None,
        cost=math.fsum(run.costs) if run.costs else None,
        priced=len(run.costs),
        scores=[_score_summary(comparison, run, score) for score in comparison.scores],
        first_failures=list(_failures(comparison, run, list(islice(unpassed, failures)))),
    )


def _score_summary(comparison: Comparison, run: ComparedRun, score: str) -> RunScore:
    kind, values = comparison.scores[score], run.values[score]
    erred = values.count(None)
    scored, total = len(values) - erred, math.fsum(filter(None, values))
    grades = run.grades[score] if score in comparison.measured else ()
    measures = [grade.value for grade in grades if grade.value is not None]
    return RunScore(
        name=score,
        kind=kind,
        scored=scored,
        erred=erred,
        passed=int(total) if kind == "pass_fail" else None,
        mean=total / scored if scored and kind != "label" else None,
        mean_value=math.fsum(measures) / len(measures) if measures else None,
    )


def _failures(comparison: Comparison, run: ComparedRun, places: Sequence[int]) -> Iterator[FailedCase]:
    position = [each.name for each in comparison.runs].index(run.name)
    for case in read_cases(comparison, places):
        answer = case.answers[position]
        yield FailedCase(
            id=case.id,
            outcome=answer.outcome,
            input=case.input,
            response=answer.result.response,
            reason=answer.problem(),
            tool_calls=answer.result.tool_calls,
        )


def _broken_ids(comparison: Comparison, run: ComparedRun, score: str) -> Iterator[str]:
    before, after = comparison.runs[0].values[score], run.values[score]
    for at in comparison.order:
        old, new = before[at], after[at]
        if old is not None and new is not None and new < old:
            yield comparison.ids[at]


def _change(comparison: Comparison, run: ComparedRun, score: str, alpha: float) -> ScoreChange:
    kind = comparison.scores[score]
    if kind == "label":
        marks = change_marks(comparison, run, score)
        erred = marks.count("erred")
        return ScoreChange(
            run.name, score, kind, compared=len(marks) - erred, erred=erred, changed=marks.count("changed")
        )
    pairs = comparison.pairs(run, score)
    counted = ScoreChange(
        run.name,
        score,
        kind,
        compared=pairs.compared,
        erred=pairs.erred,
        changed=pairs.fixed + pairs.broken,
        fixed=pairs.fixed,
        broken=pairs.broken,
        broken_ids=list(islice(_broken_ids(comparison, run, score), min(pairs.broken, _EXAMPLES))),
        finding=pairs.finding(alpha),
    )
    if not pairs.compared:
        return counted
    scored = [(old, new, n) for (old, new), n in pairs.counts.items() if old is not None and new is not None]
    change = pairs.change()
    return replace(
        counted,
        baseline_mean=math.fsum(old * cases for old, _, cases in scored) / pairs.compared,
        mean=math.fsum(new * cases for _, new, cases in scored) / pairs.compared,
        change=change.mean,
        low=change.low,
        high=change.high,
        p_value=change.p_value,
        cases_to_settle=pairs.cases_to_settle(alpha),
    )
