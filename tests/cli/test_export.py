import asyncio
import csv
import json
import random
from collections import defaultdict
from statistics import fmean

import pytest

from abgate.cli import main
from tests.harness import eventually, make_config


@pytest.fixture
def export(tmp_path):
    async def export(*flags, name="out.jsonl", status=0):
        command = ["export", "-c", str(tmp_path / "abgate.yaml"), "--experiment", "tone", *flags]
        assert await asyncio.to_thread(main, [*command, "--output", str(tmp_path / name)]) == status
        if status:
            return None
        with (tmp_path / name).open(newline="", encoding="utf-8") as file:
            return list(csv.DictReader(file) if name.endswith(".csv") else map(json.loads, file))

    return export


def means(rows, column):
    """As a notebook would: the mean over units of each unit's mean."""
    by_unit = defaultdict(lambda: defaultdict(list))
    for row in rows:
        if row[column] not in (None, ""):
            by_unit[row["variant"]][row["unit"]].append(float(row[column]))
    return {variant: fmean(map(fmean, units.values())) for variant, units in by_unit.items()}


async def results(gateway, field):
    found = await gateway.admin("GET", "/ab-tests/tone")
    return pytest.approx({variant["name"]: variant[field] for variant in found["variants"]})


async def traffic(gateway, *, own_ids=True):
    """Users who come back, rate some answers, change their minds, and reuse a request's id."""
    chance = random.Random(1)
    for number in range(70):
        request_id = f"r{number % 60}" if own_ids else None
        answer = await gateway.chat(user=f"user-{number % 20}", request_id=request_id)
        for _ in range(chance.choice([0, 1, 1, 2])):
            label = chance.choice(["thumbs_up", "thumbs_down"])
            feedback = {"request_id": answer.headers["x-request-id"], "label": label}
            await gateway.admin("POST", "/feedback", feedback)


@pytest.mark.parametrize("assign_by", ["user", "request_id"])
async def test_the_rows_give_the_tests_own_means(serve, provider, export, assign_by, store):
    gateway = await serve(test={"assign_by": assign_by}, store=str(store))
    await traffic(gateway, own_ids=assign_by == "user")
    expected = await results(gateway, "mean")
    requests, units = await export(name="out.csv"), await export("--units")
    assert (len(requests), len(units)) == (70, 20 if assign_by == "user" else 70)
    assert means(requests, "thumbs") == expected and means(units, "thumbs") == expected
    assert means(units, "cost") == await results(gateway, "cost_per_unit")


async def test_a_unit_without_an_outcome_has_a_zero(serve, export):
    metrics = {"cost": {"per_unit": "sum", "cap": 50}}
    gateway = await serve(
        test={"assign_by": "user", "metric": "cost", "keep_unit_ids": True}, metrics=metrics
    )
    await traffic(gateway)
    outcomes = [{"unit": f"user-{number}", "metric": "cost", "value": 10 * number} for number in range(1, 9)]
    await gateway.admin("POST", "/outcomes", {"outcomes": outcomes})
    expected = await results(gateway, "mean")
    units = await export("--units")
    values = {row["unit_id"]: row["outcome_cost"] for row in units}
    assert [values[f"user-{number}"] for number in (0, 2, 8)] == [0, 20, 50]
    assert means(units, "outcome_cost") == expected and means(await export(), "outcome_cost") == expected


@pytest.mark.parametrize(
    ("test", "kept"),
    [
        ({"assign_by": "user", "keep_unit_ids": True}, "private"),
        ({"assign_by": "user"}, None),
        ({"assign_by": "conversation", "keep_unit_ids": True}, None),
    ],
)
async def test_the_applications_id_is_stored_only_when_asked_for(serve, export, tmp_path, test, kept):
    gateway = await serve(test=test)
    await gateway.assignments(await gateway.chat("private", user="private"))
    assert [row["unit_id"] for row in (*await export(), *await export("--units"))] == [kept] * 2
    assert any(b"private" in path.read_bytes() for path in tmp_path.glob("*.db*")) == bool(kept)


