"""Deleting what has expired, in batches small enough that no writer waits long. The counts stay."""

import asyncio
from time import time

from abgate.store.database import Database, Transaction

_BATCH = 512
DAY = 86_400


async def prune(database: Database, retention_days: float | None) -> None:
    await _delete(database, "ai_captures", "WHERE expires_at < $1", time())
    if retention_days:
        # Rows are in the order of their writing, so the old ones are found without an index on their time.
        for table in ("ai_experiment_assignments", "ai_online_scores"):
            oldest = f"WHERE id IN (SELECT id FROM {table} ORDER BY id LIMIT {_BATCH}) AND created_at < $1"
            await _delete(database, table, oldest, time() - retention_days * DAY)


async def _delete(database: Database, table: str, where: str, before: float) -> None:
    expired = f"SELECT id FROM {table} {where} LIMIT {_BATCH}"
    while await database.fetch(expired, before):
        async with database.write() as transaction:
            # Look again: another process may have deleted them, and SQLite gives their ids to new rows.
            ids = [row[0] for row in await transaction.fetch(expired, before)]
            if table == "ai_experiment_assignments":
                await _forget_units(transaction, ids)
            await transaction.fetch_among(f"DELETE FROM {table} WHERE id IN ({{among}})", ids)
        await asyncio.sleep(0.01)


async def _forget_units(transaction: Transaction, assignments: list[int]) -> None:
    """A request is not retried days later. A user does come back, and a rating may be corrected."""
    await transaction.fetch_among(
        """DELETE FROM ai_units WHERE (revision, unit) IN (
               SELECT revision, unit FROM ai_experiment_assignments a
               WHERE id IN ({among}) AND keyed_by IN ('request_id', 'generated_id')
               AND NOT EXISTS (SELECT 1 FROM ai_ratings WHERE request_id = a.request_id)
               AND NOT EXISTS (SELECT 1 FROM ai_experiment_assignments
                               WHERE request_id = a.request_id AND id > a.id AND revision = a.revision))""",
        assignments,
    )
