"""The SQLite driver: WAL mode, one connection that writes and one that reads."""

import asyncio
import re
import sqlite3
from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import asynccontextmanager, contextmanager, suppress
from functools import lru_cache
from itertools import chain
from pathlib import Path
from time import monotonic

import aiosqlite

from abgate.errors import StoreError
from abgate.store.database import LOCK_TIMEOUT, Database, Row, Transaction, storable

_MACROS = {"{id}": "INTEGER PRIMARY KEY", "{now}": "((julianday('now') - 2440587.5) * 86400)"}
_ROWS_A_STATEMENT = (256, 32, 4, 1)
_CHECKPOINT_ATTEMPTS = 10
_SETTINGS = (
    "page_size = 2048",  # for a new file; under light traffic a commit changes a few bytes of each page
    "journal_mode = WAL",
    "wal_autocheckpoint = 2000",
    "synchronous = FULL",
    "cache_size = -8192",  # KiB: enough that a large batch writes each page of an index once
    "secure_delete = ON",  # FAST would leave the text of an expired capture in the free pages
    f"journal_size_limit = {64 << 20}",  # or the log stays as large as a long backup once made it
)


class _Connection(Transaction):
    def __init__(self, connection: aiosqlite.Connection) -> None:
        self.connection = connection

    async def fetch(self, sql: str, *values: object) -> Sequence[Row]:
        return await self.run(_translated(sql), [*map(storable, values)])

    async def has_table(self, name: str) -> bool:
        return bool(await self.fetch("SELECT 1 FROM sqlite_master WHERE name = $1", name))

    async def insert_storable(
        self, table: str, columns: Sequence[str], rows: Sequence[Row], on_conflict: str = ""
    ) -> None:
        # Insert many rows per statement, since each statement contends for the GIL with the event loop, and
        # make few calls, since each one waits for an iteration of that loop.
        one, done = f"({','.join('?' * len(columns))})", 0
        for size in _ROWS_A_STATEMENT:
            if starts := range(done, len(rows) - size + 1, size):
                values = ",".join([one] * size)
                sql = f"INSERT INTO {table} ({', '.join(columns)}) VALUES {values} {on_conflict}"
                groups = [[*chain.from_iterable(rows[start : start + size])] for start in starts]
                with _as_store_errors():
                    await self.connection.executemany(sql, groups)
                done += size * len(starts)

    async def continue_ids(self, table: str) -> None:
        """SQLite always goes on after the largest."""

    async def run(self, sql: str, values: Sequence[object] = ()) -> Sequence[Row]:
        with _as_store_errors():
            return await self.connection.execute_fetchall(sql, values)  # type: ignore[return-value]

    async def run_when_free(self, sql: str, deadline: float) -> None:
        """Poll for the lock: the busy timeout backs off until it starves, and WAL mode ignores it."""
        while True:
            try:
                await self.run(sql)
            except StoreError as error:
                is_busy = getattr(error.__cause__, "sqlite_errorname", "").startswith("SQLITE_BUSY")
                if not is_busy or monotonic() > deadline:
                    raise
                await asyncio.sleep(0.002)
            else:
                return


class Sqlite(Database):
    def __init__(self, path: Path, writer: _Connection, reader: _Connection) -> None:
        self._path = path
        self._writer = writer
        self._reader = reader
        self._writing = asyncio.Lock()

    @classmethod
    async def connect(cls, path: Path, *, long_running: bool = False) -> "Sqlite":
        try:
            if not path.exists():
                path.parent.mkdir(parents=True, exist_ok=True)
                path.touch(mode=0o600)  # it holds users' comments
            writer = await aiosqlite.connect(path, isolation_level=None, timeout=0.02)
            # An insert of many rows keeps a copy of each page that it changes, by default in a file.
            if not long_running:  # a migration sorts whole tables, which may not fit in memory
                await writer.execute("PRAGMA temp_store = MEMORY")
            reader = await aiosqlite.connect(path, isolation_level=None, timeout=LOCK_TIMEOUT)
        except (OSError, sqlite3.Error) as error:
            raise StoreError(f"the store cannot be opened: {error}") from None
        return cls(path, _Connection(writer), _Connection(reader))

    async def fetch(self, sql: str, *values: object) -> Sequence[Row]:
        return await self._reader.fetch(sql, *values)

    async def has_table(self, name: str) -> bool:
        return await self._reader.has_table(name)

    async def prepare(self) -> None:
        for setting in _SETTINGS:
            await self._writer.run_when_free(f"PRAGMA {setting}", monotonic() + 5 * LOCK_TIMEOUT)

    @asynccontextmanager
    async def write(self) -> AsyncIterator[Transaction]:
        deadline = monotonic() + LOCK_TIMEOUT
        async with self._sole_writer():
            try:
                await self._writer.run_when_free("BEGIN IMMEDIATE", deadline)
                yield self._writer
                await self._writer.run("COMMIT")
            except BaseException:  # a cancelled statement still runs, so even a cancelled BEGIN needs this
                with suppress(sqlite3.Error):
                    await self._writer.connection.rollback()
                raise

    async def size(self) -> int:
        size = await self.fetch_value(
            "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size"
        )
        with suppress(OSError):
            size += Path(f"{self._path}-wal").stat().st_size
        return int(size)

    async def erase_deleted(self) -> bool:
        """`secure_delete` zeroes a page, but the write-ahead log keeps the page's earlier versions."""
        for _ in range(_CHECKPOINT_ATTEMPTS):
            async with self._sole_writer():
                [(is_busy, _, _)] = await self._writer.run("PRAGMA wal_checkpoint(TRUNCATE)")
            if not is_busy:
                return True
            await asyncio.sleep(0.05)
        return False

    @asynccontextmanager
    async def _sole_writer(self) -> AsyncIterator[None]:
        try:
            async with asyncio.timeout(LOCK_TIMEOUT):
                await self._writing.acquire()
        except TimeoutError:
            raise StoreError("the store cannot be used: database is locked") from None
        try:
            yield
        finally:
            self._writing.release()

    async def close(self) -> None:
        await self._reader.connection.close()
        await self._writer.connection.close()


@contextmanager
def _as_store_errors() -> Iterator[None]:
    try:
        yield
    except (sqlite3.IntegrityError, sqlite3.DataError, sqlite3.ProgrammingError):
        raise  # caused by the data, so a retry would not help
    except sqlite3.Error as error:
        raise StoreError(f"the store cannot be used: {error}") from error


@lru_cache(maxsize=256)
def _translated(sql: str) -> str:
    for macro, meaning in _MACROS.items():
        sql = sql.replace(macro, meaning)
    return re.sub(r"\$(\d+)", r"?\1", sql)
