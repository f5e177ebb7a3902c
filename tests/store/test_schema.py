import asyncio
import os
import signal
import sqlite3
import sys
from contextlib import closing

import pytest

from abgate.errors import StoreError
from abgate.store.schema import MIGRATIONS, open_database
from abgate.store.state import read_salt
from tests.store.rows import assignment, request_ids, tally, writing

OPENER = """
import asyncio, sys
from pathlib import Path
from abgate.store import postgres
from abgate.store import schema
from abgate.store import sqlite

async def main():
    async with schema.open_database(sys.argv[1], (*schema.MIGRATIONS, Path(sys.argv[2]))) as database:
        print(await database.fetch_value("SELECT salt FROM abgate_state"))

print("ready", flush=True)
input()
asyncio.run(main())
"""


@pytest.fixture
def newer(tmp_path):
    """The migrations of a later abgate."""
    path = tmp_path / "999_regions.sql"
    path.write_text(
        """-- A comment; with a semicolon.
        ALTER TABLE ai_experiment_assignments ADD COLUMN region TEXT NOT NULL DEFAULT 'eu';
        CREATE TABLE ai_regions (id {id}, name TEXT);
        INSERT INTO ai_regions (name) VALUES ('eu');
        """
    )
    return (*MIGRATIONS, path)


async def test_an_old_store_is_upgraded_with_all_that_it_holds(store, newer):
    async with open_database(store) as old, writing(old) as writer:
        salt = await read_salt(old)
        writer.put(assignment("a"))
    for _ in range(2):
        async with open_database(store, newer) as new:
            assert await new.fetch_value("SELECT region FROM ai_experiment_assignments") == "eu"
            assert await new.fetch_value("SELECT count(*) FROM ai_regions") == 1
            assert (await tally(new)).counts["assigned"].requests == 1
            assert await read_salt(new) == salt


async def test_a_store_is_not_upgraded_while_an_older_abgate_uses_it(store, newer, monkeypatch):
    monkeypatch.setattr("abgate.store.schema.HEARTBEAT_TIMEOUT", -1)
    async with open_database(store) as old:
        async with old.write() as transaction:
            await transaction.execute("INSERT INTO abgate_processes (id, seen_at) VALUES ('a', {now} + 999)")
        with pytest.raises(StoreError, match=r"an older abgate is using the store.*stop"):
            async with open_database(store, newer):
                pass
        assert not await old.has_table("ai_regions")


async def test_an_upgrade_outwaits_an_older_abgate_that_was_killed(store, newer):
    async with open_database(store) as old, old.write() as transaction:
        await transaction.execute("INSERT INTO abgate_processes (id, seen_at) VALUES ('a', {now} - 4)")
    async with open_database(store, newer) as new:
        assert await new.has_table("ai_regions")


async def test_a_migration_that_fails_leaves_the_old_schema(store, newer):
    async with open_database(store) as old, writing(old) as writer:
        writer.put(assignment("a"))
    newer[-1].write_text(newer[-1].read_text() + "SELECT * FROM no_such_table;")
    with pytest.raises(StoreError, match="no_such_table"):
        async with open_database(store, newer):
            pass
    async with open_database(store) as old:
        assert not await old.has_table("ai_regions")
        assert await request_ids(old) == ["a"]


PYTHON_MIGRATION = """
import os, signal

async def migrate(transaction):
    await transaction.execute("CREATE TABLE ai_regions (name TEXT)")
    await transaction.insert("ai_regions", ["name"], [["eu" * 5000]] * 500)  # more than SQLite's cache holds
    await transaction.execute("UPDATE ai_experiment_assignments SET request_id = request_id || '!'")
    if os.environ.get("KILL_MIGRATION"):
        os.kill(os.getpid(), signal.SIGKILL)
"""


async def test_a_python_migration_that_is_killed_leaves_a_store_that_opens(store, tmp_path):
    async with open_database(store) as old, writing(old) as writer:
        writer.put(assignment("a"))
    migration = tmp_path / "999_regions.py"
    migration.write_text(PYTHON_MIGRATION)
    pipe, environment = asyncio.subprocess.PIPE, {**os.environ, "KILL_MIGRATION": "1"}
    host = await asyncio.create_subprocess_exec(
        sys.executable, "-c", OPENER, store, migration, stdin=pipe, stdout=pipe, env=environment
    )
    await host.communicate(b"\n")
    assert host.returncode == -signal.SIGKILL
    async with open_database(store) as old:
        assert not await old.has_table("ai_regions")
        assert await request_ids(old) == ["a"]
    for _ in range(2):
        async with open_database(store, (*MIGRATIONS, migration)) as new:
            assert await new.fetch_value("SELECT count(*) FROM ai_regions") == 500
            assert await request_ids(new) == ["a!"]


async def test_a_newer_store_is_refused(store, newer):
    async with open_database(store, newer):
        pass
    with pytest.raises(StoreError, match=r"newer abgate.*upgrade abgate"):
        async with open_database(store):
            pass
    async with open_database(store, newer) as database:
        assert await database.fetch_value("SELECT schema_version FROM abgate_state") == len(newer)


@pytest.mark.parametrize("journal", ["WAL", "DELETE"])
async def test_a_newer_file_stays_byte_for_byte(tmp_path, newer, journal):
    path = tmp_path / "store" / "abgate.db"
    async with open_database(str(path), newer):
        pass
    with closing(sqlite3.connect(path)) as connection:
        connection.execute(f"PRAGMA journal_mode = {journal}")
    before = path.read_bytes()
    with pytest.raises(StoreError, match="newer abgate"):
        async with open_database(str(path)):
            pass
    assert {file: file.read_bytes() for file in path.parent.iterdir()} == {path: before}


async def test_hosts_that_start_together_migrate_once(store, newer):
    pipe = asyncio.subprocess.PIPE
    hosts = [
        await asyncio.create_subprocess_exec(
            sys.executable, "-c", OPENER, store, newer[-1], stdin=pipe, stdout=pipe
        )
        for _ in range(4)
    ]
    for host in hosts:
        await host.stdout.readline()
    salts = await asyncio.gather(*(host.communicate(b"\n") for host in hosts))
    assert [host.returncode for host in hosts] == [0] * 4
    assert len(set(salts)) == 1
    async with open_database(store, newer) as database:
        assert await database.fetch_value("SELECT count(*) FROM ai_regions") == 1
        assert await database.fetch_value("SELECT count(*) FROM abgate_state") == 1


async def test_a_new_file_is_private_and_in_wal_mode(tmp_path):
    async with open_database(str(tmp_path / "abgate.db")) as database:
        assert await read_salt(database)
        modes = {file.name: file.stat().st_mode & 0o777 for file in tmp_path.iterdir()}
    assert modes == dict.fromkeys(["abgate.db", "abgate.db-wal", "abgate.db-shm"], 0o600)


async def test_a_file_that_is_no_database_is_named_and_kept(tmp_path):
    path = tmp_path / "notes.txt"
    path.write_text("These are my notes. " * 100)
    with pytest.raises(StoreError, match=r"notes\.txt.*not a database"):
        async with open_database(str(path)):
            pass
    assert path.read_text() == "These are my notes. " * 100


@pytest.mark.parametrize(
    "rest", ["@127.0.0.1:{port}/missing", "@127.0.0.1:port/x", "/more@127.0.0.1:{port}/x"]
)
async def test_no_error_repeats_the_password(postgres, rest):
    with pytest.raises(StoreError) as raised:
        async with open_database("postgresql://localhost:hunter2" + rest.format(port=postgres.port)):
            pass
    assert "hunter2" not in str(raised.value)
