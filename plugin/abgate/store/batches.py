"""Writing a batch of records, and the counts that go with them."""

from collections.abc import Sequence
from operator import attrgetter

from abgate.evidence.ledger import Ledger
from abgate.evidence.records import Assignment, Capture, OnlineScore, Record, grouped
from abgate.store.agreement import pair_with_thumbs
from abgate.store.counting_rules import CountingRules
from abgate.store.database import Row, Transaction, as_json
from abgate.store.ledger import count_safely
from abgate.store.outcome_counts import count_waiting_outcomes
from abgate.store.request_index import index_assignments, index_captures, index_scores
from abgate.store.requests import request_answered_by

_NO_RULES = CountingRules()
_REVISION = attrgetter("revision")


async def write_records(
    transaction: Transaction, records: Sequence[Record], rules: CountingRules = _NO_RULES
) -> None:
    if assignments := [record for record in records if type(record) is Assignment]:
        ledgers = await _count_assignments(transaction, assignments, rules)
        stored = [_with_units_segments(row, ledgers) if row.segments else row for row in assignments]
        await _insert_assignments(transaction, stored, by_unit=bool(rules.outcomes))
        await index_assignments(transaction, len(stored))
    if len(assignments) == len(records):
        return
    if scores := [record for record in records if type(record) is OnlineScore]:
        await transaction.insert("ai_online_scores", OnlineScore._fields, scores)
        await index_scores(transaction, len(scores))
        by_revision = grouped(scores, _REVISION)
        await count_safely(transaction, by_revision, Ledger.count_scores)
        for revision, rows in by_revision.items():
            await pair_with_thumbs(transaction, revision, (row.request_id for row in rows))
    if captures := [record for record in records if type(record) is Capture]:
        await transaction.insert("ai_captures", Capture._fields, captures)
        await index_captures(transaction, len(captures))


async def _count_assignments(
    transaction: Transaction, rows: list[Assignment], rules: CountingRules
) -> dict[str, Ledger]:
    def count(ledger: Ledger, some: Sequence[Assignment]) -> None:
        revision = some[0].revision
        ledger.count_requests(
            some, guarded=revision in rules.guarded, every_unit=revision in rules.every_unit
        )

    ledgers = await count_safely(
        transaction, grouped(rows, _REVISION), count, may_be_known=lambda row: row.keyed_by != "generated_id"
    )
    if rules.outcomes:
        enrolled: dict[str, list[str]] = {}
        for revision, ledger in ledgers.items():
            for unit in ledger.enrolled:
                enrolled.setdefault(unit, []).append(revision)
        await count_waiting_outcomes(transaction, enrolled, rules.outcomes)
    return ledgers


def _with_units_segments(row: Assignment, ledgers: dict[str, Ledger]) -> Assignment:
    ledger = ledgers.get(row.revision)
    return row._replace(segments=as_json(ledger.segments_of(row))) if ledger else row


async def _insert_assignments(transaction: Transaction, rows: list[Assignment], *, by_unit: bool) -> None:
    """Feedback that was waiting for one of these requests is joined next."""
    newest, any_waiting = (
        await transaction.fetch(
            """SELECT (SELECT max(id) FROM ai_experiment_assignments),
                      EXISTS (SELECT 1 FROM ai_feedback WHERE stage = 'waiting')"""
        )
    )[0]
    columns = (*Assignment._fields, "by_unit") if by_unit else Assignment._fields
    values: Sequence[Row] = [(*row, 1) for row in rows] if by_unit else rows
    await transaction.insert_storable("ai_experiment_assignments", columns, values)
    if any_waiting:
        await transaction.execute(
            f"""UPDATE ai_feedback SET stage = 'new' WHERE stage = 'waiting' AND request_id IN (
                    SELECT request_id FROM ai_experiment_assignments WHERE id > $1 UNION ALL
                    SELECT response_id FROM ai_experiment_assignments a
                    WHERE id > $1 AND id = {request_answered_by("a.response_id")})""",
            newest or 0,
        )
