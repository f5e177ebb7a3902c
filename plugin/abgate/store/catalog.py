"""The prompt versions and tests that are kept in the store instead of the config."""

from pathlib import Path

import msgspec

from abgate.catalog.stored import Stored, StoredTest, StoredVersion
from abgate.config.external import is_postgres
from abgate.store.database import Reader, Transaction, as_json
from abgate.store.schema import connected


async def read_stored(reader: Reader, known: Stored) -> Stored:
    """Versions never change or go, so only those after the `known` ones are read."""
    versions = await reader.fetch(
        "SELECT definition FROM ai_prompt_versions WHERE position >= $1 ORDER BY position",
        len(known.versions),
    )
    rows = await reader.fetch("SELECT definition FROM ai_stored_tests ORDER BY name")
    added = (msgspec.json.decode(text, type=StoredVersion) for (text,) in versions)
    tests = (msgspec.json.decode(text, type=StoredTest) for (text,) in rows)
    return Stored((*known.versions, *added), {test.name: test for test in tests})


async def peek_at_stored(store: str) -> Stored:
    """Nothing is stored where there is no store yet, or one from before there could be."""
    if not (is_postgres(store) or Path(store).is_file()):
        return Stored()
    async with connected(store, long_running=False) as database:
        return (
            await read_stored(database, Stored()) if await database.has_table("ai_stored_tests") else Stored()
        )


async def write_stored(transaction: Transaction, before: Stored, after: Stored) -> None:
    added = list(enumerate(after.versions))[len(before.versions) :]
    await transaction.insert(
        "ai_prompt_versions",
        ("position", "prompt_name", "version", "definition"),
        [(position, each.prompt_name, each.version, as_json(each)) for position, each in added],
    )
    for name in before.tests.keys() - after.tests.keys():
        await transaction.execute("DELETE FROM ai_stored_tests WHERE name = $1", name)
    await transaction.insert(
        "ai_stored_tests",
        ("name", "definition"),
        [(name, as_json(test)) for name, test in after.tests.items() if test != before.tests.get(name)],
        "ON CONFLICT (name) DO UPDATE SET definition = excluded.definition",
    )
