"""Which eval runs have cases in common."""

from collections.abc import Sequence

from abgate.store.database import Reader

_CASES_TRIED = 100  # of each run, so that long runs cost no more than short ones


async def runs_sharing_a_case(reader: Reader, run_ids: Sequence[int]) -> set[frozenset[int]]:
    """Each pair in which one run has one of the other's first cases, with the same id and input."""
    pairs = set()
    for run_id in run_ids:
        rows = await reader.fetch_among(
            f"""SELECT id FROM ai_eval_runs other WHERE id IN ({{among}}) AND id <> $1 AND EXISTS (
                    SELECT 1 FROM ai_eval_results ours
                    WHERE ours.run_id = $1 AND ours.case_index < {_CASES_TRIED} AND ours.target = 0 AND (
                        SELECT 1 FROM ai_eval_results theirs
                        WHERE theirs.run_id = other.id AND theirs.case_id = ours.case_id
                        AND (theirs.input = ours.input OR theirs.cells = ours.cells) LIMIT 1) IS NOT NULL)""",
            run_ids,
            run_id,
        )
        pairs |= {frozenset((run_id, row[0])) for row in rows}
    return pairs
