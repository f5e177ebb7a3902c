"""Writing a batch of records, and the counts that go with them."""

from collections.abc import Collection, Sequence
from operator import attrgetter

from abgate.decide.guardrails import MOST_READINGS, Reading
from abgate.evidence.moments import Moments
from abgate.evidence.records import Assignment, Capture, OnlineScore, Record, grouped
from abgate.evidence.tally import COST, DRAWN, ERRORS, LATENCY, UNANSWERED, Counts, score_measure
from abgate.store.database import Transaction
from abgate.store.ledger import Ledger, changing


async def write_records(
    transaction: Transaction, records: Sequence[Record], guarded: Collection[str] = ()
) -> None:
    if assignments := [record for record in records if type(record) is Assignment]:
        await _write_assignments(transaction, assignments, guarded)
    if len(assignments) < len(records):
        await _write_scores(transaction, [record for record in records if type(record) is OnlineScore])
        captures = [record for record in records if type(record) is Capture]
        await transaction.insert("ai_captures", Capture._fields, captures)


async def _write_assignments(
    transaction: Transaction, rows: list[Assignment], guarded: Collection[str]
) -> None:
    newest, any_waiting = (
        await transaction.fetch(
            """SELECT (SELECT max(id) FROM ai_experiment_assignments),
                      EXISTS (SELECT 1 FROM ai_feedback WHERE stage = 'waiting')"""
        )
    )[0]
    await transaction.insert_clean("ai_experiment_assignments", Assignment._fields, rows)
    if any_waiting:
        await transaction.execute(
            """UPDATE ai_feedback SET stage = 'new' WHERE stage = 'waiting'
               AND request_id IN (SELECT request_id FROM ai_experiment_assignments WHERE id > $1)""",
            newest or 0,
        )
    for revision, of_revision in grouped(rows, attrgetter("revision")).items():
        returning = (row.unit for row in of_revision if row.keyed_by != "generated_id")
        async with changing(transaction, revision, returning) as ledger:
            _count(ledger, of_revision)
            if revision in guarded:
                _note_recent(ledger, of_revision)


def _count(ledger: Ledger, rows: list[Assignment]) -> None:
    groups = grouped(rows, attrgetter("variant", "role", "drawn", "keyed_by"))
    for (variant, role, drawn, keyed_by), group in groups.items():
        ledger.tally(variant).counts.setdefault(role, Counts()).count(group)
        # A diverted unit still counts for the variant that it drew, or a pause would look like a bad split.
        if role in ("assigned", "diverted"):
            _measure(ledger, drawn, DRAWN, [(row.unit, 1.0) for row in group], keyed_by)
        if role == "assigned":
            ended = [(row.unit, float(row.outcome == "error")) for row in group if row.outcome != "aborted"]
            lost = [(row.unit, float(row.outcome != "ok")) for row in group]
            # The wait of a caller who gave up counts: a variant that hangs leaves no other trace.
            timed = [(row.unit, row.latency_ms) for row in group if row.outcome != "error"]
            priced = [(row.unit, row.cost) for row in group if row.cost is not None]
            for measure, readings in ((ERRORS, ended), (UNANSWERED, lost), (LATENCY, timed), (COST, priced)):
                _measure(ledger, variant, measure, readings, keyed_by)


def _note_recent(ledger: Ledger, rows: list[Assignment]) -> None:
    recent = ledger.recent
    for row in rows[-MOST_READINGS:]:
        if row.role == "assigned":
            recent.pop(row.unit, None)
            recent[row.unit] = Reading(row.variant, row.outcome == "error", row.latency_ms, row.cost)


def _measure(
    ledger: Ledger, variant: str, measure: str, readings: list[tuple[str, float]], keyed_by: str
) -> None:
    if keyed_by == "generated_id":  # such a unit never comes back, so it needs no row of its own
        tally = ledger.tally(variant)
        tally.measures[measure] = tally.measure(measure) + Moments.of([value for _, value in readings])
    else:
        for unit, value in readings:
            ledger.add(unit, variant, measure, value)


async def _write_scores(transaction: Transaction, scores: list[OnlineScore]) -> None:
    await transaction.insert("ai_online_scores", OnlineScore._fields, scores)
    evidence = (score for score in scores if score.role in ("assigned", "shadow"))
    for revision, of_revision in grouped(evidence, attrgetter("revision")).items():
        async with changing(transaction, revision, (score.unit for score in of_revision)) as ledger:
            for score in of_revision:
                paired = score.role == "shadow"
                measure = score_measure(score.score, score.score_revision, paired=paired)
                baseline = score.control_passed if paired else False
                if score.passed is None or baseline is None:
                    errors = ledger.tally(score.variant).score_errors
                    errors[measure] = errors.get(measure, 0) + 1
                else:
                    ledger.rate(score.unit, score.variant, measure, score.passed - baseline)
