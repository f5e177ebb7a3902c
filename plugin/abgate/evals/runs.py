"""Starting, resuming, scoring again and cancelling runs, for the admin API and the command line alike."""

import asyncio
import math
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from functools import partial

from msgspec.structs import replace

from abgate.catalog.resolved import Catalog
from abgate.config.settings import Concurrency
from abgate.decide.promotion import Decision
from abgate.errors import ConflictError, InputError
from abgate.evals.execution import Execution
from abgate.evals.job import Job
from abgate.evals.planning import plan_job
from abgate.evals.runner import Runner
from abgate.models.calls import Ask
from abgate.store import runs
from abgate.store.database import Database, Transaction
from abgate.store.processes import HEARTBEAT_TIMEOUT
from abgate.store.recipes import Recipe, RunRequest, RunTarget
from abgate.store.runs import Run
from abgate.tasks import Tasks

_POLL_SECONDS = 0.2


@dataclass(frozen=True)
class RunOptions:
    """How a run is carried out. `check` may refuse it, by raising InputError, before any call is paid for."""

    may_promote: bool = False
    concurrency: Concurrency | None = None  # in the place of the eval's
    check: Callable[[Job, RunRequest], None] = lambda job, request: None


class Runs:
    """The runs that one process carries out. `promote` is called with a test's name when its run finishes."""

    def __init__(
        self,
        *,
        database: Database,
        process: str,
        tasks: Tasks,
        ask: Ask,
        catalog: Callable[[], Catalog],
        promote: Callable[[str], Awaitable[Decision | None]],
        default_concurrency: Concurrency,
    ) -> None:
        self._default_concurrency = default_concurrency
        self._database, self._process, self._tasks = database, process, tasks
        self._ask, self._catalog, self._promote = ask, catalog, promote
        self._executions: dict[int, Execution] = {}

    async def start(self, request: RunRequest, options: RunOptions) -> Execution:
        job = await self._plan(request, options)
        recipe = _recipe(job, request, options)
        async with self._database.write() as transaction:
            run_id = await self._create(transaction, job, recipe)
        return self._execute(job, run_id, options, experiment=request.experiment)

    async def start_once(self, request: RunRequest, *, may_promote: bool) -> int:
        """The id of a new run, unless the same is running already: a retried request is paid for once.

        If it may not promote, no later promotion rests on it either.
        """
        options = RunOptions(may_promote)
        job = await self._plan(request, options)
        recipe = _recipe(job, request, options)
        async with self._database.write() as transaction:
            if running := await runs.find_running(transaction, job.name, recipe):
                return running
            run_id = await self._create(transaction, job, recipe, is_trial=not may_promote)
        return self._execute(job, run_id, options, experiment=request.experiment).run_id

    async def resume(self, run_id: int, options: RunOptions) -> Execution:
        """Run only the cases that are missing or that erred."""
        recipe = await runs.read_recipe(self._database, run_id)
        # A process that has just crashed counts as alive until its heartbeat is overdue.
        run = await self.ended(run_id, seconds=HEARTBEAT_TIMEOUT + 1)
        if run.rescored_from:
            raise InputError(
                f"run {run_id} only scored run {run.rescored_from} again; rescore that once more"
            )
        job = await self._plan(recipe.request, options)
        if job.sequence != recipe.sequence:
            raise ConflictError(
                f"the eval, its prompt or its model has changed since run {run_id}; start a new run"
            )
        async with self._database.write() as transaction:
            if (await runs.read_run(transaction, run_id)).status == "running":
                raise ConflictError(f"run {run_id} is still running")
            await runs.take_over(transaction, run_id, self._process)
        return self._execute(job, run_id, options, experiment=run.experiment, earlier=run_id)

    async def rescore(self, run_id: int, changes: RunRequest, options: RunOptions) -> Execution:
        """A new run on the stored answers. It never promotes, or one could tune the scorers until it did."""
        earlier = await runs.read_recipe(self._database, run_id)
        given = {name: value for name in changes.__struct_fields__ if (value := getattr(changes, name))}
        request = replace(earlier.request, **given)
        job = await self._plan(request, options, earlier.targets)
        recipe = _recipe(job, request, options)
        async with self._database.write() as transaction:
            new_id = await self._create(transaction, job, recipe, rescored_from=run_id)
        return self._execute(job, new_id, options, earlier=run_id)

    async def cancel(self, run_id: int) -> Run:
        """Whichever process is carrying it out learns of this within a moment."""
        async with self._database.write() as transaction:
            await runs.stop_run(transaction, run_id, "cancelled")
            return await runs.read_run(transaction, run_id)

    async def ended(self, run_id: int, seconds: float = math.inf) -> Run:
        """The run once it has ended, in whichever process, or else as it is after `seconds`."""
        if execution := self._executions.get(run_id):
            return await execution.ended()
        while (run := await runs.read_run(self._database, run_id)).status == "running" and seconds > 0:
            await asyncio.sleep(_POLL_SECONDS)
            seconds -= _POLL_SECONDS
        return run

    async def _plan(
        self, request: RunRequest, options: RunOptions, answered_by: Sequence[RunTarget] | None = None
    ) -> Job:
        catalog = self._catalog()
        job = await plan_job(catalog, request, answered_by)
        for alias in (*job.judges, *(target.model for target in job.targets if not answered_by)):
            catalog.config.require_secrets(alias)
        options.check(job, request)
        return job

    async def _create(
        self,
        transaction: Transaction,
        job: Job,
        recipe: Recipe,
        *,
        rescored_from: int | None = None,
        is_trial: bool = False,
    ) -> int:
        return await runs.create_run(
            transaction,
            recipe,
            eval_name=job.name,
            revision=job.revision,
            cases=job.count,
            process=self._process,
            rescored_from=rescored_from,
            is_trial=is_trial,
        )

    def _execute(
        self,
        job: Job,
        run_id: int,
        options: RunOptions,
        *,
        experiment: str | None = None,
        earlier: int | None = None,
    ) -> Execution:
        concurrency = options.concurrency or job.spec.concurrency or self._default_concurrency
        execution = self._executions[run_id] = Execution(
            Runner(job, self._ask, concurrency=concurrency, may_ask=earlier in (None, run_id)),
            run_id,
            database=self._database,
            process=self._process,
            tasks=self._tasks,
            promote=partial(self._promote, experiment) if experiment and options.may_promote else None,
            earlier=earlier,
        )
        execution.task.add_done_callback(lambda _: self._executions.pop(run_id, None))
        return execution


def _recipe(job: Job, request: RunRequest, options: RunOptions) -> Recipe:
    """The recipe of a new run."""
    if job.lacks_judge and (request.scorer or request.cases):
        raise InputError("the scorer needs a judge: name a model with --judge, or set `judge` in the config")
    return Recipe(
        request=request if request.dataset else replace(request, eval=job.name),
        targets=job.targets,
        sequence=job.sequence,
        columns=job.cases.columns,
        score_names=job.score_names,
        input_columns=list(dict.fromkeys([*job.cases.input_columns, *job.prompt_columns])),
        may_promote=options.may_promote,
    )
