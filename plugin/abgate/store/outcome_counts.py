"""Bringing the ledgers up to date with the stored outcomes of some units."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence

from msgspec import Struct

from abgate.evidence.ledger import Ledger
from abgate.evidence.metrics import Metric
from abgate.store.database import Database, Reader, Transaction
from abgate.store.ledger import count_safely

_RECOUNTED_AT_ONCE = 1024  # units; more would not fit in the processor's cache


class _Recounted(Struct, frozen=True, gc=False):
    unit: str


async def revisions_with(reader: Reader, units: Collection[str]) -> dict[str, list[str]]:
    """For each unit that is in a split, or is guarded after a promotion, the revisions that it is in."""
    revisions: dict[str, list[str]] = {}
    for unit, revision in await reader.fetch_among(
        """SELECT unit, revision FROM ai_units
           WHERE unit IN ({among}) AND (variant IS NOT NULL OR latest IS NOT NULL)""",
        sorted(units),
    ):
        revisions.setdefault(unit, []).append(revision)
    return revisions


async def count_outcomes(
    transaction: Transaction, revisions: Mapping[str, Sequence[str]], metrics: Mapping[str, Metric]
) -> None:
    """Recompute the outcome values of these units, in each of their `revisions`."""
    units = sorted(revisions)
    for start in range(0, len(units), _RECOUNTED_AT_ONCE):
        some = {unit: revisions[unit] for unit in units[start : start + _RECOUNTED_AT_ONCE]}
        await _count_some(transaction, some, metrics)


async def _count_some(
    transaction: Transaction, revisions: Mapping[str, Sequence[str]], metrics: Mapping[str, Metric]
) -> None:
    outcomes = defaultdict(list)
    for unit, metric, at, slack, value in await transaction.fetch_among(
        "SELECT unit, metric, at, slack, value FROM ai_outcomes WHERE unit IN ({among})", list(revisions)
    ):
        outcomes[unit, metric].append((at, slack, value))
    units_of = defaultdict(list)
    for unit, its_revisions in revisions.items():
        for revision in its_revisions:
            units_of[revision].append(_Recounted(unit))

    def set_values(ledger: Ledger, units: Sequence[_Recounted]) -> None:
        for name, metric in metrics.items():
            for each in units:
                ledger.set_outcome(each.unit, metric, outcomes.get((each.unit, name), ()))

    await count_safely(transaction, units_of, set_values, heavy=True)


async def count_waiting_outcomes(
    transaction: Transaction, enrolled: Mapping[str, Sequence[str]], metrics: Mapping[str, Metric]
) -> None:
    """Count the outcomes that arrived before the rows of these units, which are new to their revisions."""
    found = await transaction.fetch_among(
        "SELECT DISTINCT unit FROM ai_outcomes WHERE unit IN ({among})", list(enrolled)
    )
    if early := [row[0] for row in found]:
        await transaction.fetch_among(
            "UPDATE ai_outcomes SET waiting_since = NULL WHERE unit IN ({among})", early
        )
        await count_outcomes(transaction, {unit: enrolled[unit] for unit in early}, metrics)


async def note_rules(transaction: Transaction, metrics: Mapping[str, Metric]) -> None:
    """A metric whose `per_unit`, `cap` or `window_days` has changed is marked for `recount`."""
    await transaction.insert(
        "ai_outcome_rules",
        ("metric", "measure"),
        [(name, metric.measure) for name, metric in metrics.items()],
        """ON CONFLICT (metric) DO UPDATE SET measure = excluded.measure, recount_after = ''
           WHERE ai_outcome_rules.measure <> excluded.measure""",
    )


async def recount(database: Database, metrics: Mapping[str, Metric]) -> bool:
    """Apply a changed rule to some of the stored outcomes. Any process can go on with it. False when done."""
    if not metrics or not await _unfinished(database, metrics):
        return False
    async with database.write() as transaction:
        await note_rules(transaction, metrics)
        for name, after in await _unfinished(transaction, metrics):
            rows = await transaction.fetch(
                "SELECT DISTINCT unit FROM ai_outcomes WHERE unit > $1 ORDER BY unit LIMIT $2",
                after,
                _RECOUNTED_AT_ONCE,
            )
            units = [row[0] for row in rows]
            await count_outcomes(transaction, await revisions_with(transaction, units), {name: metrics[name]})
            await transaction.execute(
                "UPDATE ai_outcome_rules SET recount_after = $2 WHERE metric = $1",
                name,
                units[-1] if len(units) == _RECOUNTED_AT_ONCE else None,
            )
    return True


async def _unfinished(reader: Reader, metrics: Mapping[str, Metric]) -> list[tuple[str, str | None]]:
    rules = await reader.fetch("SELECT metric, measure, recount_after FROM ai_outcome_rules")
    return [
        (name, after)
        for name, measure, after in rules
        if name in metrics and (after is not None or measure != metrics[name].measure)
    ]
