"""Carrying out one run in the background, and storing its results as they arrive."""

import asyncio
import logging
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import suppress
from itertools import islice
from typing import TypeVar

from abgate.decide.promotion import Decision, deciding_run
from abgate.errors import InputError, StoreError
from abgate.evals.job import Job
from abgate.evals.results import Result
from abgate.evals.runner import Runner, Task, input_text, turns, work_through
from abgate.rollout.promotion import promote_if_due
from abgate.rollout.runtime import Runtime
from abgate.store import runs
from abgate.store.database import storable
from abgate.store.results import CASES_AT_ONCE, recount, results_of_cases, write_results
from abgate.store.runs import Run, Status, VariantCounts

T = TypeVar("T")

_SAVE_SECONDS = 0.2
_SAVE_AT = 256  # results; with four times as many unsaved, the run waits for the store

log = logging.getLogger("abgate.evals")


class _Cancelled(Exception):
    """The store says that the run is no longer this process's to carry out."""


class Execution:
    """`promotes` names the test to consider for a promotion. `earlier` is a run whose answers are reused."""

    def __init__(
        self, runtime: Runtime, job: Job, run_id: int, promotes: str | None, earlier: int | None = None
    ) -> None:
        self.job, self.run_id = job, run_id
        self.done, self.total = 0, job.count * len(job.targets)
        self._runtime, self._promotes, self._earlier = runtime, promotes, earlier
        self._names = [target.name for target in job.targets]
        self._counts = [VariantCounts(name) for name in self._names]
        self._runner = Runner(job, runtime.models.ask, may_ask=earlier in (None, run_id))
        self._decision: Decision | None = None
        self._unsaved: list[tuple[int, Result]] = []
        self._enough_to_save = asyncio.Event()
        self._task = runtime.tasks.spawn(self._carry_out())

    async def ended(self) -> Run:
        """A caller who stops waiting does not stop the run."""
        await asyncio.wait([self._task])
        return await runs.read_run(self._runtime.database, self.run_id)

    def interrupt(self) -> None:
        self._task.cancel()

    async def _carry_out(self) -> None:
        status: Status = "finished"
        error = None
        try:
            await self._work_and_save()
            await self._finish()
        except asyncio.CancelledError:
            with suppress(StoreError):  # it shows as interrupted anyway, once this process has gone
                await self._end("interrupted", None)
            raise
        except _Cancelled:
            status = "cancelled"
        except Exception as raised:
            if not isinstance(raised, InputError):
                log.exception("Run %d failed", self.run_id)
                self._unsaved.clear()  # the store may have refused one of them
            status, error = "failed", str(raised)
        await _patiently(lambda: self._end(status, error))

    async def _work_and_save(self) -> None:
        working = asyncio.create_task(work_through(self._tasks(), self._work, self.job.spec.concurrency))
        working.add_done_callback(lambda _: self._enough_to_save.set())
        try:
            while not working.done() or self._unsaved:
                with suppress(TimeoutError):
                    await asyncio.wait_for(self._enough_to_save.wait(), _SAVE_SECONDS)
                if not working.done():
                    self._enough_to_save.clear()
                if not await _patiently(self._save):
                    raise _Cancelled
        finally:
            working.cancel()
            await asyncio.wait([working])
        working.result()

    async def _tasks(self) -> AsyncIterator[Task]:
        remaining = iter(turns(self.job))
        while tasks := list(islice(remaining, CASES_AT_ONCE if self._earlier else 1)):
            stored = await self._stored(tasks) if self._earlier else {}
            for task in tasks:
                result = stored.get((storable(task.case_id), self.job.targets[task.target].variant))
                if result and result.input != storable(input_text(task.case)):
                    result = None
                if result and result.passed is not None and self._earlier == self.run_id:
                    self._count(task, result)
                else:
                    yield task._replace(answered=result.attempts) if result else task

    async def _stored(self, tasks: list[Task]) -> dict[tuple[str, str | None], Result]:
        ids = list({task.case_id for task in tasks})
        results = await _patiently(lambda: results_of_cases(self._runtime.database, self._earlier or 0, ids))
        return {(result.case_id, result.variant): result for result in results}

    async def _work(self, task: Task) -> None:
        result = await self._runner.result(task)
        self._unsaved.append((task.target, result))
        self._count(task, result)
        if len(self._unsaved) >= _SAVE_AT:
            self._enough_to_save.set()
        while len(self._unsaved) >= 4 * _SAVE_AT:
            await asyncio.sleep(0.01)

    def _count(self, task: Task, result: Result) -> None:
        self.done += 1
        self._counts[task.target].count(result.passed, result.unsteady)

    async def _save(self) -> bool:
        saving = self._unsaved.copy()
        async with self._runtime.database.write() as transaction:
            await write_results(transaction, self.run_id, self.job.name, saving)
            goes_on = await runs.save_progress(
                transaction, self.run_id, self._runtime.writer.process, self._counts
            )
        del self._unsaved[: len(saving)]
        return goes_on

    async def _finish(self) -> None:
        await _patiently(self._save_outcomes)
        if self._promotes and self._runtime.config.experiments.auto_promotion:
            test = self._promotes
            self._decision = await _patiently(lambda: promote_if_due(self._runtime, test))

    async def _save_outcomes(self) -> None:
        database = self._runtime.database
        self._counts, outcomes = await recount(database, self.run_id, self._names)
        if outcomes.cases != self.job.count:
            raise InputError("the dataset changed while it was being run")
        async with database.write() as transaction:
            if not await runs.save_progress(
                transaction, self.run_id, self._runtime.writer.process, self._counts
            ):
                raise _Cancelled
            before = await runs.read_outcomes(transaction, self.run_id)
            could_promote = before is not None and deciding_run([before]) is not None
            await runs.save_outcomes(transaction, self.run_id, outcomes, keep_place=could_promote)

    async def _end(self, status: Status, error: str | None) -> None:
        await self._save()
        async with self._runtime.database.write() as transaction:
            if self._decision:
                await runs.save_promotion(transaction, self.run_id, self._decision)
            await runs.stop_run(transaction, self.run_id, status, error, self._runtime.writer.process)


async def _patiently(attempt: Callable[[], Awaitable[T]]) -> T:
    """Answers have been paid for, so they wait for a store that is away."""
    while True:
        try:
            return await attempt()
        except StoreError:
            await asyncio.sleep(0.5)
