"""Opening a store, and bringing its schema up to date through the numbered migrations.

A migration is a file of SQL statements, or a Python file with `async def migrate(transaction)`.
All the migrations that a store lacks run in one transaction, so an interrupted upgrade changes nothing.
"""

import asyncio
import re
import runpy
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path
from secrets import token_hex
from time import monotonic

from abgate.config.external import is_postgres
from abgate.errors import InputError, StoreError
from abgate.store.database import Database, Reader, Transaction
from abgate.store.processes import ALIVE, HEARTBEAT_TIMEOUT

_FOLDER = Path(__file__).with_name("migrations")
MIGRATIONS = tuple(sorted([*_FOLDER.glob("*.sql"), *_FOLDER.glob("*.py")]))
_MIGRATION_LOCK_TIMEOUT = 60  # seconds to wait for another process that is migrating


@asynccontextmanager
async def open_database(
    store: str, migrations: tuple[Path, ...] = MIGRATIONS, *, create: bool = True, long_running: bool = False
) -> AsyncIterator[Database]:
    """`store` is a path or a postgresql:// address. A database from a newer abgate is refused untouched.

    Without `create`, the store has to exist. A `long_running` one lets a statement take as long as it needs.
    """
    if not (create or is_postgres(store) or Path(store).is_file()):
        raise InputError(f"{store}: no such store; check the path, or start the gateway that creates it")
    async with connected(store, long_running=long_running) as database:
        try:
            version = await _version(database, len(migrations))
            if not (version or create):
                raise StoreError("this is not an abgate store, or no gateway has used it yet")
            await database.prepare()
            if version < len(migrations):
                await _require_no_older_process(database, len(migrations))
                async with connected(store, long_running=True) as migrating:  # an index may take minutes
                    await migrating.prepare()
                    await _migrate(migrating, migrations)
        except StoreError as error:
            raise StoreError(str(error) if is_postgres(store) else f"{store}: {error}") from None
        yield database


@asynccontextmanager
async def connected(store: str, *, long_running: bool) -> AsyncIterator[Database]:
    database = await _connect(store, long_running=long_running)
    try:
        yield database
    finally:
        await database.close()


async def _connect(store: str, *, long_running: bool) -> Database:
    if not is_postgres(store):
        from abgate.store.sqlite import Sqlite

        return await Sqlite.connect(Path(store), long_running=long_running)
    try:
        from abgate.store.postgres import Postgres
    except ImportError:
        raise InputError("a PostgreSQL store needs the extra `postgres`: pip install asyncpg") from None
    return await Postgres.connect(store, long_running=long_running)


async def _version(reader: Reader, newest: int) -> int:
    if not await reader.has_table("abgate_state"):
        return 0
    version: int = await reader.fetch_value("SELECT schema_version FROM abgate_state")
    if version > newest:
        raise StoreError(
            f"the store was written by a newer abgate (schema {version}, and this one knows {newest}); "
            "upgrade abgate, or name another store"
        )
    return version


async def _require_no_older_process(reader: Reader, newest: int) -> None:
    """Refuse to migrate under an older abgate, which would lose rows and stop its guardrails."""
    deadline = monotonic() + HEARTBEAT_TIMEOUT + 1  # one that was killed counts as alive for that long
    older = f"{ALIVE} AND (SELECT schema_version FROM abgate_state) < $1"
    while await reader.has_table("abgate_state") and await reader.fetch(older, newest):
        if monotonic() > deadline:
            raise StoreError(
                "an older abgate is using the store, which this one has to upgrade; stop that one first"
            )
        await asyncio.sleep(0.1)


async def _migrate(database: Database, migrations: tuple[Path, ...]) -> None:
    deadline, locked = monotonic() + _MIGRATION_LOCK_TIMEOUT, False
    while True:
        try:
            async with database.write() as transaction:
                locked = True
                return await _apply(transaction, migrations)
        except StoreError as error:
            if locked or "lock" not in str(error) or monotonic() > deadline:
                raise
        await asyncio.sleep(0.1)


async def _apply(transaction: Transaction, migrations: tuple[Path, ...]) -> None:
    version = await _version(transaction, len(migrations))  # another process may have been quicker
    for migration in migrations[version:]:
        await _run_migration(transaction, migration)
    if not version:
        await transaction.execute("INSERT INTO abgate_state VALUES (0, $1, 0, '{}')", token_hex(16))
    await transaction.execute("UPDATE abgate_state SET schema_version = $1", len(migrations))


async def _run_migration(transaction: Transaction, path: Path) -> None:
    if path.suffix == ".py":
        await runpy.run_path(str(path))["migrate"](transaction)
    else:
        for statement in re.sub(r"--.*", "", path.read_text("utf-8")).split(";")[:-1]:
            await transaction.execute(statement)
