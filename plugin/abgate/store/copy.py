"""Copying an SQLite store into another database, whole or not at all."""

from collections.abc import Callable

from abgate.errors import InputError, StoreError
from abgate.store.database import Database, Reader, Transaction
from abgate.store.processes import ALIVE

_BATCH = 5000


async def copy_store(
    source: Database, target: Database, progress: Callable[[str, int], None]
) -> dict[str, int]:
    """Returns the rows of each table, as counted in both stores afterwards."""
    tables = [row[0] for row in await source.fetch("SELECT name FROM sqlite_master WHERE type = 'table'")]
    tables = [name for name in tables if name.startswith("ai_") or name == "abgate_state"]
    async with source.write() as reading:  # so that it does not change meanwhile
        await _require_unused(reading, "source")
        counts = {table: await count_rows(reading, table) for table in tables}
        async with target.write() as writing:
            await _require_unused(writing, "target")
            for table in tables:
                if table != "abgate_state" and await count_rows(writing, table):
                    raise InputError(f"the target already holds rows in {table}; copy into an empty database")
            await writing.execute("DELETE FROM abgate_state")
            for table in tables:
                await _copy_table(reading, writing, table, progress)
                if await count_rows(writing, table) != counts[table]:
                    raise StoreError(f"the counts of {table} differ after the copy, so none of it was kept")
    return counts


async def _require_unused(transaction: Transaction, side: str) -> None:
    if await transaction.fetch(ALIVE):
        raise InputError(f"an abgate is using the {side} store; stop it first, so that no row is missed")


async def _copy_table(
    reading: Transaction, writing: Transaction, table: str, progress: Callable[[str, int], None]
) -> None:
    columns = [row[0] for row in await reading.fetch("SELECT name FROM pragma_table_info($1)", table)]
    query = f"SELECT rowid, {', '.join(columns)} FROM {table} WHERE rowid > $1 ORDER BY rowid LIMIT {_BATCH}"
    after = copied = 0
    while rows := await reading.fetch(query, after):
        await writing.insert(table, columns, [row[1:] for row in rows])
        after, copied = rows[-1][0], copied + len(rows)
        progress(table, copied)
    if "id" in columns:
        await writing.continue_ids(table)


async def count_rows(reader: Reader, table: str) -> int:
    return int(await reader.fetch_value(f"SELECT count(*) FROM {table}"))
