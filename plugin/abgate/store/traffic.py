"""Writing a batch of records, and the counts that go with them."""

from collections.abc import Collection, Sequence
from functools import partial
from operator import attrgetter

from abgate.evidence.ledger import Ledger
from abgate.evidence.records import Assignment, Capture, OnlineScore, Record, grouped
from abgate.store.agreement import pair_with_thumbs
from abgate.store.database import Transaction
from abgate.store.ledger import count_safely
from abgate.store.requests import request_answered_by


async def write_records(
    transaction: Transaction,
    records: Sequence[Record],
    guarded: Collection[str] = (),
    every_unit: Collection[str] = (),
) -> None:
    """`guarded` and `every_unit` name the revisions to which those options of `count_requests` apply."""
    if assignments := [record for record in records if type(record) is Assignment]:
        await _insert_assignments(transaction, assignments)
        for revision, rows in grouped(assignments, attrgetter("revision")).items():
            count = partial(
                Ledger.count_requests, guarded=revision in guarded, every_unit=revision in every_unit
            )
            returning = (row.unit for row in rows if row.keyed_by != "generated_id")
            await count_safely(transaction, revision, rows, count, returning)
    if len(assignments) < len(records):
        await _write_scores(transaction, [record for record in records if type(record) is OnlineScore])
        captures = [record for record in records if type(record) is Capture]
        await transaction.insert("ai_captures", Capture._fields, captures)


async def _insert_assignments(transaction: Transaction, rows: list[Assignment]) -> None:
    """Feedback that was waiting for one of these requests is joined next."""
    newest, any_waiting = (
        await transaction.fetch(
            """SELECT (SELECT max(id) FROM ai_experiment_assignments),
                      EXISTS (SELECT 1 FROM ai_feedback WHERE stage = 'waiting')"""
        )
    )[0]
    await transaction.insert_clean("ai_experiment_assignments", Assignment._fields, rows)
    if any_waiting:
        await transaction.execute(
            f"""UPDATE ai_feedback SET stage = 'new' WHERE stage = 'waiting' AND request_id IN (
                    SELECT request_id FROM ai_experiment_assignments WHERE id > $1 UNION ALL
                    SELECT response_id FROM ai_experiment_assignments a
                    WHERE id > $1 AND id = {request_answered_by("a.response_id")})""",
            newest or 0,
        )


async def _write_scores(transaction: Transaction, scores: list[OnlineScore]) -> None:
    await transaction.insert("ai_online_scores", OnlineScore._fields, scores)
    for revision, rows in grouped(scores, attrgetter("revision")).items():
        await count_safely(transaction, revision, rows, Ledger.count_scores, (row.unit for row in rows))
        await pair_with_thumbs(transaction, revision, (row.request_id for row in rows))
