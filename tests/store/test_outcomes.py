import random
from datetime import UTC, datetime
from time import time

import pytest

from abgate.config.load import load_config
from abgate.config.settings import OutcomeMetric
from abgate.evidence.metrics import DAY, outcome_metrics
from abgate.store import outcome_counts, request_index, unmatched
from abgate.store.browse import RequestFilter, browse
from abgate.store.counting_rules import CountingRules
from abgate.store.ledger import read_ledger
from abgate.store.outcomes import Receipt, Reported, add_outcomes
from abgate.store.retention import Retention
from abgate.store.schema import open_database
from abgate.traffic.outcome_reports import OutcomeReport, ReportReader
from abgate.traffic.units import unit_hash
from tests.harness import eventually, make_config
from tests.store.rows import REVISION, assignment, settled, writing

METRICS = outcome_metrics({"resolved": OutcomeMetric(), "revenue": OutcomeMetric(per_unit="sum", cap=500)})
DECLARED = {"resolved": {"per_unit": "any"}, "revenue": {"per_unit": "sum", "cap": 500}}
START = datetime(2025, 3, 3, 12, tzinfo=UTC).timestamp()


def request_of(user, **changes):
    fields = {"unit": unit_hash(user, b""), "keyed_by": "user", "created_at": START, "latency_ms": 0.0}
    return assignment(f"of {user}", **fields | changes)


async def report(database, *reports):
    reader = ReportReader(METRICS, b"")
    read = [Reported(reader.read(OutcomeReport(**each), "here"), each["unit"]) for each in reports]
    async with database.write() as transaction:
        return await add_outcomes(transaction, read, METRICS)


def order(unit, value, **more):
    return {"unit": unit, "metric": "revenue", "value": value, **more}


async def total(database, metric=METRICS["revenue"], revision=REVISION):
    return metric.sums((await read_ledger(database, revision)).tally("control").measures).total


@pytest.mark.parametrize("seed", range(3))
async def test_the_order_of_arrival_and_repeats_change_nothing(database, seed):
    draw = random.Random(seed)
    users = [f"user {number}" for number in range(30)]
    arrivals, spent = [request_of(user) for user in users], dict.fromkeys(users, 0)
    for number in range(90):
        user, value = draw.choice(users), draw.choice([5, 20, 450])
        at = START + draw.choice([-60, 60, 6 * DAY, 8 * DAY])
        slip = order(draw.choice(users), 1e9, id=number, at=at - 5)
        arrivals += [slip, *[order(user, value, id=number, at=at)] * draw.choice([1, 2])]
        spent[user] += value if START < at < START + 7 * DAY else 0
    draw.shuffle(arrivals)

    receipt = Receipt()
    async with writing(database) as writer:
        writer.rules = CountingRules(outcomes=METRICS)
        for start in range(0, len(arrivals), 25):
            batch = arrivals[start : start + 25]
            receipt += await report(database, *(each for each in batch if isinstance(each, dict)))
            for row in (each for each in batch if not isinstance(each, dict)):
                writer.put(row)
            await settled(writer, database)

    sums = METRICS["revenue"].sums((await read_ledger(database, REVISION)).tally("control").measures)
    capped = [min(each, 500) for each in spent.values()]
    assert (sums.n, sums.total, sums.squares) == (30, sum(capped), sum(each**2 for each in capped))
    assert (receipt.accepted, receipt.repeated) == (90, len(arrivals) - 120)


@pytest.mark.parametrize(
    ("at", "counts"),
    [
        ("2025-03-02", False),
        ("2025-03-03", True),
        ("2025-03-03T11:59:58Z", False),
        ("2025-03-03T12:00:00Z", True),
        ("2025-03-10", True),
        ("2025-03-10T12:00:01Z", False),
    ],
)
async def test_the_window_runs_from_the_start_of_the_first_request(database, at, counts):
    async with writing(database) as writer:
        writer.put(request_of("ada", created_at=START + 0.5, latency_ms=30_000.0))
        writer.put(request_of("ada", created_at=START + 5 * DAY))

    assert await report(database, order("ada", 1, at=at)) == Receipt(accepted=1)
    assert await total(database) == counts


async def test_a_correction_without_a_time_stays_in_the_window(database):
    async with writing(database) as writer:
        writer.put(request_of("ada"))
    await report(database, order("ada", 50, id="a", at=START + 60))

    assert await report(database, order("ada", "12,50", id="a")) == Receipt(repeated=1)
    assert await total(database) == 12.5


async def test_an_outcome_counts_in_every_test_that_has_its_unit(database):
    async with writing(database) as writer:
        writer.put(request_of("ada"))
        writer.put(request_of("ada", experiment="other", revision="rev2"))
        writer.put(request_of("grace", role="unexposed"))

    receipt = await report(database, order("ada", 5, at=START), order("grace", 7, at=START))

    assert receipt == Receipt(accepted=2, unmatched=1)
    assert (await total(database), await total(database, revision="rev2")) == (5, 5)


async def test_a_changed_rule_is_applied_to_what_is_stored(database, monkeypatch):
    monkeypatch.setattr(outcome_counts, "_RECOUNTED_AT_ONCE", 2)
    async with writing(database) as writer:
        for user in "abcde":
            writer.put(request_of(user))
    await report(database, *(order(user, 100, at=START) for user in "abcde"))
    lower_cap = outcome_metrics({"revenue": OutcomeMetric(per_unit="sum", cap=30)})

    while await outcome_counts.recount(database, lower_cap):
        pass

    assert await total(database, lower_cap["revenue"]) == 150


