"""Starting, resuming, scoring again and cancelling runs, for the admin API and the command line alike."""

import asyncio
from collections.abc import AsyncIterator

from msgspec.structs import replace

from abgate.errors import ConflictError, InputError
from abgate.evals.execution import Execution
from abgate.evals.job import Job
from abgate.evals.planning import plan_job
from abgate.evals.result_sheet import ResultSheet
from abgate.rollout.runtime import Runtime
from abgate.store import runs
from abgate.store.processes import SILENCE, beat
from abgate.store.results import result_pages
from abgate.store.runs import Run, RunRequest


async def start_run(runtime: Runtime, request: RunRequest, *, may_promote: bool) -> Execution:
    job = await plan_job(runtime.catalog, request)
    run_id = await _create(runtime, job, request, None)
    return Execution(runtime, job, run_id, request.experiment if may_promote else None)


async def resume_run(runtime: Runtime, run_id: int, *, may_promote: bool) -> Execution:
    """Only what is missing or erred is done."""
    recipe, run = await runs.read_recipe(runtime.database, run_id), await _once_silent(runtime, run_id)
    if run.rescored_from:
        raise InputError(f"run {run_id} only scored run {run.rescored_from} again; rescore that once more")
    job = await plan_job(runtime.catalog, recipe.request)
    if job.sequence != recipe.sequence:
        raise ConflictError(
            f"the eval, its prompt or its model has changed since run {run_id}; start a new run"
        )
    async with runtime.database.write() as transaction:
        if (await runs.read_run(transaction, run_id)).status == "running":
            raise ConflictError(f"run {run_id} is still running")
        await beat(transaction, runtime.writer.process, runtime.writer.generation)
        await runs.take_over(transaction, run_id, runtime.writer.process)
    return Execution(runtime, job, run_id, run.experiment if may_promote else None, earlier=run_id)


async def rescore_run(runtime: Runtime, run_id: int, changes: RunRequest) -> Execution:
    """A new run on the stored answers. It never promotes, or one could tune the scorers until it did."""
    recipe = await runs.read_recipe(runtime.database, run_id)
    given = {name: value for name in changes.__struct_fields__ if (value := getattr(changes, name))}
    request = replace(recipe.request, **given)
    job = await plan_job(runtime.catalog, request, recipe.targets)
    return Execution(runtime, job, await _create(runtime, job, request, run_id), None, earlier=run_id)


async def cancel_run(runtime: Runtime, run_id: int) -> Run:
    """Whichever process is carrying it out learns of this within a moment."""
    async with runtime.database.write() as transaction:
        await runs.stop_run(transaction, run_id, "cancelled")
        return await runs.read_run(transaction, run_id)


async def run_table(
    runtime: Runtime, run_id: int, target: int, name: str
) -> tuple[list[str], AsyncIterator[list[list[str]]]]:
    """The columns of one target's results, and its rows in batches. `name` is their `experiment_name`."""
    recipe = await runs.read_recipe(runtime.database, run_id)
    sheet, variant = ResultSheet(name, recipe.columns, recipe.score_names), recipe.targets[target].variant
    pages = result_pages(runtime.database, run_id)
    return sheet.columns, (
        [sheet.row(each) for each in page if each.variant == variant] async for page in pages
    )


async def _create(runtime: Runtime, job: Job, request: RunRequest, rescored_from: int | None) -> int:
    named = request if request.dataset else replace(request, eval=job.name)
    async with runtime.database.write() as transaction:
        await beat(transaction, runtime.writer.process, runtime.writer.generation)  # or it looks interrupted
        return await runs.create_run(transaction, job, named, runtime.writer.process, rescored_from)


async def _once_silent(runtime: Runtime, run_id: int) -> Run:
    """A process that has just crashed counts as alive until its heartbeat is overdue."""
    for _ in range(5 * (SILENCE + 1)):
        if (run := await runs.read_run(runtime.database, run_id)).status != "running":
            break
        await asyncio.sleep(0.2)
    return run
