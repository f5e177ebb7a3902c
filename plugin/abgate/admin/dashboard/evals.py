"""Eval runs: starting and watching them, and comparing and downloading their results."""

from typing import Annotated

from msgspec import Meta, Struct

from abgate.admin.dashboard.answers import Download, Redirect, View
from abgate.admin.evals import OneRun
from abgate.admin.operation import Name, Operations
from abgate.admin.roles import Person
from abgate.compare.alignment import align
from abgate.compare.results_file import results_text
from abgate.compare.summary import summarize
from abgate.errors import ConflictError, NotFoundError
from abgate.evals.recorded import recorded_results
from abgate.pacing import off_loop, off_loop_batches
from abgate.reports.report import report_context
from abgate.rollout.runtime import Runtime
from abgate.store.pages import Paging
from abgate.store.recipes import RunRequest
from abgate.store.runs import Run, read_run, read_runs

pages = Operations()

Results = Annotated[str, Meta(pattern=r"^[0-9]{1,15}-[0-9]{1,4}$")]  # a run's id, and a variant's place in it
_RUNS_A_PAGE = 20


class Listing(Paging, frozen=True):
    """`experiment` and `baseline` are chosen in the forms already. The baseline may be on another page."""

    experiment: Name | None = None
    baseline: Results | None = None


class NewRun(Struct, frozen=True):
    """With no target, the eval runs on its own model."""

    eval: Name
    target: Annotated[str, Meta(pattern="^(experiment|model):.", max_length=300)] = ""


class Compared(Struct, frozen=True):
    baseline: Results
    other: Results | None = None


class Saved(Struct, frozen=True):
    of: Results


@pages.add("GET", "evals")
async def list_runs(runtime: Runtime, given: Listing) -> View:
    page = await read_runs(runtime.database, Paging(_RUNS_A_PAGE, given.cursor))
    finished = {run.id: run for run in page.items if run.status == "finished"}
    if given.baseline:
        run, _ = await _find(runtime, given.baseline)
        finished[run.id] = run
    catalog, experiments = runtime.catalog, runtime.config.experiments
    context = {
        "runs": page,
        "choices": {
            f"{run.id}-{place}": f"Run {run.id} · {run.eval} · {variant.name}"
            for run in finished.values()
            for place, variant in enumerate(run.variants)
        },
        "evals": experiments.evals,
        "tests": experiments.ab_tests,
        "aliases": [name for name in runtime.config.settings.ai.models if name not in catalog.test_of],
        "is_automatic": experiments.auto_promotion is not None,
        "given": given,
    }
    return View("evals.html", context)


@pages.add("POST", "evals", needs="run_evals")
async def start_run(runtime: Runtime, person: Person, given: NewRun) -> Redirect:
    kind, _, name = given.target.partition(":")
    request = RunRequest(given.eval, **({kind: name} if kind else {}))
    started = await runtime.runs.start_once(request, may_promote=person.may("move_traffic"))
    return Redirect("run", {"id": started})


@pages.add("GET", "run")
async def show_run(runtime: Runtime, given: OneRun) -> View:
    return View(
        "run.html", {"run": await read_run(runtime.database, given.id), "tests": runtime.catalog.tests}
    )


@pages.add("POST", "cancel", needs="run_evals")
async def cancel_run(runtime: Runtime, given: OneRun) -> Redirect:
    await runtime.runs.cancel(given.id)
    return Redirect("run", {"id": given.id})


@pages.add("GET", "compare")
async def compare(runtime: Runtime, given: Compared) -> View:
    chosen = dict.fromkeys(filter(None, (given.baseline, given.other)))
    found = [await _find(runtime, each) for each in chosen]
    run_of, sources = {run.id: run for run, _ in found}, []
    for run, place in found:
        if run.status == "running":
            raise ConflictError(f"run {run.id} is still running; its cases can be read when it has ended")
        variant = run.variants[place].name
        label = f"{variant} (run {run.id})"
        sources += await recorded_results(
            runtime.database, run.id, {place: label if len(run_of) > 1 else variant}
        )

    def weigh() -> dict[str, object]:
        comparison = align(sources, common_only=True)
        return report_context(comparison, summarize(comparison))

    return View("compare.html", {**await off_loop(weigh), "compared": run_of.values()}, is_long=True)


@pages.add("GET", "results.csv")
async def download(runtime: Runtime, given: Saved) -> Download:
    run, place = await _find(runtime, given.of)
    name = f"{run.eval}-{run.variants[place].name}"
    (results,) = await recorded_results(runtime.database, run.id, {place: name})
    text = ("".join(pieces) async for pieces in off_loop_batches(results_text(results), 1))
    plain = "".join(each if each.isascii() and each.isalnum() else "-" for each in name[:100])
    return Download(f"run-{run.id}-{plain}.csv", text)


async def _find(runtime: Runtime, results: str) -> tuple[Run, int]:
    run_id, place = map(int, results.split("-"))
    run = await read_run(runtime.database, run_id)
    if place >= len(run.variants):
        raise NotFoundError(f"run {run_id} has no such variant")
    return run, place
