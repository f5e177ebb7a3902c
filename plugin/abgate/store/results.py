"""The results of eval runs: one row for each case and target."""

import json
from collections import Counter
from collections.abc import AsyncIterator, Sequence
from itertools import groupby
from operator import itemgetter
from time import time

import msgspec
from msgspec.structs import astuple

from abgate.decide.verdict import Outcomes
from abgate.evals.results import Result
from abgate.store.database import Reader, Row, Transaction, storable
from abgate.store.pages import Page, Paging
from abgate.store.runs import VariantCounts

_FIELDS = Result.__struct_fields__
_JSON_FIELDS = 3  # the last ones
_SELECT = f"SELECT {', '.join(_FIELDS)} FROM ai_eval_results WHERE run_id = $1"
_COLUMNS = ("run_id", "eval_name", "created_at", "target", *_FIELDS)
_REPLACE = f"""ON CONFLICT (run_id, case_index, target)
    DO UPDATE SET {", ".join(f"{column} = excluded.{column}" for column in _COLUMNS)}
    WHERE ai_eval_results.passed IS NULL"""
CASES_AT_ONCE = 200  # so that reading a long run never holds up the event loop


async def write_results(
    transaction: Transaction, run_id: int, eval_name: str, results: Sequence[tuple[int, Result]]
) -> None:
    """Each result comes with its target's place. It takes the place of an earlier one that erred."""
    rows, now = [], time()
    for target, result in results:
        values = astuple(result)
        as_text = map(_json, values[-_JSON_FIELDS:])
        rows.append((run_id, eval_name, now, target, *values[:-_JSON_FIELDS], *as_text))
    await transaction.insert("ai_eval_results", _COLUMNS, rows, _REPLACE)


async def read_results(reader: Reader, run_id: int, paging: Paging) -> Page[Result]:
    """`limit` counts cases, each with a result for each variant. The cursor is a case's index."""
    first = paging.cursor or 0
    span = "AND case_index >= $2 AND case_index < $3 ORDER BY case_index, target"
    start = min(first, 2**31 - 2000)
    rows = await reader.fetch(f"{_SELECT} {span}", run_id, start, start + paging.limit)
    after = "SELECT min(case_index) FROM ai_eval_results WHERE run_id = $1 AND case_index >= $2"
    return Page([_result(row) for row in rows], await reader.fetch_value(after, run_id, start + paging.limit))


async def result_pages(reader: Reader, run_id: int) -> AsyncIterator[list[Result]]:
    cursor: int | None = 0
    while cursor is not None:
        page = await read_results(reader, run_id, Paging(CASES_AT_ONCE, cursor))
        cursor = page.next_cursor
        yield page.items


async def results_of_cases(reader: Reader, run_id: int, case_ids: Sequence[str]) -> list[Result]:
    return [
        _result(row)
        for row in await reader.fetch_among(f"{_SELECT} AND case_id IN ({{among}})", case_ids, run_id)
    ]


async def share_an_input(reader: Reader, run_ids: Sequence[int]) -> bool:
    shared = """SELECT 1 FROM ai_eval_results WHERE run_id IN ({among}) AND target = 0
                GROUP BY input HAVING min(run_id) < max(run_id) LIMIT 1"""
    return bool(await reader.fetch_among(shared, run_ids))


async def recount(reader: Reader, run_id: int, names: Sequence[str]) -> tuple[list[VariantCounts], Outcomes]:
    counts, latencies = [VariantCounts(name) for name in names], [0.0] * len(names)
    patterns, after = Counter[tuple[bool | None, ...]](), -1
    while rows := await reader.fetch(
        f"""SELECT case_index, target, passed, unsteady, latency_ms FROM ai_eval_results
            WHERE run_id = $1 AND case_index > $2 AND case_index <= {5 * CASES_AT_ONCE} + (
                SELECT min(case_index) FROM ai_eval_results WHERE run_id = $1 AND case_index > $2)
            ORDER BY case_index""",
        run_id,
        after,
    ):
        after = rows[-1][0]
        for _, grouped in groupby(rows, itemgetter(0)):
            of_case = list(grouped)
            pattern: list[bool | None] = [None] * len(names)
            for _, target, passed, unsteady, _ in of_case:
                pattern[target] = None if passed is None else bool(passed)
                counts[target].count(pattern[target], bool(unsteady))
            patterns[tuple(pattern)] += 1
            for _, target, _, _, latency in of_case if None not in pattern else ():
                latencies[target] += latency
    return counts, Outcomes(tuple(names), dict(patterns), tuple(latencies))


def _json(value: object) -> str:
    try:
        return msgspec.json.encode(value).decode()
    except UnicodeEncodeError:  # half an emoji
        return str(storable(json.dumps(msgspec.to_builtins(value), ensure_ascii=False)))


def _result(row: Row) -> Result:
    values = [*row[:-_JSON_FIELDS], *map(msgspec.json.decode, row[-_JSON_FIELDS:])]
    return msgspec.convert(dict(zip(_FIELDS, values, strict=True)), Result, strict=False)
