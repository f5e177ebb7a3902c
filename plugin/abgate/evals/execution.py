"""Executing one run in the background, and storing its results as they arrive."""

import asyncio
import logging
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import suppress
from functools import partial
from typing import TypeVar

from abgate.decide.promotion import Decision
from abgate.errors import InputError, StoreError
from abgate.evals.counting import count_run
from abgate.evals.pool import for_each_concurrently
from abgate.evals.runner import Runner, Task, tasks_of
from abgate.pacing import off_loop_batches
from abgate.store import runs
from abgate.store.database import Database, storable
from abgate.store.results import CASES_AT_ONCE, StoredResult, results_of_cases, write_results
from abgate.store.runs import Run, RunStatus, VariantCounts
from abgate.tasks import Tasks

T = TypeVar("T")

_SAVE_SECONDS = 0.2
_SAVE_AT = 256  # results; with four times as many unsaved, the run waits for the store

log = logging.getLogger("abgate.evals")


class _Cancelled(Exception):
    """The run was cancelled, or taken over by another process."""


class Execution:
    """`promote` is called once the run has finished. `earlier` is a run whose answers are reused."""

    def __init__(
        self,
        runner: Runner,
        run_id: int,
        *,
        database: Database,
        process: str,
        tasks: Tasks,
        promote: Callable[[], Awaitable[Decision | None]] | None,
        earlier: int | None,
    ) -> None:
        self.job, self.run_id = runner.job, run_id
        self.done, self.total = 0, self.job.count * len(self.job.targets)
        self._runner, self._database, self._process = runner, database, process
        self._promote, self._earlier = promote, earlier
        self._counts = [VariantCounts(target.name) for target in self.job.targets]
        self._decision: Decision | None = None
        self._unsaved: list[StoredResult] = []
        self._enough_to_save = asyncio.Event()
        self.task = tasks.spawn(self._run())

    async def ended(self) -> Run:
        """A caller who stops waiting does not stop the run."""
        await asyncio.wait([self.task])
        return await runs.read_run(self._database, self.run_id)

    async def _run(self) -> None:
        status: RunStatus = "finished"
        error = None
        try:
            await self._work_and_save()
            await _retry_on_store_error(self._save_evidence)
            if self._promote:
                self._decision = await _retry_on_store_error(self._promote)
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
        await _retry_on_store_error(lambda: self._end(status, error))

    async def _work_and_save(self) -> None:
        working = asyncio.create_task(
            for_each_concurrently(self._tasks(), self._work, self._runner.cases_at_once)
        )
        working.add_done_callback(lambda _: self._enough_to_save.set())
        try:
            while not working.done() or self._unsaved:
                with suppress(TimeoutError):
                    await asyncio.wait_for(self._enough_to_save.wait(), _SAVE_SECONDS)
                if not working.done():
                    self._enough_to_save.clear()
                if not await _retry_on_store_error(self._save):
                    raise _Cancelled
        finally:
            working.cancel()
            await asyncio.wait([working])
        working.result()

    async def _tasks(self) -> AsyncIterator[Task]:
        async for tasks in off_loop_batches(tasks_of(self.job), CASES_AT_ONCE):
            stored = await self._stored(tasks)
            for task in tasks:
                result = stored.get((storable(task.case_id), task.target))
                if result is None or result.input != storable(task.case.input_text):
                    yield task
                elif result.passed is None or self._earlier != self.run_id:
                    yield task._replace(earlier=result)
                else:
                    self._count(result)

    async def _stored(self, tasks: list[Task]) -> dict[tuple[str, int], StoredResult]:
        if self._earlier is None:
            return {}
        ids = list({task.case_id for task in tasks})
        results = await _retry_on_store_error(partial(results_of_cases, self._database, self._earlier, ids))
        return {(result.case_id, result.target): result for result in results}

    async def _work(self, task: Task) -> None:
        result = await self._runner.result(task)
        self._unsaved.append(result)
        self._count(result)
        if len(self._unsaved) >= _SAVE_AT:
            self._enough_to_save.set()
        while len(self._unsaved) >= 4 * _SAVE_AT:
            await asyncio.sleep(0.01)

    def _count(self, result: StoredResult) -> None:
        self.done += 1
        self._counts[result.target].count(result)

    async def _save(self) -> bool:
        saving = self._unsaved.copy()
        async with self._database.write() as transaction:
            await write_results(transaction, self.run_id, self.job.name, saving)
            goes_on = await runs.save_progress(transaction, self.run_id, self._process, self._counts)
        del self._unsaved[: len(saving)]
        return goes_on

    async def _save_evidence(self) -> None:
        self._counts, case_counts = await count_run(self._database, self.run_id, self.job)
        async with self._database.write() as transaction:
            if not await runs.save_progress(transaction, self.run_id, self._process, self._counts):
                raise _Cancelled
            before = await runs.read_case_counts(transaction, self.run_id)
            could_promote = before is not None and not before.too_many_errors
            await runs.save_case_counts(transaction, self.run_id, case_counts, keep_place=could_promote)

    async def _end(self, status: RunStatus, error: str | None) -> None:
        await self._save()
        async with self._database.write() as transaction:
            if self._decision:
                await runs.save_promotion(transaction, self.run_id, self._decision)
            await runs.stop_run(transaction, self.run_id, status, error, self._process)


async def _retry_on_store_error(attempt: Callable[[], Awaitable[T]]) -> T:
    """Retry without limit while the store is unavailable, since the answers have been paid for."""
    while True:
        try:
            return await attempt()
        except StoreError:
            await asyncio.sleep(0.5)
