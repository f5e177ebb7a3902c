"""A sparse index of the requests: for each term, such as `variant:control`, the blocks of ids that hold it.

An ordinary index for each filter would write a page at every commit. This one writes only when a term is
new to its block, and a page of results still reads no more than a block for each request that it shows.
"""

import json
from collections.abc import Iterable, Sequence

from abgate.store.database import Reader, Transaction

BLOCK = 64  # ids; the stored rows depend on it
EVERY, CAPTURED = "request", "captured"
_NOT_BY_UNIT = "not_by_unit"  # requests that the index of units leaves out
_COMMON = 8192  # outcomes or requests; with so many, reading the newest blocks soon fills a page


def is_latest_use(table: str, alias: str, *, of: str) -> str:
    """SQL to join by request id. A caller may have used one any number of times, so it takes the last few."""
    # With `=` in place of BETWEEN, PostgreSQL may walk the whole table backwards by its ids.
    return f"""{alias}.request_id = {of}.request_id AND {alias}.id >= coalesce(
        (SELECT id FROM {table} WHERE request_id BETWEEN {of}.request_id AND {of}.request_id
         ORDER BY request_id DESC, id DESC LIMIT 1 OFFSET 50), 0)"""


def join_latest(table: str, alias: str, *, to: str) -> str:
    return f"JOIN {table} {alias} ON {is_latest_use(table, alias, of=to)}"


_ITS_REQUEST = join_latest("ai_experiment_assignments", "a", to="r")


def terms(**values: object) -> list[str]:
    return [f"{name}:{value}" for name, value in values.items() if value is not None]


def score_terms(score: str | None, passed: int | None) -> list[str]:
    """The most selective first."""
    both = None if score is None or passed is None else f"{int(passed)}:{score}"
    return terms(result=both, score=score, passed=None if passed is None else int(passed))


async def index_assignments(transaction: Transaction, count: int) -> None:
    """Index the `count` rows that were just inserted. So do the next two."""
    rows = await transaction.fetch(
        f"""SELECT DISTINCT id / {BLOCK}, experiment, variant, revision, outcome, segments, by_unit
            FROM ({_newest("ai_experiment_assignments")}) AS a""",
        count,
    )
    entries = []
    for block, experiment, variant, revision, outcome, segments, by_unit in rows:
        found = [EVERY, *terms(experiment=experiment, variant=variant, revision=revision, outcome=outcome)]
        if not by_unit:
            found.append(_NOT_BY_UNIT)
        for name, value in json.loads(segments).items() if segments else ():
            found += terms(segment=f"{name}:{value}")
        entries += [(term, block) for term in found]
    await _add(transaction, entries)


async def index_scores(transaction: Transaction, count: int) -> None:
    rows = await transaction.fetch(
        f"""SELECT DISTINCT a.id / {BLOCK}, r.score, r.passed
            FROM ({_newest("ai_online_scores")}) AS r {_ITS_REQUEST}""",
        count,
    )
    await _add(transaction, ((term, block) for block, *result in rows for term in score_terms(*result)))


async def index_captures(transaction: Transaction, count: int) -> None:
    rows = await transaction.fetch(
        f"SELECT DISTINCT a.id / {BLOCK} FROM ({_newest('ai_captures', 'request_id')}) AS r {_ITS_REQUEST}",
        count,
    )
    await _add(transaction, ((CAPTURED, block) for (block,) in rows))


async def index_feedback(transaction: Transaction, ids: Sequence[int]) -> None:
    rows = await transaction.fetch_among(
        f"""SELECT DISTINCT a.id / {BLOCK}, r.label FROM ai_feedback r {_ITS_REQUEST}
            WHERE r.id IN ({{among}})""",
        ids,
    )
    await _add(transaction, ((term, block) for block, label in rows for term in terms(label=label)))


async def blocks_with(reader: Reader, wanted: Sequence[str], *, below: int, limit: int) -> list[int]:
    """The newest blocks below `below` that hold every term. It is quickest with the rarest term first."""
    also = "".join(
        f" AND (SELECT 1 FROM ai_request_blocks WHERE term = ${number} AND block = b.block) IS NOT NULL"
        for number in range(3, len(wanted) + 2)
    )
    rows = await reader.fetch(
        f"""SELECT block FROM ai_request_blocks b WHERE block < $1 AND term = $2 {also}
            ORDER BY block DESC LIMIT {limit}""",
        below,
        *wanted,
    )
    return [row[0] for row in rows]


async def blocks_with_outcome(reader: Reader, metric: str, *, below: int) -> tuple[list[int], int]:
    """Find the blocks below `below` in which a unit has a rare outcome, newest first.

    Also returns the block below which this list is incomplete, because the outcome is common or no outcome
    metric was declared at the time.
    """
    units = await reader.fetch(
        f"SELECT unit FROM ai_outcomes WHERE metric = $1 AND value <> 0 LIMIT {_COMMON}", metric
    )
    if len(units) == _COMMON:
        return [], below
    requests = await reader.fetch_among(
        f"""SELECT id / {BLOCK} FROM ai_experiment_assignments
            WHERE by_unit IS NOT NULL AND unit IN ({{among}}) LIMIT {_COMMON}""",
        sorted({unit for (unit,) in units}),
    )
    if len(requests) >= _COMMON:
        return [], below
    left_out = await blocks_with(reader, [_NOT_BY_UNIT], below=below, limit=1)
    end = left_out[0] + 1 if left_out else 0
    return sorted({block for (block,) in requests if end <= block < below}, reverse=True), end


async def forget_deleted(transaction: Transaction) -> None:
    oldest = await transaction.fetch_value("SELECT min(id) FROM ai_experiment_assignments")
    await transaction.execute(
        "DELETE FROM ai_request_blocks WHERE block < $1", 2**62 if oldest is None else oldest // BLOCK
    )


def _newest(table: str, columns: str = "*") -> str:
    return f"SELECT {columns} FROM {table} ORDER BY id DESC LIMIT $1"


async def _add(transaction: Transaction, entries: Iterable[tuple[str, int]]) -> None:
    await transaction.insert_storable(
        "ai_request_blocks", ("term", "block"), sorted(set(entries)), "ON CONFLICT DO NOTHING"
    )
