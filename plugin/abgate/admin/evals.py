"""Routes for eval runs and their verdict."""

from typing import Annotated

from msgspec import Meta, Struct
from msgspec.structs import asdict

from abgate.admin.ab_tests import Experiment
from abgate.admin.operation import Accepted, Name, Operations
from abgate.admin.roles import Person
from abgate.admin.writes import Write, WriteAtRevision
from abgate.catalog.resolved import Catalog
from abgate.config.settings import Reference
from abgate.decide.eval_verdict import Verdict
from abgate.evals.runs import Runs
from abgate.results.offline_evidence import OfflineEvidence
from abgate.rollout import actions
from abgate.rollout.core import Rollout
from abgate.store.database import Database
from abgate.store.pages import Paging
from abgate.store.recipes import RunRequest
from abgate.store.results import StoredResult, read_results
from abgate.store.runs import Run, read_run, read_runs

operations = Operations()

RunId = Annotated[int, Meta(ge=1, le=2**53)]


class NewRun(WriteAtRevision, frozen=True, forbid_unknown_fields=True):
    """With neither `experiment` nor `model`, the eval runs on its own model. `prompt` replaces its own."""

    eval: Name
    experiment: Name | None = None
    model: Name | None = None
    prompt: Reference | None = None
    wait: bool = False


class OneRun(Struct, frozen=True):
    id: RunId


class Cancellation(Write, frozen=True):
    id: RunId


class RunPaging(Paging, frozen=True, kw_only=True):
    id: RunId


class RunList(Struct, frozen=True):
    runs: list[Run]
    next_cursor: int | None


class RunWithResults(Run, frozen=True):
    """`limit` counts cases, each of which has a result for each variant."""

    results: list[StoredResult]
    next_cursor: int | None


@operations.add("POST", "/evals/runs", needs="run_evals")
async def start_run(
    runs: Runs, rollout: Rollout, database: Database, person: Person, given: NewRun
) -> Run | Accepted:
    """Run an eval on a test's variants or on one alias. With `wait`, answer when it has ended.

    If the same run is under way already, the answer is that run.
    """
    intent = given.intent(person)
    if given.experiment and given.revision:
        await actions.check_revision(rollout, given.experiment, intent)
    request = RunRequest(eval=given.eval, experiment=given.experiment, model=given.model, prompt=given.prompt)
    run = await read_run(database, await runs.start_once(request, may_promote=person.may("move_traffic")))
    await actions.record_run_reason(rollout, "run_started", run, intent)
    return await runs.ended(run.id) if given.wait else Accepted(run)


@operations.add("GET", "/evals/runs")
async def list_runs(database: Database, given: Paging) -> RunList:
    """The runs, newest first."""
    page = await read_runs(database, given)
    return RunList(page.items, page.next_cursor)


@operations.add("GET", "/evals/runs/{id}")
async def show_run(database: Database, given: RunPaging) -> RunWithResults:
    """A run's progress, and a page of its results."""
    run, page = (
        await read_run(database, given.id),
        await read_results(database, given.id, given),
    )
    return RunWithResults(**asdict(run), results=page.items, next_cursor=page.next_cursor)


@operations.add("DELETE", "/evals/runs/{id}", needs="run_evals")
async def cancel_run(runs: Runs, rollout: Rollout, person: Person, given: Cancellation) -> Run:
    """Cancel a run. The results that it has so far are kept."""
    run = await runs.cancel(given.id)
    if run.status == "cancelled":
        await actions.record_run_reason(rollout, "run_cancelled", run, given.intent(person))
    return run


@operations.add("POST", "/verdict", needs="read")
async def give_verdict(
    offline: OfflineEvidence, database: Database, catalog: Catalog, given: Experiment
) -> Verdict:
    """Which variant did best in the latest run of each eval, and whether that could be chance."""
    return await offline.verdict(database, catalog, given.experiment)
