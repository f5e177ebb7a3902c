from time import time

from abgate.store.feedback import Feedback, Inbox
from abgate.store.requests import read_request
from abgate.store.retention import DAY, prune
from abgate.store.schema import open_database
from tests.harness import eventually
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

    await prune(database, None)
    assert len(await request_ids(database)) == 1302
    await prune(database, 7)
    assert await request_ids(database) == ["clock ahead", "new"]
    assert await request_ids(database, "ai_online_scores") == []
    assert await request_ids(database, "ai_feedback") == ["old1"]
    assert await database.fetch_value("SELECT count(*) FROM ai_units") == 3
    assert await tally(database) == before


async def test_a_unit_that_comes_back_after_pruning_is_still_one_unit(database):
    async with writing(database) as writer:
        writer.put(assignment("a", unit="ada", keyed_by="user", created_at=LAST_MONTH))
        writer.put(assignment("constant", created_at=LAST_MONTH))
        writer.put(assignment("constant"))
    await prune(database, 7)
    async with writing(database) as writer:
        writer.put(assignment("b", unit="ada", keyed_by="user"))
        writer.put(assignment("constant"))
    assert (await tally(database)).measures["drawn"].n == 2


async def test_rows_that_arrive_while_two_processes_prune_are_kept(database, store, monkeypatch):
    async with writing(database) as writer:
        writer.put(capture("expired", lasts=-1))
    fetch = database.fetch

    async def overtaken(sql, *values):
        monkeypatch.undo()
        rows = await fetch(sql, *values)
        async with open_database(store) as other, writing(other) as writer:
            await prune(other, None)
            writer.put(capture("fresh"))
        return rows

    monkeypatch.setattr(database, "fetch", overtaken)
    await prune(database, None)
    assert await request_ids(database, "ai_captures") == ["fresh"]


async def test_an_expired_capture_is_hidden_at_once_and_then_deleted(database):
    async with writing(database) as writer:
        writer.put(capture("expired", lasts=-1))
        writer.put(capture("kept"))
    assert (await read_request(database, "expired")).captures == []
    await prune(database, None)
    assert await request_ids(database, "ai_captures") == ["kept"]


async def test_an_expired_capture_leaves_no_trace_in_the_file(tmp_path):
    path = tmp_path / "abgate.db"
    async with open_database(str(path)) as database, writing(database) as writer:
        writer.put(capture("expired", output="a secret " * 10_000, lasts=-1))
    assert b"a secret" in path.read_bytes()
    async with open_database(str(path)) as database:
        await prune(database, None)
    assert b"a secret" not in path.read_bytes()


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
