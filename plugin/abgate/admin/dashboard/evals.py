"""Eval runs: starting and watching them, and comparing and downloading their results."""

from typing import Annotated

from msgspec import Meta, Struct

from abgate.admin.dashboard.comparable import VariantRun, comparable_groups, variants_of
from abgate.admin.dashboard.responses import Download, Redirect, View
from abgate.admin.evals import OneRun
from abgate.admin.operation import Name, Operations
from abgate.admin.roles import Person
from abgate.catalog.resolved import Catalog
from abgate.compare.alignment import align
from abgate.compare.results import RecordedResults
from abgate.compare.results_file import results_text
from abgate.compare.summary import summarize
from abgate.errors import ConflictError, InputError, NotFoundError
from abgate.evals.recorded import recorded_results
from abgate.evals.runs import Runs
from abgate.pacing import off_loop, off_loop_batches
from abgate.reports.report import report_context
from abgate.store.database import Database, Reader
from abgate.store.pages import Paging
from abgate.store.recipes import RunRequest
from abgate.store.runs import read_run, read_runs

pages = Operations()

ResultsKey = Annotated[
    str, Meta(pattern=r"^[0-9]{1,15}-[0-9]{1,4}$")
]  # a run's id, and a variant's place in it
_RUNS_A_PAGE = 20


class RunListQuery(Paging, frozen=True):
    """`experiment` and `baseline` are chosen in the forms already. The baseline may be on another page."""

    experiment: Name | None = None
    baseline: ResultsKey | None = None


class RunForm(Struct, frozen=True):
    """With no target, the eval runs on its own model."""

    eval: Name
    target: Annotated[str, Meta(pattern="^(experiment|model):.", max_length=300)] = ""


class CompareQuery(Struct, frozen=True):
    """Every variant of one `run`, or else a `baseline` and any number of others."""

    run: Annotated[int, Meta(ge=0, le=2**53)] | None = None
    baseline: ResultsKey | None = None
    other: Annotated[list[ResultsKey], Meta(max_length=16)] = []


class DownloadQuery(Struct, frozen=True):
    of: ResultsKey


@pages.add("GET", "evals")
async def list_runs(catalog: Catalog, database: Database, given: RunListQuery) -> View:
    page = await read_runs(database, Paging(_RUNS_A_PAGE, given.cursor))
    variants = {run.id: await variants_of(database, run) for run in page.items}
    baseline = await _find(database, given.baseline) if given.baseline else None
    first = [await variants_of(database, baseline.run)] if baseline else []
    groups = await comparable_groups(database, [*first, *variants.values()])
    context = {
        "runs": page,
        "variants": variants,
        "groups": [group for group in groups if baseline is None or baseline in group],
        "baseline": baseline,
        "evals": catalog.evals,
        "tests": {name: test.spec for name, test in catalog.tests.items()},
        "aliases": [name for name in catalog.config.settings.ai.models if name not in catalog.test_of],
        "is_automatic": catalog.config.experiments.auto_promotion is not None,
        "given": given,
    }
    return View("evals.html", context)


@pages.add("POST", "evals", needs="run_evals")
async def start_run(runs: Runs, person: Person, given: RunForm) -> Redirect:
    kind, _, name = given.target.partition(":")
    request = RunRequest(
        given.eval, experiment=name if kind == "experiment" else None, model=name if kind == "model" else None
    )
    return Redirect("run", {"id": await runs.start_once(request, may_promote=person.may("move_traffic"))})


@pages.add("GET", "run")
async def show_run(catalog: Catalog, database: Database, given: OneRun) -> View:
    run = await read_run(database, given.id)
    return View(
        "run.html", {"run": run, "variants": await variants_of(database, run), "tests": catalog.tests}
    )


@pages.add("POST", "cancel", needs="run_evals")
async def cancel_run(runs: Runs, given: OneRun) -> Redirect:
    await runs.cancel(given.id)
    return Redirect("run", {"id": given.id})


@pages.add("GET", "compare")
async def compare(database: Database, given: CompareQuery) -> View:
    if given.run is not None:
        chosen = await variants_of(database, await read_run(database, given.run))
    elif given.baseline:
        chosen = [await _find(database, key) for key in dict.fromkeys([given.baseline, *given.other])]
    else:
        raise InputError("say what to compare: a run, or a baseline")
    runs = {each.run.id: each.run for each in chosen}
    results: dict[str, RecordedResults] = {}
    for run in runs.values():
        if run.status == "running":
            raise ConflictError(f"run {run.id} is still running; its cases can be read when it has ended")
        of_run = [each for each in chosen if each.run.id == run.id]
        names = {each.place: f"{each.name} (run {run.id})" if len(runs) > 1 else each.name for each in of_run}
        recorded = await recorded_results(database, run.id, names)
        results |= dict(zip([each.key for each in of_run], recorded, strict=True))

    def context() -> dict[str, object]:
        comparison = align([results[each.key] for each in chosen], common_only=True)
        return {**report_context(comparison, summarize(comparison)), "chosen": chosen}

    return View("compare.html", await off_loop(context), is_long=True)


@pages.add("GET", "results.csv")
async def download(database: Database, given: DownloadQuery) -> Download:
    variant = await _find(database, given.of)
    name = f"{variant.run.eval}-{variant.name}"
    (results,) = await recorded_results(database, variant.run.id, {variant.place: name})
    text = ("".join(pieces) async for pieces in off_loop_batches(results_text(results), 1))
    plain = "".join(each if each.isascii() and each.isalnum() else "-" for each in name[:100])
    return Download(f"run-{variant.run.id}-{plain}.csv", text)


async def _find(reader: Reader, key: str) -> VariantRun:
    run_id, place = map(int, key.split("-"))
    variants = await variants_of(reader, await read_run(reader, run_id))
    if place >= len(variants):
        raise NotFoundError(f"run {run_id} has no such variant")
    return variants[place]
