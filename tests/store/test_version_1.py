"""A store that release 0.1.0 filled opens whole."""

import json
import re
import shutil
from time import time

import pytest
import yaml

from abgate.store.schema import MIGRATIONS, open_database
from tests.cli.test_export import means
from tests.harness import abgate, eventually, in_process
from tests.store.version_1 import scenario
from tests.store.version_1.scenario import FOLDER, INTERRUPTED_RUN, USERS, WAITING_FOR

ANSWERS = json.loads((FOLDER / "answers.json").read_text())


def stored_tables():
    tables = []
    for line in map(json.loads, (FOLDER / "rows.jsonl").read_text().splitlines()):
        if isinstance(line, dict):
            tables.append((line["table"], line["columns"], []))
        else:
            tables[-1][2].append(line)
    return tables


@pytest.fixture
async def config(store, provider, tmp_path, monkeypatch):
    """The config of a gateway whose store is still in format 1."""
    async with open_database(store, MIGRATIONS[:1]) as database, database.write() as transaction:
        await transaction.execute("DELETE FROM abgate_state")
        for table, columns, rows in stored_tables():
            await transaction.insert(table, columns, rows)
            if "id" in columns and rows:
                await transaction.continue_ids(table)
        # Feedback that waits for its request expires, and the fixture must not.
        await transaction.execute("UPDATE ai_feedback SET created_at = $1 WHERE stage = 'waiting'", time())
    provider.respond = scenario.respond
    monkeypatch.setenv("PROVIDER_URL", provider.url)
    monkeypatch.setenv("STORE", store)
    return shutil.copy(FOLDER / "abgate.yaml", tmp_path)


def differences(then, now, where):
    """Fields may have been added, and a verdict's sentence reworded. All else is as it was."""
    if isinstance(then, dict) and isinstance(now, dict):
        reworded = {"reason"} if "winner" in then or "verdict" in then else set()
        for key in then.keys() - reworded:
            yield from differences(then[key], now.get(key, "missing"), f"{where}.{key}")
    elif re.search(r"attempts\[\d+]$", where) and then and now:  # a record written as a list
        yield from differences(dict(enumerate(then)), dict(enumerate(now)), where)
    elif isinstance(then, list) and isinstance(now, list) and len(then) == len(now):
        for index, pair in enumerate(zip(then, now, strict=True)):
            yield from differences(*pair, f"{where}[{index}]")
    elif now != (pytest.approx(then) if isinstance(then, float) else then):
        yield f"{where} was {then!r}, and is {now!r}"


async def test_results_revisions_rulings_and_records_are_the_same(config):
    for _ in ("upgrading", "upgraded"):
        async with in_process(config) as gateway:
            found = []
            for path, then in ANSWERS["pages"].items():
                if WAITING_FOR not in path:
                    found += differences(then, await gateway.admin("GET", path), path)
            verdict = await gateway.admin("POST", "/verdict", {"experiment": "launch"})
            assert [*found, *differences(ANSWERS["verdict"], verdict, "verdict")] == []


async def test_units_keep_their_variants_and_are_not_counted_again(config):
    async def counts():
        variants = (await gateway.admin("GET", "/ab-tests/tone"))["variants"]
        return sum(each["requests"] for each in variants), [each["units"] for each in variants]

    async with in_process(config) as gateway:
        requests, units = await counts()
        assert await scenario.variants_of_users(gateway) == ANSWERS["variants"]
        assert (await gateway.chat("1", model="launched")).headers["x-abgate-variant"] == "new"

        async def all_are_counted():
            return await counts() == (requests + len(USERS), units)

        await eventually(all_are_counted)


async def test_waiting_feedback_finds_its_request(config):
    async def joined():
        feedback = (await gateway.admin("GET", "/ab-tests/tone/feedback"))["feedback"]
        return WAITING_FOR in [each["request_id"] for each in feedback]

    async with in_process(config) as gateway:
        assert not await joined()
        await gateway.chat("1", user="newcomer", request_id=WAITING_FOR)
        await eventually(joined)


async def test_the_interrupted_run_is_resumed_without_asking_again(config, provider, tmp_path):
    status, _, complaints = await abgate("run", "-c", config, "--resume", INTERRUPTED_RUN, cwd=tmp_path)

    assert status == 0, complaints
    assert [request.question for request in provider.received] == ["4", "5"]
    async with in_process(config) as gateway:
        run = await gateway.admin("GET", f"/evals/runs/{INTERRUPTED_RUN}")
    assert (run["status"], run["done"]) == ("finished", 6)


async def test_its_promotion_now_outlasts_a_change_of_weights(config):
    async with in_process(config) as gateway:
        edited = yaml.safe_load(gateway.path.read_text())
        edited["ai"]["experiments"]["ab_tests"]["launch"]["variants"][0]["weight"] += 1

        (change,) = (await gateway.reload(edited))["changes"]

        assert "new stays promoted" in change


@pytest.mark.parametrize("flags", [[], ["--units"]])
async def test_an_export_gives_the_means_that_were_stored(config, tmp_path, flags):
    async with in_process(config) as gateway:
        tests = (await gateway.admin("GET", "/ab-tests"))["ab_tests"]
    for test in tests:
        chosen = ["--experiment", test["name"], "--revision", test["revision"], *flags]
        assert (await abgate("export", "-c", config, *chosen, "--output", tmp_path / "rows.jsonl"))[0] == 0
        rows = map(json.loads, (tmp_path / "rows.jsonl").read_text().splitlines())
        stored = {each["name"]: each["mean"] for each in test["variants"] if each["mean"] is not None}
        evidence = [row for row in rows if row.get("role", "assigned") == "assigned"]
        assert means(evidence, test["metric"]) == pytest.approx(stored)
