"""The results of eval runs: one row for each case and target."""

import json
from collections.abc import AsyncIterator, Sequence
from itertools import groupby
from operator import attrgetter
from time import time

import msgspec
from msgspec import Struct
from msgspec.structs import astuple

from abgate.pacing import off_loop
from abgate.store.database import Reader, Row, Transaction, storable
from abgate.store.pages import Page, Paging, select
from abgate_hooks import Output, ToolCall, Usage
from abgate_hooks.output import Ending

CASES_AT_ONCE = 200


class Attempt(Struct, frozen=True, array_like=True):
    """One answer of the model under test. Waiting for a retry or a turn is no part of its latency."""

    text: str
    latency_ms: float
    input_tokens: int | None
    output_tokens: int | None
    cost: float | None
    tool_calls: tuple[ToolCall, ...] = ()
    ending: Ending = "stop"

    @property
    def output(self) -> Output:
        usage = Usage(self.input_tokens, self.output_tokens)
        return Output.parse(self.text, self.tool_calls, self.ending, usage)


class StoredScore(Struct, frozen=True):
    """One score of an answer. `passed` is None where the model, the judge or the scorer erred."""

    scorer: str
    expected: str | None
    passed: bool | None
    value: float | None = None
    predicted: str | None = None
    reason: str = ""


class ResultFigures(Struct, frozen=True):
    """What a run's counts are made of. With repeats, the latency is their mean and the costs their sums."""

    case_index: int
    target: int  # the variant's place in the run
    passed: bool | None
    unsteady: bool  # some of its repeats passed and some failed
    cut_off: str | None  # why the answer did not reach its end
    latency_ms: float | None
    cost: float | None
    judge_calls: int
    judge_cost: float | None


class StoredResult(ResultFigures, frozen=True):
    """With repeats, the answer and its `scores` are those of a repeat that agrees with the majority."""

    case_id: str
    variant: str | None
    model: str
    prompt_version: str | None
    input: str
    expected: str | None
    actual: str | None
    scorer: str
    error: str | None
    input_tokens: int | None
    output_tokens: int | None
    tool_calls: tuple[ToolCall, ...]
    scores: dict[str, StoredScore]
    cells: dict[str, str]
    attempts: list[Attempt | None]


_FIELDS = StoredResult.__struct_fields__
_FIRST_JSON = _FIELDS.index("tool_calls")  # it and the fields after it are stored as JSON
_SELECT = f"SELECT {', '.join(_FIELDS)} FROM ai_eval_results WHERE run_id = $1"
_COLUMNS = ("run_id", "eval_name", "created_at", *_FIELDS)
_REPLACE = f"""ON CONFLICT (run_id, case_index, target)
    DO UPDATE SET {", ".join(f"{column} = excluded.{column}" for column in _COLUMNS)}
    WHERE ai_eval_results.passed IS NULL"""


async def write_results(
    transaction: Transaction, run_id: int, eval_name: str, results: Sequence[StoredResult]
) -> None:
    """A result takes the place of an earlier one that erred."""
    if results:
        rows = await off_loop(_as_rows, (run_id, storable(eval_name), time()), results)
        await transaction.insert_storable("ai_eval_results", _COLUMNS, rows, _REPLACE)


async def read_results(reader: Reader, run_id: int, paging: Paging) -> Page[StoredResult]:
    """`limit` counts cases, each with a result for each variant. The cursor is a case's index."""
    span = "AND case_index >= $2 AND case_index < $3 ORDER BY case_index, target"
    start = min(paging.cursor, 2**31 - 2000)
    rows = await reader.fetch(f"{_SELECT} {span}", run_id, start, start + paging.limit)
    after = "SELECT min(case_index) FROM ai_eval_results WHERE run_id = $1 AND case_index >= $2"
    next_cursor = await reader.fetch_value(after, run_id, start + paging.limit)
    return Page(await off_loop(_as_results, rows), next_cursor)


async def result_pages(reader: Reader, run_id: int) -> AsyncIterator[list[StoredResult]]:
    cursor: int | None = 0
    while cursor is not None:
        page = await read_results(reader, run_id, Paging(CASES_AT_ONCE, cursor))
        cursor = page.next_cursor
        yield page.items


async def results_of_cases(reader: Reader, run_id: int, case_ids: Sequence[str]) -> list[StoredResult]:
    rows = await reader.fetch_among(f"{_SELECT} AND case_id IN ({{among}})", case_ids, run_id)
    return await off_loop(_as_results, rows)


async def figure_pages(reader: Reader, run_id: int) -> AsyncIterator[list[list[ResultFigures]]]:
    """The figures of a run, some cases at a time: for each case, those of each target."""
    page = f"""ai_eval_results WHERE run_id = $1 AND case_index > $2 AND case_index < {CASES_AT_ONCE} + (
                   SELECT min(case_index) FROM ai_eval_results WHERE run_id = $1 AND case_index > $2)
               ORDER BY case_index, target"""
    after = -1
    while figures := await select(reader, ResultFigures, page, run_id, after):
        after = figures[-1].case_index
        yield [list(of_case) for _, of_case in groupby(figures, attrgetter("case_index"))]


async def share_an_input(reader: Reader, run_ids: Sequence[int]) -> bool:
    shared = """SELECT 1 FROM ai_eval_results WHERE run_id IN ({among}) AND target = 0
                GROUP BY input HAVING min(run_id) < max(run_id) LIMIT 1"""
    return bool(await reader.fetch_among(shared, run_ids))


def _as_rows(run_columns: Row, results: Sequence[StoredResult]) -> list[Row]:
    return [
        (*run_columns, *map(storable, values[:_FIRST_JSON]), *map(_json, values[_FIRST_JSON:]))
        for values in map(astuple, results)
    ]


def _json(value: object) -> str:
    try:
        return msgspec.json.encode(value).decode()
    except UnicodeEncodeError:  # half an emoji
        return str(storable(json.dumps(msgspec.to_builtins(value), ensure_ascii=False)))


def _as_results(rows: Sequence[Row]) -> list[StoredResult]:
    decoded = ([*row[:_FIRST_JSON], *map(msgspec.json.decode, row[_FIRST_JSON:])] for row in rows)
    records = [dict(zip(_FIELDS, values, strict=True)) for values in decoded]
    return msgspec.convert(records, list[StoredResult], strict=False)
