"""Eval runs: what each was asked to do, and how far it has come."""

from collections.abc import Sequence
from time import time
from typing import Literal

import msgspec
from msgspec import Struct

from abgate.decide.promotion import Decision
from abgate.decide.verdict import Outcomes
from abgate.errors import NotFoundError
from abgate.evals.job import Job, Target
from abgate.store.database import Reader, Transaction, as_json, storable
from abgate.store.pages import Page, Paging, read_page, select
from abgate.store.processes import ALIVE

Status = Literal["running", "finished", "cancelled", "failed", "interrupted"]


class RunRequest(Struct, frozen=True, omit_defaults=True):
    """The fields after `model` come only from the command line, and take the place of the eval's own."""

    eval: str | None = None
    experiment: str | None = None
    model: str | None = None
    name: str | None = None
    prompt_file: str | None = None
    dataset: str | None = None
    input: str | None = None
    expected: str | None = None
    scorer: str | None = None


class Recipe(Struct, frozen=True):
    """All that it takes to resume a run, to score it again, or to write its results as a table."""

    request: RunRequest
    targets: Sequence[Target]
    sequence: str
    columns: Sequence[str]
    score_names: Sequence[str] | None


class VariantCounts(Struct):
    name: str
    passed: int = 0
    failed: int = 0
    errors: int = 0
    unsteady: int = 0

    def count(self, passed: bool | None, unsteady: bool) -> None:
        self.passed += passed is True
        self.failed += passed is False
        self.errors += passed is None
        self.unsteady += unsteady


class Run(Struct, frozen=True):
    """`done` and `total` count each case once for each variant. `error` says why a run failed."""

    id: int
    eval: str
    experiment: str | None
    revision: str
    status: Status
    done: int
    total: int
    variants: list[VariantCounts]
    promotion: Decision | None
    error: str | None
    rescored_from: int | None
    created_at: float
    finished_at: float | None


class Finished(Struct, frozen=True):
    id: int
    outcomes: Outcomes
    is_rescored: bool


class _Stored(Struct, frozen=True):
    id: int
    eval_name: str
    experiment: str | None
    revision: str
    status: Status
    total: int
    counts: str
    promotion: str | None
    error: str | None
    rescored_from: int | None
    created_at: float
    finished_at: float | None

    def as_run(self) -> Run:
        counts = msgspec.json.decode(self.counts, type=list[VariantCounts])
        done = sum(each.passed + each.failed + each.errors for each in counts)
        promotion = msgspec.json.decode(self.promotion, type=Decision) if self.promotion else None
        progress = self.status, done, self.total, counts, promotion, self.error
        times = self.created_at, self.finished_at
        return Run(
            self.id, self.eval_name, self.experiment, self.revision, *progress, self.rescored_from, *times
        )


# A run whose process has died cannot say so itself.
_RUNS = f"""(SELECT id, eval_name, experiment, revision, total, counts, promotion, error, rescored_from,
                    created_at, finished_at,
                    CASE WHEN status = 'running' AND process NOT IN ({ALIVE})
                    THEN 'interrupted' ELSE status END AS status
             FROM ai_eval_runs) AS runs"""


async def create_run(
    transaction: Transaction, job: Job, request: RunRequest, process: str, rescored_from: int | None
) -> int:
    recipe = Recipe(request, job.targets, job.sequence, job.cases.columns, job.score_names)
    run_id: int = await transaction.fetch_value(
        """INSERT INTO ai_eval_runs
           (created_at, eval_name, experiment, revision, status, process, total, counts, recipe,
            rescored_from)
           VALUES ($1, $2, $3, $4, 'running', $5, $6, $7, $8, $9) RETURNING id""",
        time(),
        job.name,
        request.experiment,
        job.revision,
        process,
        job.count * len(job.targets),
        as_json([VariantCounts(target.name) for target in job.targets]),
        as_json(recipe),
        rescored_from,
    )
    return run_id


