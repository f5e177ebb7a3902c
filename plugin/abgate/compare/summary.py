"""What a comparison comes to: each run's scores, and how each later run differs from the first."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Literal

from msgspec import Struct

from abgate.compare.alignment import Comparison, Run, Values
from abgate.compare.answers import read_cases
from abgate.compare.marks import change_marks, outcomes
from abgate.compare.scales import Kind
from abgate.decide.paired import cases_to_settle, difference_interval, numeric_change, paired_p_value

_ALPHA = 0.05
_EXAMPLES = 10


class ScoreSummary(Struct, frozen=True):
    name: str
    kind: Kind
    scored: int
    erred: int
    passed: int | None  # None unless the score passes or fails
    mean: float | None  # the accuracy, or a number's mean, over the cases that were scored


class Failure(Struct, frozen=True):
    id: str
    outcome: str  # failed | erred
    input: str
    response: str
    reason: str


class RunSummary(Struct, frozen=True):
    """A case passes when each of its pass/fail scores does, and errs when any score is missing."""

    name: str
    source: str
    passed: int
    failed: int
    erred: int
    pass_rate: float | None  # of the cases that did not err; None with no pass/fail score
    cost: float | None
    priced: int  # the cases that `cost` covers
    scores: Sequence[ScoreSummary]
    first_failures: Sequence[Failure]


class ScoreChange(Struct, frozen=True):
    """One score of one run against the baseline, over the cases that both scored."""

    run: str
    score: str
    kind: Kind
    compared: int
    erred: int
    changed: int
    fixed: int  # for a number: higher
    broken: int  # for a number: lower
    broken_ids: Sequence[str]  # the first few
    change: float | None = None
    low: float | None = None  # the 95% interval
    high: float | None = None
    p_value: float | None = None
    finding: Literal["better", "worse", "unclear"] = "unclear"
    cases_to_settle: int | None = None


class Summary(Struct, frozen=True):
    cases: int
    runs: Sequence[RunSummary]
    changes: Sequence[ScoreChange]
    tests: int  # how many p-values were computed
    alpha: float  # what each is held to, so that all together are wrong at most 5% of the time
    notes: Sequence[str]


def summarize(comparison: Comparison, *, failures: int = 0) -> Summary:
    """`failures` is how many of each run's failed or erred cases to quote, which reads its source again."""
    ordered = sum(kind != "label" for kind in comparison.scores.values())
    tests = ordered * (len(comparison.runs) - 1)
    alpha = _ALPHA / max(1, tests)  # Bonferroni
    return Summary(
        cases=len(comparison.ids),
        runs=[_run_summary(comparison, run, failures) for run in comparison.runs],
        changes=[
            _change(comparison, run, score, alpha)
            for run in comparison.runs[1:]
            for score in comparison.scores
        ],
        tests=tests,
        alpha=alpha,
        notes=comparison.notes,
    )


def _run_summary(comparison: Comparison, run: Run, failures: int) -> RunSummary:
    results = outcomes(comparison, run)
    count = Counter(results)
    decided = count["passed"] + count["failed"]
    unpassed = (at for at in comparison.order if results[at] in ("failed", "erred"))
    return RunSummary(
        name=run.name,
        source=run.source.label,
        passed=count["passed"],
        failed=count["failed"],
        erred=count["erred"],
        pass_rate=count["passed"] / decided if decided else None,
        cost=run.cost,
        priced=run.priced,
        scores=[_score_summary(name, kind, run.values[name]) for name, kind in comparison.scores.items()],
        first_failures=list(_failures(comparison, run, list(islice(unpassed, failures)))),
    )


def _score_summary(name: str, kind: Kind, values: Values) -> ScoreSummary:
    erred = values.count(None)
    scored, total = len(values) - erred, math.fsum(filter(None, values))
    passed = int(total) if kind == "pass_fail" else None
    return ScoreSummary(
        name, kind, scored, erred, passed, total / scored if scored and kind != "label" else None
    )


def _failures(comparison: Comparison, run: Run, places: Sequence[int]) -> Iterator[Failure]:
    for case in read_cases(comparison, places):
        answer = case.answers[comparison.runs.index(run)]
        yield Failure(case.id, answer.outcome, case.input, answer.response, answer.problem())


def _change(comparison: Comparison, run: Run, score: str, alpha: float) -> ScoreChange:
    kind, marks = comparison.scores[score], change_marks(comparison, run, score)
    count = Counter(marks)
    fixed, broken = count["fixed"] + count["higher"], count["broken"] + count["lower"]
    compared = len(marks) - count["erred"]
    worse = (comparison.ids[at] for at in comparison.order if marks[at] in ("broken", "lower"))
    counts = (compared, count["erred"], compared - count[""], fixed, broken, list(islice(worse, _EXAMPLES)))
    if kind == "label" or not compared:
        return ScoreChange(run.name, score, kind, *counts)
    low: float | None
    high: float | None
    if kind == "pass_fail":
        change, p_value = (fixed - broken) / compared, paired_p_value(fixed, broken)
        low, high = difference_interval(fixed, broken, compared)
        needed = cases_to_settle(fixed, broken, compared, alpha) if p_value > alpha else None
    else:
        pairs = zip(comparison.runs[0].values[score], run.values[score], strict=True)
        found = numeric_change([new - old for old, new in pairs if old is not None and new is not None])
        change, low, high, p_value, needed = found.mean, found.low, found.high, found.p_value, None
    return ScoreChange(
        run.name,
        score,
        kind,
        *counts,
        change=change,
        low=low,
        high=high,
        p_value=p_value,
        finding="unclear" if p_value > alpha else "better" if change > 0 else "worse",
        cases_to_settle=needed,
    )
