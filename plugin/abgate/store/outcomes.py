"""Storing the outcomes that an application reports, each once, with the counts that follow."""

from collections.abc import Collection, Mapping, Sequence
from time import time
from typing import NamedTuple

from msgspec import Struct

from abgate.evidence.metrics import Metric
from abgate.evidence.outcomes import UnitOutcome, latest
from abgate.pacing import off_loop
from abgate.store.database import Row, Transaction
from abgate.store.outcome_counts import count_outcomes, note_rules, revisions_with

_COLUMNS = UnitOutcome._fields
_REPLACE = "ON CONFLICT (key) DO UPDATE SET " + ", ".join(
    f"{column} = excluded.{column}" for column in (*_COLUMNS[1:], "waiting_since")
)


class Reported(NamedTuple):
    """`name` is the application's own id of the unit. It is not stored."""

    outcome: UnitOutcome
    name: str


class Receipt(Struct, frozen=True):
    """Each outcome is `accepted` as new, or `repeated`. Of all those, `unmatched` found no unit so far."""

    accepted: int = 0
    repeated: int = 0
    unmatched: int = 0

    def __add__(self, other: "Receipt") -> "Receipt":
        return Receipt(
            self.accepted + other.accepted, self.repeated + other.repeated, self.unmatched + other.unmatched
        )


class _Merged(NamedTuple):
    changed: list[UnitOutcome]
    touched_units: set[str]
    repeated: int


async def add_outcomes(
    transaction: Transaction, reports: Sequence[Reported], metrics: Mapping[str, Metric]
) -> Receipt:
    await note_rules(transaction, metrics)
    names = {outcome.unit: name for outcome, name in reports}
    revisions = await revisions_with(transaction, names)
    outcomes = [report.outcome for report in reports]
    if unknown := [name for unit, name in names.items() if unit not in revisions]:
        units = await _units_of_requests(transaction, unknown)
        outcomes = [each._replace(unit=units[name]) if name in units else each for each, name in reports]
    stored = await transaction.fetch_among(
        f"SELECT {', '.join(_COLUMNS)} FROM ai_outcomes WHERE key IN ({{among}})",
        sorted({outcome.key for outcome in outcomes if outcome.key is not None}),
    )
    merged = await off_loop(_merge, stored, outcomes)
    others = (merged.touched_units | {outcome.unit for outcome in outcomes}) - revisions.keys()
    revisions |= await revisions_with(transaction, others)
    now = time()
    await transaction.insert_storable(
        "ai_outcomes",
        (*_COLUMNS, "waiting_since"),
        [(*outcome, None if outcome.unit in revisions else now) for outcome in merged.changed],
        _REPLACE,
    )
    touched = {unit: revisions[unit] for unit in merged.touched_units if unit in revisions}
    await count_outcomes(transaction, touched, metrics)
    return Receipt(
        accepted=len(outcomes) - merged.repeated,
        repeated=merged.repeated,
        unmatched=sum(outcome.unit not in revisions for outcome in outcomes),
    )


def _merge(stored: Sequence[Row], outcomes: Sequence[UnitOutcome]) -> _Merged:
    before = {row[0]: UnitOutcome._make(row) for row in stored}
    after, without_key, repeated = dict(before), [], 0
    for outcome in outcomes:
        if outcome.key is None:
            without_key.append(outcome)
        elif outcome.key in after:
            after[outcome.key] = latest(after[outcome.key], outcome)
            repeated += 1
        else:
            after[outcome.key] = outcome
    changed = [outcome for key, outcome in after.items() if outcome != before.get(key)] + without_key
    replaced = [before[outcome.key] for outcome in changed if outcome.key in before]  # perhaps another unit's
    return _Merged(changed, {outcome.unit for outcome in changed + replaced}, repeated)


async def _units_of_requests(transaction: Transaction, ids: Collection[str]) -> dict[str, str]:
    """Find units by request id, for outcomes whose id is not itself a known unit.

    A request with extended thinking is assigned by its conversation. One with a generated id has no unit
    record if no outcome metric was declared at the time, so it gets one now.
    """
    rows = await transaction.fetch_among(
        """SELECT request_id, unit, keyed_by, revision, created_at, variant
           FROM ai_experiment_assignments WHERE request_id IN ({among}) AND role = 'assigned'
           AND keyed_by IN ('generated_id', 'conversation') AND outcome <> 'rejected'""",
        list(ids),
    )
    await transaction.insert_storable(
        "ai_units",
        ("revision", "unit", "first_seen", "last_seen", "variant", "readings"),
        [
            (revision, unit, seen, seen, variant, "{}")
            for _, unit, keyed_by, revision, seen, variant in rows
            if keyed_by == "generated_id"
        ],
        """ON CONFLICT (unit, revision)
           DO UPDATE SET first_seen = excluded.first_seen, variant = excluded.variant""",
    )
    return {request_id: unit for request_id, unit, *_ in rows}
