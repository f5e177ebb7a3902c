import random
import re
import sqlite3
from contextlib import closing
from time import time

from abgate.evidence.metrics import DAY
from abgate.store import retention
from abgate.store.browse import RequestFilter, browse
from abgate.store.feedback import Feedback, Inbox
from abgate.store.requests import read_request
from abgate.store.retention import Retention
from abgate.store.schema import open_database
from tests.harness import ADMIN_TOKEN, eventually
from tests.store.rows import assignment, capture, request_ids, score, tally, writing

LAST_MONTH = time() - 30 * DAY


async def test_old_rows_go_and_the_counts_stay(database):
    async with writing(database) as writer:
        for number in range(1300):
            writer.put(assignment(f"old{number}", created_at=LAST_MONTH))
            if number == 5:
                writer.put(assignment("clock ahead", created_at=time() + 1000 * DAY))
        writer.put(score("old0", created_at=LAST_MONTH))
        writer.put(assignment("new"))
        await Inbox(database).add(Feedback("old1", "thumbs_up"))
    before = await tally(database)

    await Retention(database).prune(None)
    assert len(await request_ids(database)) == 1302
    await Retention(database).prune(7)
    assert await request_ids(database) == ["clock ahead", "new"]
    assert await request_ids(database, "ai_online_scores") == []
    assert await request_ids(database, "ai_feedback") == ["old1"]
    assert await database.fetch_value("SELECT count(*) FROM ai_units") == 2
    assert not await database.fetch("SELECT 1 FROM ai_ratings")
    assert [each.request_id for each in (await browse(database, RequestFilter())).items] == [
        "new",
        "clock ahead",
    ]
    assert await tally(database) == before


async def test_a_unit_is_kept_for_as_long_as_it_comes_back(database):
    async with writing(database) as writer:
        writer.put(assignment("a", unit="ada", keyed_by="user", created_at=LAST_MONTH))
        writer.put(assignment("b", unit="ada", keyed_by="user"))
    await Retention(database).prune(7)
    async with writing(database) as writer:
        writer.put(assignment("c", unit="ada", keyed_by="user"))
    assert (await tally(database)).measures["drawn"].n == 1


async def test_units_that_stay_away_are_deleted_once_their_outcomes_are_due(database, monkeypatch):
    monkeypatch.setattr(retention, "_UNITS_AT_ONCE", 10)
    async with writing(database) as writer:
        for number in range(300):
            created_at = LAST_MONTH if number >= 200 else time()
            writer.put(assignment(f"{number:03}", keyed_by="conversation", created_at=created_at))
    before, pruning = await tally(database), Retention(database)

    for window_days, kept in ((28, 300), (7, 200)):
        for _ in range(4):
            await pruning.prune(7, window_days)
        assert await database.fetch_value("SELECT count(*) FROM ai_units") == kept
    assert await tally(database) == before


async def test_rows_that_arrive_while_two_processes_prune_are_kept(database, store, monkeypatch):
    async with writing(database) as writer:
        writer.put(capture("expired", lasts=-1))
    fetch = database.fetch

    async def overtaken(sql, *values):
        monkeypatch.undo()
        rows = await fetch(sql, *values)
        async with open_database(store) as other, writing(other) as writer:
            await Retention(other).prune(None)
            writer.put(capture("fresh"))
        return rows

    monkeypatch.setattr(database, "fetch", overtaken)
    await Retention(database).prune(None)
    assert await request_ids(database, "ai_captures") == ["fresh"]


async def test_an_expired_capture_is_hidden_at_once_and_then_deleted(database):
    async with writing(database) as writer:
        writer.put(capture("expired", lasts=-1))
        writer.put(capture("kept"))
    assert (await read_request(database, "expired")).captures == []
    await Retention(database).prune(None)
    assert await request_ids(database, "ai_captures") == ["kept"]


async def test_an_expired_capture_leaves_no_trace_in_any_file_of_an_open_store(tmp_path):
    def traces():
        return sum(file.read_bytes().count(b"a secret") for file in tmp_path.iterdir())

    path, draw = tmp_path / "abgate.db", random.Random(0)
    async with open_database(str(path)) as database:
        pruning = Retention(database)
        await pruning.prune(None)
        async with writing(database) as writer:
            for number in range(1500):
                writer.put(capture(f"r{number}", output="a secret " * draw.choice([1, 30, 1000]), lasts=-1))
                if number % 7 == 0:
                    writer.put(capture("kept"))
        with closing(sqlite3.connect(path)) as backup:  # which keeps the log from being cleared
            backup.execute("BEGIN")
            backup.execute("SELECT * FROM ai_captures").fetchone()
            await pruning.prune(None)
            assert traces()
        await pruning.prune(None)
        assert not traces()


async def test_a_gateway_prunes_by_itself_and_its_results_stay(serve, store):
    first = await serve(store=store)
    for number in range(20):
        await first.chat(request_id=f"r{number}")
        await first.admin("POST", "/feedback", {"request_id": f"r{number}", "label": "thumbs_up"})

    async def all_rated():
        results = await first.admin("GET", "/ab-tests/tone")
        return sum(each["rated_units"] for each in results["variants"]) == 20 and results

    async def pruned():
        return not await first.query("SELECT 1 FROM ai_experiment_assignments")

    before = await eventually(all_rated)
    second = await serve(store=store, retention_days=1e-9)
    await eventually(pruned)
    assert await second.admin("GET", "/ab-tests/tone") == before


async def test_a_metric_shows_the_size_of_the_store(serve, store):
    async with open_database(store) as database, writing(database) as writer:
        writer.put(capture("large", output=random.Random(0).randbytes(1_000_000).hex()))
    gateway = await serve(store=store)

    async def size():
        answer = await gateway.request("GET", "/metrics", headers={"Authorization": f"Bearer {ADMIN_TOKEN}"})
        return float(re.search(r"^abgate_store_size_bytes (.*)", await answer.text(), re.MULTILINE)[1])

    assert 2e6 < await eventually(size) < 5e6
