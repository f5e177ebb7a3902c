import asyncio

import pytest

from abgate.store.schema import open_database


@pytest.mark.parametrize("then", ["", "ON CONFLICT DO NOTHING"])
async def test_a_write_ends_at_whatever_step_it_is_cancelled(database, then):
    async def write(step):
        async with database.write() as transaction:
            rows = [(f"term {number}", step) for number in range(3000)]
            await transaction.insert("ai_request_blocks", ("term", "block"), rows[:60], then)
            inserting.set()
            await transaction.insert("ai_request_blocks", ("term", "block"), rows[60:], then)
            await asyncio.Event().wait()

    for step in range(12):
        inserting = asyncio.Event()
        writing = asyncio.create_task(write(step))
        await inserting.wait()
        for _ in range(step):
            await asyncio.sleep(0)
        writing.cancel()
        with pytest.raises(asyncio.CancelledError):
            await writing
    assert not await database.fetch("SELECT 1 FROM ai_request_blocks")


async def test_postgresql_looks_up_many_keys_by_index_in_a_table_that_it_has_not_analysed(postgres):
    units = [f"{number:016x}" for number in range(5000)]
    async with open_database(postgres.new_database()) as database, database.write() as transaction:
        await transaction.insert(
            "ai_units", ("unit", "revision", "readings"), [(u, "r", "{}") for u in units]
        )

        plan = await transaction.fetch_among(
            "EXPLAIN SELECT * FROM ai_units WHERE unit IN ({among})", units[:512]
        )

    assert any("Index Cond" in line for (line,) in plan)