async def test_outcomes_go_with_their_units_and_unmatched_ones_are_bounded(database, monkeypatch):
    async def kept():
        return [row[0] for row in await database.fetch("SELECT value FROM ai_outcomes ORDER BY value")]

    monkeypatch.setattr(unmatched, "MAX_OUTCOMES", 2)
    async with writing(database) as writer:
        writer.put(request_of("ada"))
    for value, user in enumerate(["ada", "w", "x", "y", "z"], 1):
        await report(database, order(user, value, at=START))

    await Retention(database).prune(None)
    assert await kept() == [1, 4, 5]
    monkeypatch.setattr(unmatched, "OUTCOME_DAYS", 0)
    await Retention(database).prune(None)
    assert await kept() == [1]
    await Retention(database).prune(7)
    assert (await kept(), await total(database)) == ([], 1)


async def resolved_units(gateway):
    [(revision,)] = await gateway.query("SELECT revision FROM ai_tallies")
    async with open_database(load_config(gateway.path).experiments.store) as database:
        tallies = (await read_ledger(database, revision)).tallies.values()
    return sum(METRICS["resolved"].sums(tally.measures).total for tally in tallies)


async def test_the_route_counts_early_outcomes_and_stores_no_raw_id(serve, store):
    gateway = await serve(store=store, metrics=DECLARED, test={"assign_by": "user", "metric": "resolved"})
    await gateway.chat(user="ada@example.com")
    outcomes = [
        {"unit": "ada@example.com", "metric": "resolved", "value": True, "id": "ada@example.com"},
        {"unit": 17, "metric": "resolved", "at": time() + 60},
        {"unit": "grace", "metric": "resolved"},
    ]

    receipt = await gateway.admin("POST", "/outcomes", {"outcomes": outcomes})
    for user in ("17", "grace", "silent"):
        await gateway.chat(user=user)

    assert receipt == {"accepted": 3, "repeated": 0, "unmatched": 2}

    async def all_counted():
        return await resolved_units(gateway) == 3

    await eventually(all_counted)
    assert "ada@" not in str(await gateway.query("SELECT * FROM ai_outcomes"))
    listed = await gateway.admin("GET", "/requests?outcome=resolved")
    assert len(listed["requests"]) == 3


async def test_a_generated_id_is_matched_even_if_the_metric_was_declared_later(serve, provider):
    gateway = await serve()
    request_id = (await gateway.chat()).headers["x-request-id"]
    await gateway.assignments(request_id)
    await gateway.reload(make_config(provider.url, metrics=DECLARED))

    receipt = await gateway.admin(
        "POST", "/outcomes", {"outcomes": [{"unit": request_id, "metric": "resolved"}]}
    )

    assert receipt["unmatched"] == 0
    assert await resolved_units(gateway) == 1


@pytest.mark.parametrize(
    "fault", [{"metric": "resloved"}, {"value": "lots"}, {"at": "04/03/2026"}, {"unit": ""}, {"time": 1}]
)
async def test_a_bad_outcome_is_named_and_nothing_of_its_batch_is_stored(serve, fault):
    gateway = await serve(metrics=DECLARED)
    good = {"unit": "ada", "metric": "resolved"}

    answer = await gateway.admin("POST", "/outcomes", {"outcomes": [good, good | fault]}, status=400)

    assert "outcomes[1]" in answer["error"]["message"]
    assert await gateway.query("SELECT 1 FROM ai_outcomes") == []


async def test_a_request_that_is_keyed_by_its_conversation_gets_outcomes_under_its_id(serve, provider):
    gateway = await serve(make_config(provider.url, kind="anthropic", metrics=DECLARED))
    turn = {"messages": [{"role": "user", "content": "Hello"}], "thinking": {"type": "adaptive"}}
    answer = await gateway.request("POST", "/v1/messages", json={"model": "chat", "max_tokens": 9, **turn})
    outcome = {"unit": answer.headers["x-request-id"], "metric": "resolved"}

    assert (await gateway.admin("POST", "/outcomes", {"outcomes": [outcome]}))["unmatched"] == 0
    assert await resolved_units(gateway) == 1


@pytest.mark.parametrize("common", [8192, 8, 2], ids=["rare", "many requests", "many outcomes"])
async def test_an_outcome_lists_its_units_requests_whenever_metrics_were_declared(
    database, monkeypatch, common
):
    monkeypatch.setattr(request_index, "_COMMON", common)
    draw = random.Random(0)
    users = [f"user {draw.randrange(100)}" for _ in range(1200)]
    async with writing(database) as writer:
        for start in range(0, len(users), 300):
            writer.rules = CountingRules(outcomes=METRICS if start != 300 else {})
            for number in range(start, start + 300):
                writer.put(request_of(users[number])._replace(request_id=str(number)))
            await settled(writer, database)
    buyers = ["user 1", "user 2", "user 3"]
    await report(database, *(order(user, 5) for user in buyers), order("user 4", 0))

    listed, cursor = [], 0
    while cursor is not None:
        page = await browse(database, RequestFilter(outcome="revenue", cursor=cursor, limit=4))
        listed += [int(each.request_id) for each in page.items]
        cursor = page.next_cursor
    assert listed == [number for number in reversed(range(len(users))) if users[number] in buyers]
