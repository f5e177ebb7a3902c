"""A stored run as the typed results that comparisons and results files are made from."""

from collections.abc import Mapping, Sequence

from abgate.compare.results import CaseResult, Grade, RecordedResults, ScoreResult
from abgate.datasets.cells import as_cell
from abgate.evals.cases import DEFAULT_SCORE
from abgate.pacing import off_loop
from abgate.store.database import Reader
from abgate.store.results import StoredResult, result_pages
from abgate.store.runs import read_recipe


async def recorded_results(reader: Reader, run_id: int, names: Mapping[int, str]) -> list[RecordedResults]:
    """The results of the targets at these places, each under the name that is given for it."""
    recipe = await read_recipe(reader, run_id)
    by_target = {
        place: RecordedResults(
            name,
            score_names=recipe.score_names or [DEFAULT_SCORE],
            columns=recipe.columns,
            input_columns=recipe.input_columns,
        )
        for place, name in names.items()
    }

    def record(page: Sequence[StoredResult]) -> None:
        for place, results in by_target.items():
            results.add(_case(result, recipe.score_names) for result in page if result.target == place)

    async for page in result_pages(reader, run_id):
        await off_loop(record, page)
    return list(by_target.values())


def _case(result: StoredResult, score_names: Sequence[str] | None) -> CaseResult:
    return CaseResult(
        id=result.case_id,
        input=result.input,
        response=result.actual or "",
        scores=_scores(result) if score_names else {DEFAULT_SCORE: _overall(result)},
        cells=result.cells,
        tool_calls=as_cell([call.as_chat() for call in result.tool_calls] or None),
        cut_off=result.cut_off is not None,
        error=result.error or "",
        latency_ms=result.latency_ms,
        input_tokens=result.input_tokens,
        output_tokens=result.output_tokens,
        cost=result.cost,
    )


def _scores(result: StoredResult) -> dict[str, ScoreResult]:
    return {
        name: ScoreResult(
            Grade(score.passed, score.value),
            reason=_reason(result, score.reason),
            expected=score.expected or "",
            predicted=score.predicted or "",
        )
        for name, score in result.scores.items()
    }


def _overall(result: StoredResult) -> ScoreResult:
    """Where the cases do not all have the same scores, one stands for all of a case's."""
    scores = result.scores
    reasons = "; ".join(
        f"{name}: {each.reason or 'failed'}" for name, each in scores.items() if not each.passed
    )
    value = next(iter(scores.values())).value if len(scores) == 1 and result.passed is not None else None
    return ScoreResult(Grade(result.passed, value), _reason(result, reasons), result.expected or "")


def _reason(result: StoredResult, reason: str) -> str:
    return f"Unsteady across repeats. {reason}".strip() if result.unsteady else reason
