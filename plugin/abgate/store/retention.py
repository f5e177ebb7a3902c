"""Deleting what has expired, in batches small enough that no writer waits long. The counts stay."""

import asyncio
from time import time

from abgate.evidence.metrics import DAY
from abgate.store import request_index, unmatched
from abgate.store.database import PAUSE_FOR_OTHER_WRITERS, Database, Transaction

_BATCH = 512
_UNITS_AT_ONCE = 4096
_IDLE_STEPS = 8  # of the search for expired units, before it rests until the next call

_UNIT_EXPIRED = "last_seen < $1 AND coalesce(first_seen, 0) < $2"


class Retention:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._units_after = ""
        self._must_erase = True  # an earlier process may have ended before it could

    async def prune(self, retention_days: float | None, window_days: float = 0) -> None:
        """`window_days` is the longest time for which a unit can still get an outcome."""
        now = time()
        await self._delete("ai_captures", "expires_at < $1", now)
        await self._prune_unmatched(now, retention_days)
        if retention_days:
            before = now - retention_days * DAY
            await self._delete_oldest("ai_experiment_assignments", before)
            await self._delete_oldest("ai_online_scores", before)
            await self._prune_units(before, before - window_days * DAY)
        if self._must_erase:
            self._must_erase = not await self._database.erase_deleted()

    async def _prune_unmatched(self, now: float, retention_days: float | None) -> None:
        days = min(unmatched.FEEDBACK_DAYS, retention_days or unmatched.FEEDBACK_DAYS)
        await self._delete("ai_feedback", f"{unmatched.IS_PRUNABLE} AND created_at < $1", now - days * DAY)
        newest_surplus = await self._database.fetch_value(
            """SELECT waiting_since FROM ai_outcomes WHERE waiting_since IS NOT NULL
               ORDER BY waiting_since DESC LIMIT 1 OFFSET $1""",
            unmatched.MAX_OUTCOMES,
        )
        before = max(now - unmatched.OUTCOME_DAYS * DAY, newest_surplus or 0)
        await self._delete("ai_outcomes", "waiting_since <= $1", before)

    async def _delete_oldest(self, table: str, before: float) -> None:
        """Ids rise with time, so the old rows are found without an index on their time."""
        oldest = f"id IN (SELECT id FROM {table} ORDER BY id LIMIT {_BATCH})"
        await self._delete(table, f"{oldest} AND created_at < $1", before)

    async def _delete(self, table: str, where: str, before: float) -> None:
        expired = f"SELECT id FROM {table} WHERE {where} LIMIT {_BATCH}"
        while await self._database.fetch(expired, before):
            self._must_erase |= table in ("ai_captures", "ai_feedback")  # which hold users' text
            async with self._database.write() as transaction:
                # Select again under the lock: another process may have deleted them, and SQLite reuses ids.
                ids = [row[0] for row in await transaction.fetch(expired, before)]
                await _delete_rows(transaction, table, ids)
            await asyncio.sleep(PAUSE_FOR_OTHER_WRITERS)

    async def _prune_units(self, seen_before: float, enrolled_before: float) -> None:
        """An index on `last_seen` would cost every request a write, so each call searches some units."""
        idle_steps = 0
        while idle_steps < _IDLE_STEPS:
            part = f"(SELECT * FROM ai_units WHERE unit > $3 ORDER BY unit LIMIT {_UNITS_AT_ONCE}) AS part"
            [(last, expired)] = await self._database.fetch(
                f"SELECT max(unit), count(*) FILTER (WHERE {_UNIT_EXPIRED}) FROM {part}",
                seen_before,
                enrolled_before,
                self._units_after,
            )
            if expired:
                async with self._database.write() as transaction:
                    await _delete_units(transaction, seen_before, enrolled_before, self._units_after, last)
                await asyncio.sleep(PAUSE_FOR_OTHER_WRITERS)
            else:
                idle_steps += 1
            self._units_after = last or ""
            if last is None:
                return


async def _delete_rows(transaction: Transaction, table: str, ids: list[int]) -> None:
    are_requests = table == "ai_experiment_assignments"
    if are_requests:
        await _delete_ratings(transaction, ids)
    await transaction.fetch_among(f"DELETE FROM {table} WHERE id IN ({{among}})", ids)
    if are_requests:
        await request_index.forget_deleted(transaction)


async def _delete_ratings(transaction: Transaction, assignments: list[int]) -> None:
    """A rating is kept so that a correction can replace it, and no correction finds a deleted request."""
    await transaction.fetch_among(
        """DELETE FROM ai_ratings WHERE (request_id, revision, unit) IN (
               SELECT request_id, revision, unit FROM ai_experiment_assignments a WHERE id IN ({among})
               AND EXISTS (SELECT 1 FROM ai_ratings WHERE request_id = a.request_id AND unit = a.unit)
               AND NOT EXISTS (SELECT 1 FROM ai_experiment_assignments WHERE request_id = a.request_id
                               AND id > a.id AND revision = a.revision AND unit = a.unit))""",
        assignments,
    )


async def _delete_units(
    transaction: Transaction, seen_before: float, enrolled_before: float, after: str, last: str
) -> None:
    deleted = await transaction.fetch(
        f"DELETE FROM ai_units WHERE {_UNIT_EXPIRED} AND unit > $3 AND unit <= $4 RETURNING unit",
        seen_before,
        enrolled_before,
        after,
        last,
    )
    await transaction.fetch_among(
        """DELETE FROM ai_outcomes WHERE unit IN ({among})
           AND NOT EXISTS (SELECT 1 FROM ai_units WHERE unit = ai_outcomes.unit)""",
        [row[0] for row in deleted],
    )