async def read_run(reader: Reader, run_id: int) -> Run:
    for stored in await select(reader, _Stored, f"{_RUNS} WHERE id = $1", run_id):
        return stored.as_run()
    raise NotFoundError(f"there is no run {run_id}")


async def read_runs(reader: Reader, paging: Paging) -> Page[Run]:
    page = await read_page(reader, _Stored, _RUNS, paging)
    return Page([stored.as_run() for stored in page.items], page.next_cursor)


async def read_recipe(reader: Reader, run_id: int) -> Recipe:
    recipe = await reader.fetch_value("SELECT recipe FROM ai_eval_runs WHERE id = $1", storable(run_id))
    if recipe is None:
        raise NotFoundError(f"there is no run {run_id}")
    return msgspec.json.decode(recipe, type=Recipe)


async def take_over(transaction: Transaction, run_id: int, process: str) -> None:
    update = "UPDATE ai_eval_runs SET status = 'running', process = $2, error = NULL WHERE id = $1"
    await transaction.execute(update, run_id, process)


async def save_progress(
    transaction: Transaction, run_id: int, process: str, counts: list[VariantCounts]
) -> bool:
    """False once the run has been cancelled, or taken over by another process."""
    update = "UPDATE ai_eval_runs SET counts = $3 WHERE id = $1 AND process = $2 RETURNING status"
    return bool(await transaction.fetch_value(update, run_id, process, as_json(counts)) == "running")


async def stop_run(
    transaction: Transaction,
    run_id: int,
    status: Status,
    error: str | None = None,
    process: str | None = None,
) -> None:
    """End a run that is still running: by any process, or only if by `process`."""
    await transaction.execute(
        """UPDATE ai_eval_runs SET status = $2, error = $3
           WHERE id = $1 AND status = 'running' AND process = coalesce($4, process)""",
        run_id,
        status,
        error,
        process,
    )


async def save_outcomes(
    transaction: Transaction, run_id: int, outcomes: Outcomes, *, keep_place: bool
) -> None:
    """With `keep_place`, a run that was resumed stays where it was in the order of finishing."""
    finished_at = "coalesce(finished_at, $3)" if keep_place else "$3"
    await transaction.execute(
        f"UPDATE ai_eval_runs SET outcomes = $2, finished_at = {finished_at} WHERE id = $1",
        run_id,
        as_json((outcomes.variants, list(outcomes.patterns.items()), outcomes.latency_totals)),
        time(),
    )


async def save_promotion(transaction: Transaction, run_id: int, decision: Decision) -> None:
    await transaction.execute(
        "UPDATE ai_eval_runs SET promotion = $2 WHERE id = $1", run_id, as_json(decision)
    )


async def read_outcomes(reader: Reader, run_id: int) -> Outcomes | None:
    text = await reader.fetch_value("SELECT outcomes FROM ai_eval_runs WHERE id = $1", run_id)
    return _outcomes(text) if text else None


async def evals_run_on(reader: Reader, experiment: str) -> list[str]:
    query = "SELECT DISTINCT eval_name FROM ai_eval_runs WHERE experiment = $1 AND outcomes IS NOT NULL"
    return [row[0] for row in await reader.fetch(query, experiment)]


async def finished_runs(reader: Reader, experiment: str, eval_name: str, revision: str) -> list[Finished]:
    """In the order in which they finished."""
    rows = await reader.fetch(
        """SELECT id, outcomes, rescored_from FROM ai_eval_runs
           WHERE experiment = $1 AND eval_name = $2 AND revision = $3 AND outcomes IS NOT NULL
           ORDER BY finished_at, id""",
        experiment,
        eval_name,
        revision,
    )
    return [Finished(run_id, _outcomes(text), earlier is not None) for run_id, text, earlier in rows]


def _outcomes(text: str) -> Outcomes:
    variants, patterns, latency_totals = msgspec.json.decode(text)
    return Outcomes(
        tuple(variants), {tuple(pattern): cases for pattern, cases in patterns}, tuple(latency_totals)
    )
