import json
import sqlite3
from contextlib import closing

import pytest

from abgate.errors import StoreError
from abgate.store.copy import copy_store
from abgate.store.schema import open_database
from tests.harness import V2, abgate, in_process, make_config, write_config
from tests.store.rows import assignment, capture, request_ids, score, writing


@pytest.fixture
async def source(tmp_path):
    path = str(tmp_path / "abgate.db")
    async with open_database(path) as database, writing(database) as writer:
        for record in (assignment("a"), score("a"), capture("a")):
            writer.put(record)
    return path


async def contents(store, tables):
    async with open_database(store) as database:
        return {
            table: sorted(map(tuple, await database.fetch(f"SELECT * FROM {table}")), key=repr)
            for table in tables
        }


async def test_the_copy_is_whole_and_goes_on_serving(source, postgres, provider, serve, tmp_path):
    async with open_database(source) as database, writing(database) as writer:
        for number in range(5500):
            writer.put(assignment(f"bulk{number}", keyed_by="generated_id"))
    evals = {"echo": {"model": "small", "golden_set": [{"input": "hi", "expected": "You said: hi"}]}}
    running = "POST", "/evals/runs", {"eval": "echo", "experiment": "tone", "wait": True}
    path = write_config(tmp_path / "abgate.yaml", make_config(provider.url, evals=evals))
    async with in_process(path) as old:
        await old.chat(request_id="before")
        await old.admin("POST", "/feedback", {"request_id": "before", "label": "thumbs_up", "comment": "é"})
        await old.admin("PUT", "/prompt-overrides", {"prompt_name": "greeting", "version": "v2"})
        run = await old.admin("GET", f"/evals/runs/{(await old.admin(*running))['id']}")
        results = await old.admin("GET", "/ab-tests/tone")
    target = postgres.new_database()

    status, out, err = await abgate("copy-store", "-c", path, "--to", target, "--json")

    assert status == 0, err
    counts = json.loads(out)["tables"]
    with closing(sqlite3.connect(source)) as connection:
        tables = {row[0] for row in connection.execute("SELECT name FROM sqlite_master WHERE type = 'table'")}
    assert counts.keys() == tables - {"abgate_processes"}
    copied = await contents(target, counts)
    assert copied == await contents(source, counts)
    assert {table: len(rows) for table, rows in copied.items()} == counts

    new = await serve(store=target, evals=evals)
    assert await new.admin("GET", f"/evals/runs/{run['id']}") == run
    assert (await new.admin(*running))["id"] == run["id"] + 1
    assert await new.admin("GET", "/ab-tests/tone") == results
    await new.chat(model="helper")
    assert provider.received[-1].system == V2
    await new.chat(request_id="before")
    await new.admin("POST", "/feedback", {"request_id": "before", "label": "thumbs_down"})
    await new.admin("DELETE", "/prompt-overrides", {"prompt_name": "greeting"})
    variants = (await new.admin("GET", "/ab-tests/tone"))["variants"]
    assert [(each["requests"], each["units"], each["mean"]) for each in variants if each["units"]] == [
        (2, 1, 0)
    ]


async def test_a_target_that_holds_rows_is_refused(source, postgres):
    target = postgres.new_database()
    status, out, _ = await abgate("copy-store", "--from", source, "--to", target)
    assert (status, "The counts match" in out) == (0, True)
    status, _, err = await abgate("copy-store", "--from", source, "--to", target)
    assert (status, "copy into an empty database" in err) == (2, True)
    async with open_database(target) as database:
        assert await request_ids(database) == ["a"]


@pytest.mark.parametrize("side", ["source", "target"])
async def test_a_store_in_use_is_refused(source, postgres, serve, side):
    target = postgres.new_database()
    await serve(store=source if side == "source" else target)
    status, _, err = await abgate("copy-store", "--from", source, "--to", target)
    assert (status, f"using the {side} store" in err) == (2, True)


async def test_a_copy_that_breaks_off_keeps_nothing(source, postgres):
    def break_off(table, rows):
        if table == "ai_captures":
            raise StoreError("the connection was reset")

    async with open_database(source) as reading, open_database(postgres.new_database()) as target:
        with pytest.raises(StoreError):
            await copy_store(reading, target, break_off)
        assert await request_ids(target) == []
        assert (await copy_store(reading, target, lambda *_: None))["ai_captures"] == 1


async def test_what_is_no_store_is_refused_untouched(postgres, tmp_path):
    foreign, target = tmp_path / "shop.db", postgres.new_database()
    with closing(sqlite3.connect(foreign)) as connection:
        connection.execute("CREATE TABLE orders (id)")
    before = foreign.read_bytes()
    for arguments, message in (
        ((foreign, "--to", target), "not an abgate store"),
        ((tmp_path / "typo.db", "--to", target), "no such store"),
        ((foreign, "--to", tmp_path / "other.db"), "to a postgresql:// address"),
    ):
        status, _, err = await abgate("copy-store", "--from", *arguments)
        assert (status, message in err) == (2, True), err
    assert {file: file.read_bytes() for file in tmp_path.iterdir()} == {foreign: before}


async def test_outcomes_are_copied_and_still_count_once(postgres, provider, serve, tmp_path):
    keys = {"metrics": {"revenue": {"per_unit": "sum"}}, "test": {"assign_by": "user"}}
    order = {"unit": "ada", "metric": "revenue", "value": 5, "id": "first"}
    path = write_config(tmp_path / "abgate.yaml", make_config(provider.url, **keys))
    async with in_process(path) as old:
        await old.chat(user="ada", request_id="a")
        await old.admin("POST", "/outcomes", {"outcomes": [order]})
    target = postgres.new_database()

    assert (await abgate("copy-store", "-c", path, "--to", target))[0] == 0

    new = await serve(store=target, **keys)
    receipt = await new.admin("POST", "/outcomes", {"outcomes": [order, order | {"id": "second"}]})
    assert receipt == {"accepted": 1, "repeated": 1, "unmatched": 0}
    standings = (await new.admin("GET", "/ab-tests/tone"))["metrics"]["revenue"]["variants"]
    assert [each["mean"] for each in standings if each["units"]] == [10]
    listed = await new.admin("GET", "/requests?outcome=revenue")
    assert [each["request_id"] for each in listed["requests"]] == ["a"]
