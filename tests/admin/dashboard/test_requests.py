"""The list of requests."""

import asyncio
import json

import pytest

from abgate.cli import main
from tests.admin.dashboard.visits import MARKUP, enter, press, read, text_of
from tests.harness import V2, eventually, make_config

ARABIC = "طلبك من Amazon في الطريق"


@pytest.fixture
async def shop(serve, provider):
    """Thirty captured requests with a shadow's answer beside each. Every third has a thumbs down."""
    provider.respond = lambda received: "It is lost" if V2 in received.system else ARABIC
    scores = {"kind": {"scorer": "not_contains", "expected": "lost", "sample": 1}}
    config = make_config(provider.url, test={"capture": {"sample": 1}, "online_scores": scores})
    config["ai"]["experiments"]["ab_tests"]["tone"]["variants"][1] |= {"weight": 0, "shadow": 1}
    gateway = await serve(config)
    for number in range(30):
        await gateway.chat(f"Order {number}? {MARKUP}", request_id=f"r{number}")
        if number % 3 == 0:
            feedback = {"label": "thumbs_down", "comment": f"Wrong {number}", "expected": "Tomorrow"}
            await gateway.admin("POST", "/feedback", {"request_id": f"r{number}", **feedback})

    async def all_captured():
        return await gateway.query("SELECT count(*) FROM ai_captures") == [(60,)]

    await eventually(all_captured)
    return gateway


async def test_a_request_is_listed_with_all_that_was_said_about_it(shop):
    page = await read(shop, "/requests", text="order 27?")
    listed = text_of(page.partition("<article")[2])
    for words in (
        f"Order 27? {MARKUP}",
        ARABIC,
        "Wrong 27",
        "kind: passed",
        "Shadow",
        "It is lost",
        "kind: failed",
    ):
        assert words in listed
    assert page.count("<article") == 1 and "<img" not in page


async def test_the_whole_filtered_list_downloads_as_a_dataset(shop):
    rows = list(map(json.loads, (await read(shop, "/requests.jsonl", label="thumbs_down")).splitlines()))
    assert [row["id"] for row in rows] == [f"r{number}" for number in range(27, -1, -3)]
    assert (rows[0]["input"], rows[0]["expected"]) == (f"Order 27? {MARKUP}", "Tomorrow")
    assert len((await read(shop, "/requests.jsonl")).splitlines()) == 30
    assert "nothing to put in a dataset" in await read(shop, "/requests.jsonl", 404, label="other")


async def test_a_run_of_the_download_sends_what_the_callers_did(serve, provider, tmp_path, monkeypatch):
    config = make_config(provider.url, test={"capture": {"sample": 1}})
    (prompt,) = config["ai"]["experiments"]["prompts"].values()
    for version in prompt["versions"].values():
        version |= {"system": "You help {{name}}.", "variables": {"name": "our customers"}}
    gateway = await serve(config)
    await gateway.chat("Hello", prompt_variables={"name": "Ann"})
    await gateway.chat("Hi")

    async def both_captured():
        return await gateway.query("SELECT count(*) FROM ai_captures") == [(2,)]

    await eventually(both_captured)
    (tmp_path / "cases.jsonl").write_text(await read(gateway, "/requests.jsonl"))
    provider.received.clear()
    monkeypatch.chdir(tmp_path)
    command = ["run", "--dataset", "cases.jsonl", "--experiment", "tone", "--expected", "live_answer"]
    assert await asyncio.to_thread(main, command) == 0
    sent = {(each.system, each.question) for each in provider.received}
    assert sent == {("You help Ann.", "Hello"), ("You help our customers.", "Hi")}


@pytest.mark.parametrize(
    ("query", "advice"), [({"lable": "x"}, "label, score"), ({"outcome": "x"}, "aborted")]
)
async def test_an_unknown_filter_is_refused_with_the_valid_ones(gateway, query, advice):
    assert advice in await read(gateway, "/requests", 400, **query)


async def test_without_capture_the_list_says_how_to_see_more(gateway):
    assert "No requests yet" in await read(gateway, "/requests")
    await gateway.chat()
    page = await read(gateway, "/requests")
    assert "give the test capture" in text_of(page) and "Download" not in page


async def test_the_address_holds_the_filters_on_a_phone(shop, page):
    await page.set_viewport_size({"width": 360, "height": 700})
    await enter(page, shop, "/requests")
    await page.get_by_label("Variant").select_option("treatment")
    await page.get_by_label("Result").select_option("false")
    await press(page, "Filter")
    await press(page, "Older")
    assert "variant=treatment" in page.url and "passed=false" in page.url
    assert await page.locator("article").count() == 5
    assert await page.get_by_label("Result").input_value() == "false"
    first = page.locator("article").first
    assert await first.locator("h3 > bdi").all_inner_texts() == ["control", "treatment"]
    assert await first.locator("pre").first.evaluate("box => getComputedStyle(box).direction") == "rtl"
    assert await page.evaluate("document.documentElement.scrollWidth") == 360
    await page.go_back()
    await page.go_back()
    assert await page.get_by_label("Result").input_value() == ""


async def test_a_segments_value_is_shown_and_filtered_as_text(serve):
    gateway = await serve(test={"segments": {"plan": "header:X-Plan"}})
    for plan in ("<b>gold", "free"):
        await gateway.chat(headers={"X-Plan": plan})
    page = await read(gateway, "/requests", segment="plan:<b>gold")
    assert page.count("<article") == 1 and "plan: <b>gold" in text_of(page) and "<b>" not in page
