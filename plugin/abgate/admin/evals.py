"""Routes for eval runs and their verdict."""

from typing import Annotated

from msgspec import Meta, Struct
from msgspec.structs import asdict

from abgate.admin.ab_tests import Experiment
from abgate.admin.operation import Accepted, Name, Operations
from abgate.admin.roles import Person
from abgate.decide.verdict import Verdict
from abgate.evals import runs
from abgate.evals.results import Result
from abgate.rollout import promotion
from abgate.rollout.runtime import Runtime
from abgate.store.pages import Paging
from abgate.store.results import read_results
from abgate.store.runs import Run, RunRequest, read_run, read_runs

operations = Operations()

RunId = Annotated[int, Meta(ge=1, le=2**53)]


class NewRun(Struct, frozen=True, forbid_unknown_fields=True):
    """With neither `experiment` nor `model`, the eval runs on its own model."""

    eval: Name
    experiment: Name | None = None
    model: Name | None = None
    wait: bool = False


class OneRun(Struct, frozen=True):
    id: RunId


class RunPaging(Paging, frozen=True, kw_only=True):
    id: RunId


class Runs(Struct, frozen=True):
    runs: list[Run]
    next_cursor: int | None


class RunWithResults(Run, frozen=True):
    """`limit` counts cases, each of which has a result for each variant."""

    results: list[Result]
    next_cursor: int | None


@operations.add("POST", "/evals/runs", needs="run_evals")
async def start_run(runtime: Runtime, person: Person, given: NewRun) -> Run | Accepted:
    """Run an eval on a test's variants or on one alias. With `wait`, answer when it has ended."""
    request = RunRequest(given.eval, given.experiment, given.model)
    execution = await runs.start_run(runtime, request, may_promote=person.may("move_traffic"))
    if given.wait:
        return await execution.ended()
    return Accepted(await read_run(runtime.database, execution.run_id))


@operations.add("GET", "/evals/runs")
async def list_runs(runtime: Runtime, given: Paging) -> Runs:
    """The runs, newest first."""
    page = await read_runs(runtime.database, given)
    return Runs(page.items, page.next_cursor)


@operations.add("GET", "/evals/runs/{id}")
async def show_run(runtime: Runtime, given: RunPaging) -> RunWithResults:
    """A run's progress, and a page of its results."""
    run, page = (
        await read_run(runtime.database, given.id),
        await read_results(runtime.database, given.id, given),
    )
    return RunWithResults(**asdict(run), results=page.items, next_cursor=page.next_cursor)


@operations.add("DELETE", "/evals/runs/{id}", needs="run_evals")
async def cancel_run(runtime: Runtime, given: OneRun) -> Run:
    """Cancel a run. The results that it has so far are kept."""
    return await runs.cancel_run(runtime, given.id)


@operations.add("POST", "/verdict", needs="read")
async def give_verdict(runtime: Runtime, given: Experiment) -> Verdict:
    """Which variant did best in the latest run of each eval, and whether that could be chance."""
    return await promotion.offline_verdict(runtime, given.experiment)
