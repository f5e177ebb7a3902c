"""Running one case against one target, and scoring the answers."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple, TypeVar

from abgate.config.settings import Concurrency
from abgate.datasets.cells import as_cell
from abgate.decide.paired import majority
from abgate.evals.cases import EvalCase
from abgate.evals.failures import Failures
from abgate.evals.job import Job
from abgate.models.adaptive_limit import INITIAL_LIMIT
from abgate.models.calls import Ask, ModelError, Question, Reply
from abgate.models.retry import RetryPolicy, ask_with_retries
from abgate.models.throttle import Throttle
from abgate.scoring.binding import BoundScore
from abgate.scoring.judging import JudgeMeter
from abgate.scoring.protocol import ScoreError
from abgate.store.recipes import RunTarget
from abgate.store.results import Attempt, StoredResult, StoredScore
from abgate_hooks import Output

N = TypeVar("N", int, float)


class Task(NamedTuple):
    """The answers in `earlier` are scored without asking again."""

    case_index: int
    case_id: str
    case: EvalCase
    target: int
    earlier: StoredResult | None = None


class _ScoredAttempt(NamedTuple):
    attempt: Attempt | None
    output: Output | None
    scores: dict[str, StoredScore]
    error: str | None

    @property
    def passed(self) -> bool | None:
        return None if self.error else all(score.passed for score in self.scores.values())


def tasks_of(job: Job) -> Iterator[Task]:
    """The targets take turns at going first, so that drift in a provider's latency favours none."""
    targets = len(job.targets)
    for index, case_id, case in job.numbered():
        for turn in range(targets):
            yield Task(index, case_id, case, (index + turn) % targets)


