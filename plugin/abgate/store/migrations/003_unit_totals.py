"""Add to the stored counts what 0.1.0 did not keep: each unit's first request, and its totals.

Ratings are summed anew from their rows, since one slip such as 1e9 left 0.1.0's sums wrong for good.
A later correction has to undo that arithmetic exactly, so it is the ledger's own. All else works on
plain JSON, so that it does not change with the code that counts.
"""

import json
from collections import defaultdict
from collections.abc import AsyncIterator
from math import ceil
from typing import Any

from abgate.evidence.moments import Moments
from abgate.store.database import Row, Transaction, as_json

_PAGE = 5000
_WINDOW_BLOCKS = 10
_UNIT_COLUMNS = ("revision", "unit", "readings", "first_seen", "last_seen", "variant")

Json = dict[str, Any]
Ratings = dict[str, Moments]  # one unit's, by measure


async def migrate(transaction: Transaction) -> None:
    revisions = await transaction.fetch(
        """SELECT t.revision, t.variants, t.recent, coalesce(r.started_at, {now})
           FROM ai_tallies t LEFT JOIN ai_revisions r ON r.revision = t.revision"""
    )
    tallies = {revision: _start_totals(json.loads(variants)) for revision, variants, _, _ in revisions}
    starts = {revision: started_at for revision, _, _, started_at in revisions}
    async for units, ratings in _old_units(transaction):
        rows = []
        for revision, unit, stored, first_seen, last_seen in units:
            readings, served_by = json.loads(stored), None
            for variant, own in readings.items():
                _add_totals(tallies[revision][variant], own, ratings[revision, unit])
                served_by = variant if "unanswered" in own else served_by
            # A generated id has a row only if it was rated. Outcomes must not count for the rated alone.
            enrolled_at = (first_seen or starts[revision]) if served_by else None
            rows.append((revision, unit, as_json(readings), enrolled_at, last_seen, served_by))
        await transaction.insert_storable("ai_units", _UNIT_COLUMNS, rows)
    await transaction.execute("DROP TABLE ai_units_before")
    for revision, _, recent, started_at in revisions:
        latest = list(json.loads(recent).values())
        windows = {"assigned": {"blocks": _blocks(latest)}} if latest else {}
        await transaction.execute(
            "UPDATE ai_tallies SET variants = $1, recent = $2 WHERE revision = $3",
            as_json(tallies[revision]),
            as_json({"first_at": started_at, "windows": windows}),
            revision,
        )


async def _old_units(
    transaction: Transaction,
) -> AsyncIterator[tuple[list[Row], dict[tuple[str, str], Ratings]]]:
    """Pages of units, each with the time of its first and last request, and their ratings."""
    await transaction.execute(
        """CREATE TEMPORARY TABLE units_seen AS
           SELECT revision, unit, readings, first_seen, coalesce(last_seen, {now}) AS last_seen
           FROM ai_units_before LEFT JOIN (
               SELECT revision, unit, min(CASE WHEN role = 'assigned' THEN created_at END) AS first_seen,
                      max(created_at) AS last_seen
               FROM ai_experiment_assignments GROUP BY revision, unit
           ) AS seen USING (revision, unit)"""
    )
    await transaction.execute("CREATE INDEX units_seen_in_order ON units_seen (unit, revision)")
    await transaction.execute("CREATE INDEX ai_ratings_by_unit ON ai_ratings (unit)")
    page = f"SELECT * FROM units_seen WHERE (unit, revision) > ($1, $2) ORDER BY unit, revision LIMIT {_PAGE}"
    unit = revision = ""
    while units := list(await transaction.fetch(page, unit, revision)):
        ratings: dict[tuple[str, str], Ratings] = defaultdict(lambda: defaultdict(Moments))
        for revision, unit, measure, value in await transaction.fetch(
            "SELECT revision, unit, measure, value FROM ai_ratings WHERE unit BETWEEN $1 AND $2",
            units[0][1],
            units[-1][1],
        ):
            ratings[revision, unit][measure].replace_exactly(Moments(), Moments.one(value))
        yield units, ratings
        revision, unit, *_ = units[-1]
    await transaction.execute("DROP INDEX ai_ratings_by_unit")
    await transaction.execute("DROP TABLE units_seen")


def _start_totals(tallies: Json) -> Json:
    """As if each unit had made one request and had no rating. `_add_totals` puts that right."""
    for tally in tallies.values():
        measures = tally["measures"]
        units = measures.get("unanswered", [0])[0]
        measures |= {"units": [units] * 3, "sum:requests": [units] * 3}
        measures["sum:cost"] = list(measures.get("cost", [0, 0, 0]))
        for name in [name for name in measures if name.startswith("rating:")]:
            measures |= {name: Moments(), f"sum:{name}": Moments()}
    return tallies


def _add_totals(tally: Json, own: Json, ratings: Ratings) -> None:
    """Count one unit, whose readings are `own`."""
    measures = tally["measures"]
    for name, (n, total, squares) in own.items():
        if name == "unanswered":
            _add(measures["sum:requests"], 0, n - 1, n * n - 1)
            tally["busiest_unit"] = max(tally.get("busiest_unit", 0), n)
        elif name == "cost":
            mean = total / n
            _add(measures["sum:cost"], 0, total - mean, total**2 - 0.9 * mean**2 - 0.1 * squares / n)
        elif name.startswith("rating:"):
            sums = own[name] = ratings[name]
            value = 2 * sums.total - sums.n if name == "rating:thumbs" else sums.total
            measures[name].replace_exactly(Moments(), sums.as_mean())
            measures[f"sum:{name}"].replace_exactly(Moments(), Moments.one(value))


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
