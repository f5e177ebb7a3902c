"""What the store needs of a database. Two thin drivers give it; all other SQL is written once.

Placeholders are `$1`, `$2`. `{now}` is the database's clock, and `{id}` declares a generated key.
Writers take turns under one lock, across processes and hosts, so a transaction may read, decide and write.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from contextlib import AbstractAsyncContextManager
from functools import lru_cache
from typing import Any

import msgspec

Row = Sequence[Any]

LOCK_TIMEOUT = 2.0  # seconds to wait for the write lock, before StoreError
PAUSE_FOR_OTHER_WRITERS = 0.005  # seconds between the transactions of a long job


class Reader(ABC):
    """Every method raises StoreError while the database is locked, full or out of reach."""

    @abstractmethod
    async def fetch(self, sql: str, *values: object) -> Sequence[Row]: ...

    @abstractmethod
    async def has_table(self, name: str) -> bool: ...

    async def fetch_value(self, sql: str, *values: object) -> Any:
        rows = await self.fetch(sql, *values)
        return rows[0][0] if rows else None

    async def fetch_among(self, sql: str, among: Sequence[object], *values: object) -> list[Row]:
        """Run a query that holds `IN ({among})`, in as many parts as the list needs."""
        rows: list[Row] = []
        for start in range(0, len(among), 512):
            part = list(among[start : start + 512])
            padded_length = 1 << (len(part) - 1).bit_length()  # so that few statements need preparing
            part += part[-1:] * (padded_length - len(part))
            rows += await self.fetch(
                sql.replace("{among}", placeholders(len(part), len(values))), *values, *part
            )
        return rows


class Transaction(Reader):
    async def execute(self, sql: str, *values: object) -> None:
        await self.fetch(sql, *values)

    async def insert(
        self, table: str, columns: Sequence[str], rows: Sequence[Row], on_conflict: str = ""
    ) -> None:
        """Insert many rows. `on_conflict` is an ON CONFLICT clause; no two of the rows may share a key."""
        await self.insert_storable(table, columns, [[*map(storable, row)] for row in rows], on_conflict)

    @abstractmethod
    async def insert_storable(
        self, table: str, columns: Sequence[str], rows: Sequence[Row], on_conflict: str = ""
    ) -> None:
        """Like `insert`, for rows whose values have already been passed through `storable`."""

    @abstractmethod
    async def continue_ids(self, table: str) -> None:
        """Make generated keys go on after those that were copied in."""


class Database(Reader):
    """Its own `fetch` reads what is committed, and never waits for a writer."""

    @abstractmethod
    def write(self) -> AbstractAsyncContextManager[Transaction]:
        """A transaction that holds the write lock. It is committed, durably, unless its block raises."""

    @abstractmethod
    async def prepare(self) -> None:
        """Make whatever lasting settings the database needs, once its schema is known to be ours."""

    @abstractmethod
    async def size(self) -> int:
        """The bytes that the store takes on disk."""

    @abstractmethod
    async def erase_deleted(self) -> bool:
        """Clear deleted rows out of the database's log. False if a reader is in the way for now."""

    @abstractmethod
    async def close(self) -> None: ...


@lru_cache(maxsize=64)
def placeholders(how_many: int, after: int = 0) -> str:
    return ", ".join(f"${number}" for number in range(after + 1, after + 1 + how_many))


def storable(value: Any) -> Any:
    """Make a value safe to store: no NUL, no lone surrogate, and no integer beyond 64 bits."""
    if isinstance(value, str):
        if not value.isascii():
            value = value.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
        return value.replace("\0", "\ufffd")
    if isinstance(value, int):
        return int(value) if abs(value) < 1 << 63 else None
    return value


def as_json(value: object) -> str:
    return msgspec.json.encode(value).decode()
