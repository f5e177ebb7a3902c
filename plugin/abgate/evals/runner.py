"""The one runner: it puts each case to each target, and scores the answers."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Sequence
from itertools import count
from typing import NamedTuple, TypeVar

from abgate.datasets.rows import as_cell
from abgate.errors import InputError
from abgate.evals.cases import EvalCase
from abgate.evals.job import Job, Target
from abgate.evals.results import Attempt, Mark, Result, majority
from abgate.models.calls import Ask, ModelError, Question, Reply
from abgate.models.retry import RetryPolicy, ask_with_retries
from abgate.scoring.protocol import ScoreError

T = TypeVar("T")
N = TypeVar("N", int, float)

_HOPELESS = 40  # calls that fail, with none answered, before a run gives up


class Task(NamedTuple):
    """`answered` holds the answers that an earlier run got, which are scored without asking again."""

    case_index: int
    case_id: str
    case: EvalCase
    target: int
    answered: Sequence[Attempt | None] = ()


class _Scored(NamedTuple):
    attempt: Attempt | None
    marks: dict[str, Mark]
    error: str | None

    @property
    def passed(self) -> bool | None:
        return None if self.error else all(mark.passed for mark in self.marks.values())


async def work_through(
    items: AsyncIterator[T], work: Callable[[T], Awaitable[None]], concurrency: int
) -> None:
    """Work on at most `concurrency` items at once. The first exception stops the rest, and is raised."""
    taking = asyncio.Lock()

    async def worker() -> None:
        for done in count(1):
            async with taking:
                item = await anext(items, None)
            if item is None:
                return
            await work(item)
            if done % 8 == 0:  # work that never waits must not keep the event loop to itself
                await asyncio.sleep(0)

    workers = [asyncio.create_task(worker()) for _ in range(concurrency)]
    try:
        await asyncio.gather(*workers)
    finally:
        for task in workers:
            task.cancel()
        await asyncio.wait(workers)


def turns(job: Job) -> Iterable[Task]:
    """The targets take turns at going first, so that drift in a provider's latency favours none."""
    targets = len(job.targets)
    for index, case_id, case in job.numbered():
        for turn in range(targets):
            yield Task(index, case_id, case, (index + turn) % targets)


class Runner:
    """With `may_ask` false, only the judge is called. It raises InputError where going on has no sense."""

    def __init__(self, job: Job, ask: Ask, *, may_ask: bool = True) -> None:
        self._job = job
        self._ask_once = ask
        self._may_ask = may_ask
        self._policy = RetryPolicy(job.spec.timeout, job.spec.retries)
        self._answering: set[str] = set()
        self._refusals = 0

    async def result(self, task: Task) -> Result:
        target, case = self._job.targets[task.target], task.case
        repeats = self._job.spec.repeats if self._may_ask else max(len(task.answered), 1)
        answered = [*task.answered, *[None] * repeats][:repeats]
        tries = [await self._try(target, case, attempt) for attempt in answered]
        outcomes = [each.passed for each in tries]
        passed = majority(outcomes)
        shown = tries[outcomes.index(passed)]
        attempts = [each.attempt for each in tries if each.attempt]
        marks = shown.marks.values()
        return Result(
            case_index=task.case_index,
            case_id=task.case_id,
            variant=target.variant,
            model=target.model,
            prompt_version=target.prompt_version,
            input=input_text(case),
            expected=_one_or_all({name: mark.expected for name, mark in shown.marks.items()}),
            actual=shown.attempt.text if shown.attempt else None,
            passed=passed,
            unsteady=True in outcomes and False in outcomes,
            scorer=",".join(dict.fromkeys(mark.scorer for mark in marks)),
            error=shown.error,
            latency_ms=sum(each.latency_ms for each in attempts) / len(attempts) if attempts else None,
            input_tokens=_total([each.input_tokens for each in attempts]),
            output_tokens=_total([each.output_tokens for each in attempts]),
            cost=_total([each.cost for each in attempts]),
            scores=shown.marks,
            cells=dict(case.case.row),
            attempts=[each.attempt for each in tries],
        )

    async def _try(self, target: Target, case: EvalCase, attempt: Attempt | None) -> _Scored:
        error = None
        if attempt is None and not self._may_ask:
            error = "the earlier run has no answer to this input"
        elif attempt is None:
            try:
                reply, latency = await ask_with_retries(self._ask, target.question(case), self._policy)
                attempt = Attempt(reply.text, latency, reply.input_tokens, reply.output_tokens, reply.cost)
            except ModelError as raised:
                self._stop_if_hopeless(target.model, raised)
                error = str(raised)
        marks = {}
        for name, bound in case.scores.items():
            scorer, expected = bound.rule.scorer, bound.expected(case.case)
            marks[name] = Mark(scorer, expected, None)
            try:
                if attempt:
                    score = await bound.score(case.case, attempt.text, self._ask, self._policy)
                    marks[name] = Mark(
                        scorer, expected, score.passed, score.value, score.predicted, score.reason
                    )
            except ScoreError as raised:
                if isinstance(raised.__cause__, ModelError):
                    self._stop_if_hopeless(self._job.judge_model, raised.__cause__)
                marks[name], error = Mark(scorer, expected, None, reason=str(raised)), error or str(raised)
        return _Scored(attempt, marks, error)

    async def _ask(self, question: Question) -> Reply:
        reply = await self._ask_once(question)
        self._answering.add(question.model)
        return reply

    def _stop_if_hopeless(self, model: str, error: ModelError) -> None:
        """A wrong key or model would fail every case. Gemini reports a wrong key with 400."""
        is_new = model not in self._answering
        self._refusals += is_new
        wrong_key = error.status == 401 or (error.status == 400 and "api key" in str(error).lower())
        if wrong_key or (is_new and (error.status in (402, 403, 404) or self._refusals >= _HOPELESS)):
            raise InputError(f"{model}: {error}")


def input_text(case: EvalCase) -> str:
    """A lone user's message as it is, and a conversation as its JSON."""
    match case.messages:
        case [{"role": "user", "content": str(text)}]:
            return text
    return as_cell(case.messages)


def _one_or_all(by_score: dict[str, str | None]) -> str | None:
    return next(iter(by_score.values())) if len(by_score) == 1 else as_cell(by_score)


def _total(amounts: list[N | None]) -> N | None:
    known = [amount for amount in amounts if amount is not None]
    return sum(known) if known and len(known) == len(amounts) else None
