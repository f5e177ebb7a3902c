"""The processes that share a store: which are alive, and which generation each one serves."""

from abgate.store.database import Reader, Transaction

HEARTBEAT_SECONDS = 1.0
HEARTBEAT_TIMEOUT = 5  # seconds without a heartbeat, after which a process counts as dead

# For use in other queries: `WHERE process IN (ALIVE)`.
ALIVE = f"SELECT id FROM abgate_processes WHERE seen_at > {{now}} - {HEARTBEAT_TIMEOUT}"


async def heartbeat(transaction: Transaction, process: str, generation: int | None) -> int:
    """Record a heartbeat. Returns the number of the last batch that the process wrote."""
    batch: int = await transaction.fetch_value(
        """INSERT INTO abgate_processes (id, seen_at, generation) VALUES ($1, {now}, $2)
           ON CONFLICT (id) DO UPDATE SET seen_at = excluded.seen_at, generation = excluded.generation
           RETURNING batch""",
        process,
        generation,
    )
    return batch


async def keep_alive(transaction: Transaction, process: str) -> None:
    """Record a heartbeat early, without changing the generation."""
    await transaction.execute(
        """INSERT INTO abgate_processes (id, seen_at) VALUES ($1, {now})
           ON CONFLICT (id) DO UPDATE SET seen_at = excluded.seen_at""",
        process,
    )


async def mark_batch(transaction: Transaction, process: str, batch: int) -> None:
    await transaction.execute("UPDATE abgate_processes SET batch = $2 WHERE id = $1", process, batch)


async def deregister(transaction: Transaction, process: str) -> None:
    """Remove this process, and those that died more than a week ago."""
    await transaction.execute(
        "DELETE FROM abgate_processes WHERE id = $1 OR seen_at < {now} - 604800", process
    )


async def serving_peers(reader: Reader, exclude: str) -> set[str]:
    rows = await reader.fetch(f"{ALIVE} AND generation IS NOT NULL AND id <> $1", exclude)
    return {row[0] for row in rows}


async def lagging_peers(reader: Reader, generation: int, exclude: str) -> list[bool]:
    """For each process seen lately that still serves an older generation, whether it is known to be alive."""
    rows = await reader.fetch(
        f"""SELECT seen_at > {{now}} - {HEARTBEAT_TIMEOUT} FROM abgate_processes
            WHERE generation < $1 AND id <> $2 AND seen_at > {{now}} - 600""",
        generation,
        exclude,
    )
    return [bool(row[0]) for row in rows]
