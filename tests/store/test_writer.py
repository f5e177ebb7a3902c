import asyncio
from contextlib import asynccontextmanager

import pytest

from abgate.errors import StoreError
from abgate.store.schema import open_database
from tests.harness import eventually
from tests.store.rows import assignment, capture, request_ids, score, settled, tally, writing


class Wrapped:
    """A real database, with `before` and `after` called around each commit."""

    def __init__(self, database, before=lambda: None, after=lambda: None):
        self._database, self._before, self._after = database, before, after

    def __getattr__(self, name):
        return getattr(self._database, name)

    @asynccontextmanager
    async def write(self):
        async with self._database.write() as transaction:
            yield transaction
            self._before()
        self._after()


@pytest.mark.parametrize("moment", ["before", "after"])
async def test_each_row_is_written_once_whether_the_commit_or_its_reply_is_lost(database, moment):
    losses = [True, True, False, True]

    def lose():
        if losses and losses.pop(0):
            raise StoreError("the connection was reset")

    ids = [f"r{number}" for number in range(2500)]
    async with writing(Wrapped(database, **{moment: lose})) as writer:
        for request_id in ids:
            writer.put(assignment(request_id))
    assert not losses
    assert await request_ids(database) == ids
    assert (await tally(database)).counts["assigned"].requests == 2500


async def test_rows_wait_for_a_locked_store_and_overflow_is_counted(database, store, caplog):
    async def has_given_up_once():
        return "Rows wait in memory" in caplog.text

    async with open_database(store) as other, writing(database, limit=100) as writer:
        async with other.write():
            for number in range(60):
                writer.put(assignment(f"r{number}"))
            await eventually(has_given_up_once)
            for number in range(60, 130):
                writer.put(assignment(f"r{number}"))
            assert writer.depth == 100
        await writer.flush(timeout=30)
        await writer.flush(timeout=30)  # the first may have joined a try that began under the lock
        assert await request_ids(database) == [f"r{number}" for number in range(100)]
    assert sum(writer.dropped) == 30


async def test_large_records_fill_the_queue_by_their_size(database):
    async with writing(database, limit=100) as writer:
        for number in range(5):
            writer.put(capture(f"r{number}"), extra_weight=49)
    assert await request_ids(database, "ai_captures") == ["r0", "r1"]
    assert sum(writer.dropped) == 3


async def test_written_records_make_room_though_the_queue_is_never_empty(database):
    waiting = [capture(f"r{number}") for number in range(20)]

    def another_arrives():
        if waiting:
            writer.put(waiting.pop(), extra_weight=20)

    async with writing(Wrapped(database, before=another_arrives), limit=100) as writer:
        another_arrives()
    assert not writer.dropped
    assert len(await request_ids(database, "ai_captures")) == 20


@pytest.mark.parametrize(
    "fault",
    [
        {"consumer": "a\0b"},
        {"consumer": "\ud83d"},
        {"input_tokens": 10**30},
        {"status": 2**40},
        {"latency_ms": float("nan")},
        {"cost": float("inf")},
        {"cost": 1e200},
        {"model": None},
    ],
    ids=ascii,
)
async def test_one_refused_row_blocks_no_other(database, fault):
    ids = [f"r{number}" for number in range(150)]
    async with writing(database) as writer:
        for request_id in ids[:100]:
            writer.put(assignment(request_id, **fault if request_id == "r37" else {}))
        await settled(writer, database)
        for request_id in ids[100:]:
            writer.put(assignment(request_id))
    stored = await request_ids(database)
    assert [each for each in stored if each != "r37"] == [each for each in ids if each != "r37"]
    assert len(stored) + sum(writer.dropped) == 150
    counted = [each for each in stored if each != "r37" or not fault.keys() & {"cost", "latency_ms"}]
    assert (await tally(database)).counts["assigned"].requests == len(counted)  # no sum holds such a figure


async def test_odd_text_in_a_capture_is_mended_rather_than_lost(database):
    async with writing(database) as writer:
        writer.put(capture("a", output="nul \0, half \ud83d, whole 😀"))
        writer.put(score("a"))
    assert await database.fetch_value("SELECT output FROM ai_captures") == "nul �, half �, whole 😀"
    assert await database.fetch_value("SELECT passed FROM ai_online_scores") == 1


async def test_a_cancelled_transaction_leaves_nothing_and_frees_the_lock(database):
    entered = asyncio.Event()

    async def write_and_hang():
        async with database.write() as transaction:
            await transaction.execute("UPDATE abgate_state SET generation = 7")
            entered.set()
            await asyncio.Future()

    task = asyncio.create_task(write_and_hang())
    await entered.wait()
    task.cancel()
    async with database.write() as transaction:
        assert await transaction.fetch_value("SELECT generation FROM abgate_state") == 0