async def test_rows_can_be_limited_to_a_time_or_a_revision(serve, provider, export, capsys):
    gateway = await serve()
    await gateway.chat()
    await gateway.reload(make_config(provider.url, test={"assign_by": "user"}))
    (later,) = await gateway.assignments(await gateway.chat(user="ann"))
    first, _ = [row["revision"] for row in await export("--revision", "all", "--since", "2020-01-01")]
    for flags, revision in [
        ([], later["revision"]),
        (["--revision", "all", "--since", str(later["created_at"])], later["revision"]),
        (["--revision", first[:8]], first),
    ]:
        for units in ([], ["--units"]):
            assert [row["revision"] for row in await export(*flags, *units)] == [revision]
    assert f"--revision also takes {first} or all" in capsys.readouterr().err


async def test_only_evidence_fills_a_metrics_column(serve, provider, export):
    provider.respond = lambda received: received.question

    def config(word):
        scores = {"kind": {"scorer": "contains", "expected": word}}
        made = make_config(provider.url, test={"assign_by": "user", "online_scores": scores})
        made["ai"]["experiments"]["ab_tests"]["tone"]["variants"][1] |= {"weight": 0, "shadow": 1}
        return made

    async def scored(count):
        async def is_stored():
            return await gateway.query("SELECT count(*) FROM ai_online_scores") == [(count,)]

        await eventually(is_stored)

    gateway = await serve(config("thanks"))
    await gateway.chat("please", user="before the score changed")
    await scored(2)
    await gateway.reload(config("please"))
    await gateway.chat("please", user="ann")
    await gateway.chat("now")
    await scored(5)
    rows = [(row["role"], row["kind"]) for row in await export()]
    assert rows == [("assigned", None), ("assigned", 1), ("unkeyed", None)]


async def test_an_ended_test_keeps_its_segments(serve, provider, export):
    gateway = await serve(test={"assign_by": "user", "segments": {"plan": "header:X-Plan"}})
    await gateway.assignments(await gateway.chat(user="ann", headers={"X-Plan": "gold"}))
    ended = make_config(provider.url)
    del ended["ai"]["experiments"]["ab_tests"], ended["ai"]["models"]["chat"]
    await gateway.reload(ended)
    assert [row["segment_plan"] for row in await export("--units")] == ["gold"]


@pytest.mark.parametrize(
    ("flags", "name", "message"),
    [
        (["--experiment", "toen"], "out.csv", "did you mean 'tone'"),
        (["--since", "01/02/2026"], "out.csv", "could be read two ways"),
        (["--revision", "zz"], "out.csv", "has no revision"),
        ([], "out.json", "name a .csv file"),
        ([], "out.parquet", "name a .csv file"),
        ([], "abgate.yaml", "is one of the inputs"),
        ([], "abgate.db", "is one of the inputs"),
    ],
)
async def test_bad_input_is_explained_and_writes_nothing(
    gateway, export, tmp_path, capsys, flags, name, message
):
    await export(*flags, name=name, status=2)
    assert message in capsys.readouterr().err and not list(tmp_path.glob("out*"))


async def test_an_export_does_not_replace_an_evals_dataset(serve, export, tmp_path):
    (tmp_path / "cases.csv").write_text("input,expected\nq,a\n")
    await serve(evals={"e": {"dataset": "cases.csv"}})
    await export(name="cases.csv", status=2)
    assert (tmp_path / "cases.csv").read_text() == "input,expected\nq,a\n"


async def test_rows_have_their_units_segment_and_their_online_scores(serve, provider, export):
    provider.respond = lambda received: received.messages[-1]["content"]
    scores = {"kind": {"scorer": "contains", "expected": "please"}}
    gateway = await serve(
        test={"assign_by": "user", "segments": {"plan": "header:X-Plan"}, "online_scores": scores}
    )
    for text, plan in [("please", "gold"), ("now", "free")]:
        await gateway.assignments(await gateway.chat(text, user="ann", headers={"X-Plan": plan}))

    async def both_scored():
        return await gateway.query("SELECT count(*) FROM ai_online_scores") == [(2,)]

    await eventually(both_scored)
    rows = [*await export(), *await export("--units")]
    assert [(row["segment_plan"], row["kind"]) for row in rows] == [("gold", 1), ("gold", 0), ("gold", 0.5)]
