"""Add to the stored counts what 0.1.0 did not keep: each unit's first request, and its totals.

It works on plain JSON, so that it does not change with the code that counts.
"""

import json
from collections.abc import AsyncIterator
from math import ceil
from typing import Any

from abgate.store.database import Transaction

_PAGE = 5000
_WINDOW_BLOCKS = 10


async def migrate(transaction: Transaction) -> None:
    await transaction.execute(
        """UPDATE ai_units SET first_seen = seen.first_seen, last_seen = seen.last_seen
           FROM (SELECT revision, unit, min(CASE WHEN role = 'assigned' THEN created_at END) AS first_seen,
                        max(created_at) AS last_seen
                 FROM ai_experiment_assignments GROUP BY revision, unit) AS seen
           WHERE seen.revision = ai_units.revision AND seen.unit = ai_units.unit"""
    )
    await transaction.execute("UPDATE ai_units SET last_seen = {now} WHERE last_seen IS NULL")
    for revision, started_at in await transaction.fetch(
        """SELECT t.revision, coalesce(r.started_at, {now})
           FROM ai_tallies t LEFT JOIN ai_revisions r ON r.revision = t.revision"""
    ):
        await _migrate_revision(transaction, revision, started_at)
    # A generated id has a row only if it was rated. Outcomes must not count for the rated alone.
    await transaction.execute("UPDATE ai_units SET first_seen = NULL WHERE variant IS NULL")


async def _migrate_revision(transaction: Transaction, revision: str, started_at: float) -> None:
    [stored] = await transaction.fetch(
        "SELECT variants, recent FROM ai_tallies WHERE revision = $1", revision
    )
    tallies, recent = map(json.loads, stored)
    for tally in tallies.values():
        # First as if each unit had made one request. Those that have a row are put right below.
        measures = tally["measures"]
        units = measures.get("unanswered", [0])[0]
        measures |= {"units": [units] * 3, "sum:requests": [units] * 3}
        measures["sum:cost"] = list(measures.get("cost", [0, 0, 0]))
    async for page in _units(transaction, revision):
        served_by: dict[str, list[str]] = {}
        for unit, readings in page:
            for variant, own in readings.items():
                _add_totals(tallies[variant], own)
                if "unanswered" in own:
                    served_by.setdefault(variant, []).append(unit)
        for variant, units in served_by.items():
            await transaction.fetch_among(
                """UPDATE ai_units SET variant = $1, first_seen = coalesce(first_seen, $2)
                   WHERE revision = $3 AND unit IN ({among})""",
                units,
                variant,
                started_at,
                revision,
            )
    windows = {"assigned": {"blocks": _blocks(list(recent.values()))}} if recent else {}
    await transaction.execute(
        "UPDATE ai_tallies SET variants = $1, recent = $2 WHERE revision = $3",
        json.dumps(tallies),
        json.dumps({"first_at": started_at, "windows": windows}),
        revision,
    )


async def _units(transaction: Transaction, revision: str) -> AsyncIterator[list[tuple[str, Any]]]:
    query = (
        f"SELECT unit, readings FROM ai_units WHERE revision = $1 AND unit > $2 ORDER BY unit LIMIT {_PAGE}"
    )
    after = ""
    while rows := await transaction.fetch(query, revision, after):
        yield [(unit, json.loads(readings)) for unit, readings in rows]
        after = rows[-1][0]


def _add_totals(tally: dict[str, Any], own: dict[str, list[float]]) -> None:
    measures = tally["measures"]
    for name, (n, total, squares) in own.items():
        if name == "unanswered":
            _add(measures["sum:requests"], 0, n - 1, n * n - 1)
            tally["busiest_unit"] = max(tally.get("busiest_unit", 0), n)
        elif name == "cost":
            mean = total / n
            _add(measures["sum:cost"], 0, total - mean, total**2 - 0.9 * mean**2 - 0.1 * squares / n)
        elif name.startswith("rating:"):
            value = 2 * total - n if name == "rating:thumbs" else total
            _add(measures.setdefault(f"sum:{name}", [0, 0, 0]), 1, value, value * value)


def _blocks(readings: list[list[Any]]) -> list[list[Any]]:
    """The guardrails' readings, one for each recent unit, as blocks of sums."""
    size, blocks = ceil(len(readings) / _WINDOW_BLOCKS), []
    for number, start in enumerate(range(0, len(readings), size)):
        sums: dict[str, list[list[float]]] = {}
        for variant, error, latency, cost in readings[start : start + size]:
            values = float(error), float(error), None if error else latency, cost
            for each, value in zip(
                sums.setdefault(variant, [[0, 0, 0] for _ in values]), values, strict=True
            ):
                if value is not None:
                    _add(each, 1, value, value * value)
        blocks.append([number, 0, sums])
    return blocks


def _add(sums: list[float], n: int, total: float, squares: float) -> None:
    sums[:] = sums[0] + n, sums[1] + total, sums[2] + squares
