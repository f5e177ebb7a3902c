"""The events still to be delivered to each webhook. A receiver is identified by a hash of its URL."""

from collections.abc import Collection
from contextlib import suppress
from math import inf
from time import time

from msgspec import Struct

from abgate.errors import StoreError
from abgate.store.database import Database, Reader, Transaction
from abgate.store.pages import select
from abgate.store.processes import ALIVE


class Delivery(Struct, frozen=True):
    event_id: int
    failures: int


async def has_work(reader: Reader, receiver: str, process: str) -> bool:
    """False while another live process sends to the receiver, and while there is nothing new or due."""
    rows = await reader.fetch(
        f"""SELECT process NOT IN ({ALIVE}) OR process = $2 AND (
                EXISTS (SELECT 1 FROM ai_events WHERE id > queued_through)
                OR EXISTS (SELECT 1 FROM ai_deliveries WHERE receiver = $1 AND due_at <= $3))
            FROM ai_receivers WHERE receiver = $1""",
        receiver,
        process,
        time(),
    )
    return not rows or bool(rows[0][0])


async def take_due(
    transaction: Transaction, receiver: str, process: str, *, since: float, kinds: Collection[str]
) -> list[Delivery]:
    """Become the receiver's sender unless it has one, queue its new events, and return what is due.

    A new receiver is owed the events from `since` on. With no `kinds`, it gets all.
    """
    await transaction.execute(
        """INSERT INTO ai_receivers (receiver, process, since, queued_through)
           VALUES ($1, '', $2, (SELECT coalesce(max(id), 0) FROM ai_events WHERE created_at < $2))
           ON CONFLICT (receiver) DO NOTHING""",
        receiver,
        since,
    )
    take_over = f"UPDATE ai_receivers SET process = $2 WHERE receiver = $1 AND process NOT IN ({ALIVE})"
    if await transaction.fetch(f"{take_over} RETURNING 1", receiver, process):
        await transaction.execute("UPDATE ai_deliveries SET due_at = 0 WHERE receiver = $1", receiver)
    queued_through = await transaction.fetch_value(
        "SELECT queued_through FROM ai_receivers WHERE receiver = $1 AND process = $2", receiver, process
    )
    if queued_through is None:
        return []
    if new := await transaction.fetch("SELECT id, kind FROM ai_events WHERE id > $1", queued_through):
        wanted = [(receiver, event_id) for event_id, kind in new if not kinds or kind in kinds]
        await transaction.insert("ai_deliveries", ("receiver", "event_id"), wanted)
        await transaction.execute(
            "UPDATE ai_receivers SET queued_through = $2 WHERE receiver = $1",
            receiver,
            max(event_id for event_id, _ in new),
        )
    due = "ai_deliveries WHERE receiver = $1 AND due_at <= $2 ORDER BY event_id LIMIT 100"
    return await select(transaction, Delivery, due, receiver, time())


async def record_attempt(
    transaction: Transaction, receiver: str, event_id: int, *, retry_at: float | None
) -> None:
    """Record how an attempt ended. With no `retry_at`, the event is no longer owed."""
    delivery = "receiver = $1 AND event_id = $2"
    if retry_at is None:
        await transaction.execute(f"DELETE FROM ai_deliveries WHERE {delivery}", receiver, event_id)
    else:
        postpone = f"UPDATE ai_deliveries SET failures = failures + 1, due_at = $3 WHERE {delivery}"
        await transaction.execute(postpone, receiver, event_id, retry_at)


async def keep_only(database: Database, receivers: Collection[str]) -> None:
    """Forget the others, so that one which returns to the config gets no backlog."""
    with suppress(StoreError):  # the next start does it
        known = await database.fetch("SELECT receiver FROM ai_receivers")
        if gone := [receiver for (receiver,) in known if receiver not in receivers]:
            async with database.write() as transaction:
                for table in ("ai_deliveries", "ai_receivers"):
                    await transaction.fetch_among(f"DELETE FROM {table} WHERE receiver IN ({{among}})", gone)


async def listening_since(reader: Reader) -> float:
    """When the oldest receiver was added."""
    return await reader.fetch_value("SELECT min(since) FROM ai_receivers") or inf


async def unannounced(reader: Reader, findings: Collection[str]) -> set[str]:
    known = await reader.fetch_among(
        "SELECT finding FROM ai_findings WHERE finding IN ({among})", [*findings]
    )
    return set(findings) - {finding for (finding,) in known}


async def mark_announced(transaction: Transaction, findings: Collection[str]) -> None:
    await transaction.insert("ai_findings", ("finding",), [(finding,) for finding in findings])
