import json

import pytest

from tests.harness import abgate

METRICS = {"revenue": {"per_unit": "sum"}}
ORDERS = """\
Unit;Metric;Value;ID
ada;revenue;12,50;
ada;revenue;12,50;
grace;revenue;99;order-1
ada ;revenue;5;order-1
grace;revenue;yes;
stranger;revenue;7;
"""


@pytest.fixture
async def shop(serve, store):
    gateway = await serve(store=store, metrics=METRICS, test={"assign_by": "user", "metric": "revenue"})
    for user in ("ada", "grace", "silent"):
        await gateway.assignments(await gateway.chat(user=user))
    return gateway


async def import_file(gateway, text):
    path = gateway.path.with_name("orders.csv")
    path.write_text(text, encoding="utf-8-sig", newline="\r\n")
    return await abgate("outcomes", path, "-c", gateway.path, "--json")


async def revenue_and_units(gateway):
    standings = (await gateway.admin("GET", "/ab-tests/tone"))["metrics"]["revenue"]["variants"]
    revenue = sum(each["mean"] * each["units"] for each in standings if each["units"])
    return pytest.approx(revenue), sum(each["units"] for each in standings)


async def test_importing_a_file_twice_changes_nothing(shop):
    for receipt in ({"accepted": 5, "repeated": 1}, {"accepted": 0, "repeated": 6}):
        status, output, _ = await import_file(shop, ORDERS)

        assert (status, json.loads(output)) == (0, receipt | {"unmatched": 1})
        assert await revenue_and_units(shop) == (12.5 + 12.5 + 5 + 1, 3)


async def test_a_bad_row_late_in_a_file_is_named_and_nothing_is_stored(shop):
    rows = "".join(f"user-{number},revenue,2026-03-25\n" for number in range(5000))

    status, _, error = await import_file(shop, f"unit,metric,at\n{rows}ada,revenue,04/03/2026\n")

    assert status == 2
    assert "orders.csv, line 5002: the date '04/03/2026' could be read two ways" in error
    assert await shop.query("SELECT 1 FROM ai_outcomes") == []


async def test_a_missing_column_is_named(serve):
    status, _, error = await import_file(await serve(metrics=METRICS), "user,metric\nada,revenue\n")

    assert status == 2
    assert "there is no column 'unit'; its columns are user, metric" in error
