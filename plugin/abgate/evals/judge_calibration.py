"""Calibrating a judge: it grades answers that people have labelled, and is compared with their labels."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from msgspec import Struct

from abgate.config.settings import Eval, Judge, ScoreRule
from abgate.datasets.cells import PASS_FAIL_WORDS
from abgate.errors import InputError, suggest
from abgate.evals.case_sources import load_cases
from abgate.evals.cases import DEFAULT_SCORE, EvalCase
from abgate.evals.failures import Failures
from abgate.evals.pool import for_each_concurrently
from abgate.evidence.agreement import ConfusionMatrix
from abgate.models.adaptive_limit import INITIAL_LIMIT
from abgate.models.calls import Ask, ModelError
from abgate.models.retry import RetryPolicy
from abgate.models.throttle import Throttle
from abgate.pacing import off_loop_batches
from abgate.scoring.judging import JudgeMeter
from abgate.scoring.protocol import ScoreError
from abgate_hooks import Output

_COLUMNS = ("response", "label")
_LABELS = {
    **PASS_FAIL_WORDS,
    **dict.fromkeys(("good", "y", "1", "1.0", "thumbs_up"), True),
    **dict.fromkeys(("bad", "n", "0", "0.0", "thumbs_down"), False),
}


class Disagreement(Struct, frozen=True):
    """An answer on which the judge did not give the label's verdict. `verdict` is null where it erred."""

    place: str
    id: str | None
    input: str
    response: str
    label: str
    verdict: str | None
    reason: str


class _Labelled(NamedTuple):
    position: int
    case: EvalCase
    approved: bool


class JudgeCalibration:
    """Making one reads the whole file, and raises InputError for whatever is wrong in it."""

    def __init__(self, labels: Path, rubric: str, judge: Judge, ask: Ask) -> None:
        rule = ScoreRule(scorer="llm_judge", expected=rubric)
        self._spec = Eval(dataset=str(labels), scores={DEFAULT_SCORE: rule})
        self._cases = load_cases(self._spec, labels.parent, judge, also_wanted=_COLUMNS)
        self._judge = judge
        self._check(labels)
        self.total = sum(1 for _ in self._labelled())
        self.unlabelled = sum(1 for _ in self._cases) - self.total
        if not self.total:
            raise InputError(f"{labels} has no labels; write pass or fail in the column 'label'")
        self.done = self.errors = 0
        self.matrix = ConfusionMatrix()
        self.meter = JudgeMeter(ask)
        self._disagreements: dict[int, Disagreement] = {}
        self._failures = Failures()

    @property
    def disagreements(self) -> list[Disagreement]:
        """In the file's order."""
        return [self._disagreements[position] for position in sorted(self._disagreements)]

    async def run(self) -> None:
        """Raises InputError where the judge cannot be reached, or keeps erring."""
        throttle = Throttle(timeout=self._spec.timeout)
        policy = RetryPolicy(self._spec.timeout, self._spec.retries, {self._judge.model: throttle})
        answers = (each async for batch in off_loop_batches(self._labelled(), 64) for each in batch)
        await for_each_concurrently(
            answers,
            lambda answer: self._grade(answer, policy),
            lambda: throttle.adaptive.limit + INITIAL_LIMIT,
        )

    async def _grade(self, answer: _Labelled, policy: RetryPolicy) -> None:
        case, response = answer.case, answer.case.case.row["response"]
        try:
            bound = case.scores[DEFAULT_SCORE]
            score = await bound.score(case.case, Output.parse(response), self.meter.ask, policy)
        except ScoreError as error:
            if isinstance(error.__cause__, ModelError):
                self._failures.check_access(self._judge.model, error.__cause__)
            self._failures.failed("the judge", answer.position, error)
            passed, reason = None, str(error)
            self.errors += 1
        else:
            self._failures.answered(self._judge.model)
            passed, reason = score.passed, score.reason
            self.matrix.add(passed=passed, approved=answer.approved)
        self.done += 1
        if passed is not answer.approved:
            self._disagreements[answer.position] = Disagreement(
                place=case.place.removesuffix(": "),
                id=case.id or None,
                input=case.input_text,
                response=response,
                label=_word(answer.approved),
                verdict=None if passed is None else _word(passed),
                reason=reason,
            )

    def _check(self, labels: Path) -> None:
        if problems := [message for _, message in self._cases.problems()]:
            raise InputError("\n  ".join(problems))
        for name in _COLUMNS:
            if name not in self._cases.columns:
                raise InputError(f"{labels} has no column {name!r}; {suggest(name, self._cases.columns)}")

    def _labelled(self) -> Iterator[_Labelled]:
        cases = (case for case in self._cases if case.case.row["label"].strip())
        for position, case in enumerate(cases):
            label = case.case.row["label"].strip()
            if label.lower() not in _LABELS:
                raise InputError(f"{case.place}the label {label!r:.60} is not known; write pass or fail")
            yield _Labelled(position, case, _LABELS[label.lower()])


def _word(passed: bool) -> str:
    return "pass" if passed else "fail"
