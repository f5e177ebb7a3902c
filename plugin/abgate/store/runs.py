"""Eval runs: what each was asked to do, and how far it has come."""

from time import time
from typing import Literal

import msgspec
from msgspec import Struct

from abgate.decide.case_counts import CaseCounts, Pattern, Saving
from abgate.decide.promotion import Decision
from abgate.errors import NotFoundError
from abgate.store.database import Reader, Transaction, as_json, storable
from abgate.store.pages import Page, Paging, read_page, select
from abgate.store.processes import ALIVE, keep_alive
from abgate.store.recipes import Recipe
from abgate.store.results import ResultFigures

RunStatus = Literal["running", "finished", "cancelled", "failed", "interrupted"]


class VariantCounts(Struct):
    """`judge_cost` is None where no judge was called, or the cost of a call is unknown."""

    name: str
    passed: int = 0
    failed: int = 0
    errors: int = 0
    unsteady: int = 0
    cut_off: int = 0
    judge_calls: int = 0
    judge_cost: float | None = None

    def count(self, result: ResultFigures) -> None:
        if result.passed is None:
            self.errors += 1
        elif result.passed:
            self.passed += 1
        else:
            self.failed += 1
        self.unsteady += result.unsteady
        self.cut_off += result.cut_off is not None
        if result.judge_calls:
            so_far, more = self.judge_cost if self.judge_calls else 0.0, result.judge_cost
            self.judge_cost = None if so_far is None or more is None else so_far + more
            self.judge_calls += result.judge_calls


class Run(Struct, frozen=True):
    """`done` and `total` count each case once for each variant. `error` says why a run failed."""

    id: int
    eval: str
    experiment: str | None
    revision: str
    status: RunStatus
    done: int
    total: int
    variants: list[VariantCounts]
    promotion: Decision | None
    error: str | None
    rescored_from: int | None
    created_at: float
    finished_at: float | None


class FinishedRun(Struct, frozen=True):
    id: int
    counts: CaseCounts
    may_decide: bool  # whether a promotion may rest on it


class _StoredCaseCounts(Struct, frozen=True, array_like=True):
    variants: tuple[str, ...]
    patterns: list[tuple[Pattern, int]]
    latency_totals: tuple[float, ...]
    savings: dict[str, tuple[Saving, ...]] = {}


class _RunRow(Struct, frozen=True):
    id: int
    eval_name: str
    experiment: str | None
    revision: str
    status: RunStatus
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
        return Run(
            id=self.id,
            eval=self.eval_name,
            experiment=self.experiment,
            revision=self.revision,
            status=self.status,
            done=done,
            total=self.total,
            variants=counts,
            promotion=promotion,
            error=self.error,
            rescored_from=self.rescored_from,
            created_at=self.created_at,
            finished_at=self.finished_at,
        )


# An unfinished run whose process has no heartbeat is reported as interrupted.
_RUNS = f"""(SELECT id, eval_name, experiment, revision, total, counts, promotion, error, rescored_from,
                    created_at, finished_at,
                    CASE WHEN status = 'running' AND process NOT IN ({ALIVE})
                    THEN 'interrupted' ELSE status END AS status
             FROM ai_eval_runs) AS runs"""


async def create_run(
    transaction: Transaction,
    recipe: Recipe,
    *,
    eval_name: str,
    revision: str,
    cases: int,
    process: str,
    rescored_from: int | None,
    is_trial: bool,
) -> int:
    """No promotion ever rests on a trial, or on a run that was rescored."""
    await keep_alive(transaction, process)  # or the run could look interrupted
    run_id: int = await transaction.fetch_value(
        """INSERT INTO ai_eval_runs
           (created_at, eval_name, experiment, revision, status, process, total, counts, recipe,
            rescored_from, is_trial)
           VALUES ($1, $2, $3, $4, 'running', $5, $6, $7, $8, $9, $10) RETURNING id""",
        time(),
        eval_name,
        recipe.request.experiment,
        revision,
        process,
        cases * len(recipe.targets),
        as_json([VariantCounts(target.name) for target in recipe.targets]),
        as_json(recipe),
        rescored_from,
        int(is_trial),
    )
    return run_id