class Runner:
    """With `may_ask` false, only judges are called. `result` raises InputError where the run must stop."""

    def __init__(self, job: Job, ask: Ask, *, concurrency: Concurrency, may_ask: bool = True) -> None:
        self.job = job
        self._ask_once, self._may_ask, self._concurrency = ask, may_ask, concurrency
        self._failures = Failures()
        self._throttles: dict[str, Throttle] = {}
        if concurrency == "auto":
            self._throttles = {judge: Throttle(timeout=job.spec.timeout) for judge in job.judges}
            # The targets share one, so that each meets the same load and their latencies can be compared.
            models = {target.model for target in job.targets if may_ask}
            self._throttles |= dict.fromkeys(models, Throttle(timeout=job.spec.timeout, models=len(models)))
        self._policy = RetryPolicy(job.spec.timeout, job.spec.retries, self._throttles)

    def cases_at_once(self) -> int:
        """Enough to keep the slowest model busy, and no more: only scored answers are stored."""
        if self._concurrency != "auto":
            return self._concurrency
        limits = [throttle.adaptive.limit for throttle in set(self._throttles.values())]
        return min(limits, default=0) * len(limits) + INITIAL_LIMIT

    async def result(self, task: Task) -> StoredResult:
        target, case, earlier = self.job.targets[task.target], task.case, task.earlier
        stored = earlier.attempts if earlier else []
        repeats = self.job.spec.repeats if self._may_ask else max(len(stored), 1)
        judging = JudgeMeter(self._ask)
        if earlier and earlier.judge_calls and self._may_ask:  # this result takes that one's place
            judging.calls, judging.cost = earlier.judge_calls, earlier.judge_cost
        tries = [
            await self._try(task, stored[repeat] if repeat < len(stored) else None, judging)
            for repeat in range(repeats)
        ]
        passes = [each.passed for each in tries]
        passed = majority(passes)
        shown = tries[passes.index(passed)]
        output = shown.output
        attempts = [each.attempt for each in tries if each.attempt]
        return StoredResult(
            case_index=task.case_index,
            case_id=task.case_id,
            target=task.target,
            variant=target.variant,
            model=target.model,
            prompt_version=target.prompt_version,
            input=case.input_text,
            expected=_one_or_all({name: score.expected for name, score in shown.scores.items()}),
            actual=output.text if output else None,
            tool_calls=output.tool_calls if output else (),
            cut_off=output.cut_off if output else None,
            passed=passed,
            unsteady=True in passes and False in passes,
            scorer=",".join(dict.fromkeys(score.scorer for score in shown.scores.values())),
            error=shown.error,
            latency_ms=sum(each.latency_ms for each in attempts) / len(attempts) if attempts else None,
            input_tokens=_total([each.input_tokens for each in attempts]),
            output_tokens=_total([each.output_tokens for each in attempts]),
            cost=_total([each.cost for each in attempts]),
            judge_calls=judging.calls,
            judge_cost=judging.cost if judging.calls else None,
            scores=shown.scores,
            cells=dict(case.case.row),
            attempts=[each.attempt for each in tries],
        )

    async def _try(self, task: Task, attempt: Attempt | None, judging: JudgeMeter) -> _ScoredAttempt:
        target, error = self.job.targets[task.target], None
        if attempt:
            self._failures.answered(target.model)
        elif not self._may_ask:
            error = "the earlier run has no answer to this input"
        else:
            try:
                attempt = await self._answer(target, task.case)
            except ModelError as raised:
                self._failures.check_access(target.model, raised)
                self._note_failure(target.name, task, raised)
                error = str(raised)
        scores, output = {}, attempt.output if attempt else None
        for name, bound in task.case.scores.items():
            scores[name] = score = await self._score(name, bound, task, output, judging)
            if score.passed is None:
                error = error or score.reason
        return _ScoredAttempt(attempt, output, scores, error)

    async def _answer(self, target: RunTarget, case: EvalCase) -> Attempt:
        reply, latency_ms = await ask_with_retries(self._ask, self.job.question(target, case), self._policy)
        output = reply.output
        return Attempt(
            text=output.text,
            latency_ms=latency_ms,
            input_tokens=output.usage.input_tokens,
            output_tokens=output.usage.output_tokens,
            cost=reply.cost,
            tool_calls=output.tool_calls,
            ending=output.ending,
        )

    async def _score(
        self, name: str, bound: BoundScore, task: Task, output: Output | None, judging: JudgeMeter
    ) -> StoredScore:
        scorer, expected = bound.rule.scorer, bound.expected(task.case.case)
        if output is None:
            return StoredScore(scorer, expected, passed=None)
        try:
            score = await bound.score(task.case.case, output, judging.ask, self._policy)
        except ScoreError as error:
            if bound.judge and isinstance(error.__cause__, ModelError):
                self._failures.check_access(bound.judge.model, error.__cause__)
            self._note_failure(f"the score {name!r} of {self.job.targets[task.target].name}", task, error)
            return StoredScore(scorer, expected, passed=None, reason=str(error))
        return StoredScore(
            scorer,
            expected,
            passed=score.passed,
            value=score.value,
            predicted=score.predicted,
            reason=score.reason,
        )

    async def _ask(self, question: Question) -> Reply:
        reply = await self._ask_once(question)
        self._failures.answered(question.model)
        return reply

    def _note_failure(self, source: str, task: Task, error: Exception) -> None:
        """A case that fails again for its own reasons must not make a resumed run give up."""
        is_retried = self._may_ask and task.earlier is not None
        if not (is_retried and _may_be_caused_by_case(error)):
            self._failures.failed(source, task.case_index, error)


def _may_be_caused_by_case(error: BaseException) -> bool:
    cause = error if isinstance(error, ModelError) else error.__cause__
    return not isinstance(cause, ModelError) or cause.status in (400, 413, 422)


def _one_or_all(by_score: dict[str, str | None]) -> str | None:
    return next(iter(by_score.values())) if len(by_score) == 1 else as_cell(by_score)


def _total(amounts: Sequence[N | None]) -> N | None:
    known = [amount for amount in amounts if amount is not None]
    return sum(known) if known and len(known) == len(amounts) else None