async def find_running(reader: Reader, eval_name: str, recipe: Recipe) -> int | None:
    run_id: int | None = await reader.fetch_value(
        f"""SELECT id FROM ai_eval_runs WHERE status = 'running' AND process IN ({ALIVE})
            AND eval_name = $1 AND recipe = $2 AND rescored_from IS NULL""",
        eval_name,
        as_json(recipe),
    )
    return run_id


async def read_run(reader: Reader, run_id: int) -> Run:
    for stored in await select(reader, _RunRow, f"{_RUNS} WHERE id = $1", run_id):
        return stored.as_run()
    raise NotFoundError(f"there is no run {run_id}")


async def read_runs(reader: Reader, paging: Paging) -> Page[Run]:
    page = await read_page(reader, _RunRow, _RUNS, paging)
    return Page([stored.as_run() for stored in page.items], page.next_cursor)


async def read_recipe(reader: Reader, run_id: int) -> Recipe:
    recipe = await reader.fetch_value("SELECT recipe FROM ai_eval_runs WHERE id = $1", storable(run_id))
    if recipe is None:
        raise NotFoundError(f"there is no run {run_id}")
    return msgspec.json.decode(recipe, type=Recipe)


async def take_over(transaction: Transaction, run_id: int, process: str) -> None:
    await keep_alive(transaction, process)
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
    status: RunStatus,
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


async def save_case_counts(
    transaction: Transaction, run_id: int, counts: CaseCounts, *, keep_place: bool
) -> None:
    """With `keep_place`, a run that was resumed stays where it was in the order of finishing."""
    stored = _StoredCaseCounts(
        counts.variants, list(counts.patterns.items()), counts.latency_totals, dict(counts.savings)
    )
    finished_at = "coalesce(finished_at, $3)" if keep_place else "$3"
    await transaction.execute(
        f"UPDATE ai_eval_runs SET outcomes = $2, finished_at = {finished_at} WHERE id = $1",
        run_id,
        as_json(stored),
        time(),
    )


async def save_promotion(transaction: Transaction, run_id: int, decision: Decision) -> None:
    await transaction.execute(
        "UPDATE ai_eval_runs SET promotion = $2 WHERE id = $1", run_id, as_json(decision)
    )


async def read_case_counts(reader: Reader, run_id: int) -> CaseCounts | None:
    text = await reader.fetch_value("SELECT outcomes FROM ai_eval_runs WHERE id = $1", run_id)
    return _case_counts(text) if text else None


async def evals_run_on(reader: Reader, experiment: str) -> list[str]:
    query = "SELECT DISTINCT eval_name FROM ai_eval_runs WHERE experiment = $1 AND outcomes IS NOT NULL"
    return [row[0] for row in await reader.fetch(query, experiment)]


async def finished_runs(reader: Reader, experiment: str, eval_name: str, revision: str) -> list[FinishedRun]:
    """In the order in which they finished."""
    rows = await reader.fetch(
        """SELECT id, outcomes, rescored_from IS NULL AND is_trial = 0 FROM ai_eval_runs
           WHERE experiment = $1 AND eval_name = $2 AND revision = $3 AND outcomes IS NOT NULL
           ORDER BY finished_at, id""",
        experiment,
        eval_name,
        revision,
    )
    return [FinishedRun(run_id, _case_counts(text), bool(may_decide)) for run_id, text, may_decide in rows]


def _case_counts(text: str) -> CaseCounts:
    stored = msgspec.json.decode(text, type=_StoredCaseCounts)
    return CaseCounts(stored.variants, dict(stored.patterns), stored.latency_totals, stored.savings)
