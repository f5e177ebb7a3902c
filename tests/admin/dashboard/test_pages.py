"""What the pages say, without a browser."""

import csv
import io

import msgspec
import pytest
from msgspec.structs import replace
from yarl import URL

from abgate.admin.dashboard import evals, labels
from abgate.errors import StoreError
from abgate.results.live import LiveResults
from abgate.store import sqlite
from abgate.testing import Scripted
from tests.admin.dashboard.visits import BEARER, EVALS, MARKUP, UI, crawl, heading, links, rate, read, submit
from tests.harness import make_config


async def away(*_):
    raise StoreError("the store cannot be reached")


async def finished_run(gateway, **target):
    return await gateway.admin("POST", "/evals/runs", {"eval": "sums", "wait": True, **target})


async def test_a_test_s_heading_follows_its_state(gateway):
    async def after(action):
        await submit(gateway, "/change", experiment="tone", variant="treatment", action=action)
        return heading(await read(gateway, "/test", name="tone"))

    assert heading(await read(gateway, "/test", name="tone")) == "No requests yet"
    await rate(gateway, 4)
    assert "No winner yet, after 4 rated units" in await read(gateway)
    await rate(gateway, 200)
    assert "<polygon" in await read(gateway, "/test", name="tone")
    assert await after("promote") == "treatment is promoted and gets all of the traffic"
    assert await after("pause") == "treatment is promoted but paused, so control serves instead"
    assert await after("roll-back") == "treatment is paused, so control serves instead"
    assert await after("resume") == "treatment wins on thumbs"


async def test_a_sample_ratio_fault_is_the_headline_and_no_variant_looks_better(gateway):
    test = msgspec.convert(await gateway.admin("GET", "/ab-tests/tone"), LiveResults)
    faulty = replace(test, sample_ratio_ok=False)
    assert labels.state(faulty).word == "Sample-ratio fault"
    assert labels.standing(faulty, "thumbs", (0.1, 0.2)) == ("quiet", "not to be trusted")


async def test_an_earlier_revision_stays_readable_but_offers_no_action(gateway, provider):
    await rate(gateway, 4)
    earlier = (await gateway.admin("GET", "/ab-tests/tone"))["revision"]
    await gateway.reload(make_config(provider.url, test={"assign_by": "user"}))
    assert f"{UI}/test?name=tone&revision={earlier}" in links(await read(gateway, "/test", name="tone"))
    page = await read(gateway, "/test", name="tone", revision=earlier)
    assert "4 rated units" in heading(page)
    assert f"{UI}/change" not in page


@pytest.mark.parametrize("odd", ["..", "a b/c?d&e=f#g%2F+é", "<img src=x>\"'"])
async def test_odd_names_work_in_every_link_and_stay_text(serve, provider, odd):
    plain = odd.replace("/", "")
    variants = [
        {"name": "control", "model": "small", "weight": 1},
        {"name": odd, "model": "small", "prompt": f"{plain}/{plain}", "weight": 1, "shadow": 1},
    ]
    scores = {odd: {"scorer": "contains", "expected": "x"}}
    gateway = await serve(
        models={"chat": {"ab_test": odd}, "helper": {"provider": "sim", "provider_model": "smol"}},
        ab_tests={odd: {"variants": variants, "online_scores": scores, "capture": {"sample": 1}}},
        prompts={plain: {"versions": {plain: {"system": odd}, "v2": {"system": "x"}}, "active": "v2"}},
        evals={odd: EVALS["sums"]},
    )
    await gateway.chat(MARKUP, request_id=odd.replace("é", ""))
    feedback = {"request_id": odd.replace("é", ""), "label": odd, "comment": MARKUP, "expected": MARKUP}
    await gateway.admin("POST", "/feedback", feedback)
    await finished_run(gateway, eval=odd, experiment=odd)
    assert (await submit(gateway, "/override", prompt_name=plain, version=plain)).status == 303
    assert (await submit(gateway, "/change", experiment=odd, variant=odd, action="pause")).status == 303
    pages = await crawl(gateway)
    reached = {URL(address).name for address in pages}
    assert reached >= {"test", "change", "prompt", "override", "run", "compare", "results.csv", "request"}
    assert not [address for address, page in pages.items() if "<img" in page and page.startswith("<!doctype")]


async def test_empty_pages_say_what_to_do_next(serve):
    plain = {"provider": "sim", "provider_model": "smol"}
    gateway = await serve(models={"chat": plain, "helper": plain}, ab_tests={}, prompts={})
    pages = await crawl(gateway)
    assert "ai.experiments.ab_tests" in pages[UI]
    assert "ai.experiments.prompts" in pages[f"{UI}/prompts"]
    assert "ai.experiments.evals" in pages[f"{UI}/evals"]
    assert "x-request-id" in pages[f"{UI}/request"]


async def test_feedback_is_paged_to_its_end(gateway):
    await rate(gateway, 20)
    pages = await crawl(gateway)
    assert sum("cursor=" in address and "revision=" not in address for address in pages) == 2
    assert sum("request?id=rated-" in address for address in pages) == 20


async def test_runs_on_different_pages_can_be_compared(serve, monkeypatch):
    monkeypatch.setattr(evals, "_RUNS_A_PAGE", 1)
    gateway = await serve(evals=EVALS)
    await finished_run(gateway)
    await finished_run(gateway)
    older = next(link for link in links(await read(gateway, "/evals", baseline="2-0")) if "cursor" in link)
    page = await read(gateway, "/evals", **URL(older).query)
    assert '<option value="2-0" selected>' in page
    assert '<option value="1-0" selected>' in page
    compared = await read(gateway, "/compare", baseline="2-0", other="1-0")
    assert heading(compared) == "No clear difference from small (run 2)"


async def test_a_download_has_every_case_once_and_no_formula(serve, provider):
    provider.respond = lambda received: "=1+1"
    cases = [{"input": f"case {n}", "expected": "x"} for n in range(210)]  # more than one batch
    gateway = await serve(evals={"sums": {"model": "small", "golden_set": cases}})
    await finished_run(gateway)
    rows = list(csv.DictReader(io.StringIO(await read(gateway, "/results.csv", of="1-0"))))
    assert len({row["id"] for row in rows}) == len(rows) == 210
    assert {row["response"] for row in rows} == {"'=1+1"}


async def test_a_download_that_the_store_cuts_short_does_not_pass_for_whole(serve, monkeypatch):
    gateway = await serve(evals=EVALS)
    await finished_run(gateway)
    monkeypatch.setattr("abgate.store.results.read_results", away)
    assert "The store is unavailable" in await read(gateway, "/results.csv", of="1-0", status=503)


async def test_a_run_can_be_cancelled_and_is_not_compared_while_it_runs(serve, provider):
    provider.respond = lambda received: Scripted("late", delay=2)
    gateway = await serve(evals=EVALS)
    started = await submit(gateway, "/evals", eval="sums", target="model:small")
    assert started.headers["Location"] == f"{UI}/run?id=1"
    assert "still running" in await read(gateway, "/compare", 409, baseline="1-0")
    await submit(gateway, "/cancel", id=1)
    assert "abgate run --resume 1" in await read(gateway, "/run", id=1)
    await read(gateway, "/compare", 400, baseline="1-0")


@pytest.mark.parametrize(
    ("address", "status"),
    [
        ("/nowhere", 404),
        ("/static/../session.py", 404),
        ("/test", 400),
        ("/test?name=tones", 404),
        ("/test?name=%ff%00", 404),
        ("/test?name=tone&revision=0", 404),
        ("/change?experiment=tone&variant=nobody&action=promote", 400),
        ("/change?experiment=tone&variant=control&action=delete", 400),
        ("/prompt?prompt_name=greeting&after=v9", 400),
        ("/override?prompt_name=greeting/v1", 404),
        ("/events?cursor=-1", 400),
        ("/run?id=99999999999999999999", 400),
        ("/run?id=7", 404),
        ("/compare?baseline=x", 400),
        ("/results.csv?of=7-0", 404),
        ("/request?id=%ff%00", 200),
        ("/?cursor=99", 200),
    ],
)
async def test_a_mistaken_address_gives_a_page(gateway, address, status):
    async with gateway.session.get(URL(gateway.url + UI + address, encoded=True), headers=BEARER) as got:
        assert (got.status, got.content_type) == (status, "text/html")


async def test_a_mistaken_form_gives_a_page(gateway):
    refused = await submit(gateway, "/change", experiment="tone", variant="control", action="pause")
    assert (refused.status, "is the control" in await refused.text()) == (400, True)
    for body, status in [(b"\xff", 400), (b"a=1&" * 600, 400), (io.BytesIO(b"a" * (5 << 20)), 413)]:
        response = await gateway.request("POST", f"{UI}/change", data=body, headers=BEARER)
        assert (response.status, response.content_type) == (status, "text/html")


async def test_a_store_that_is_away_gives_a_page(gateway, monkeypatch):
    with monkeypatch.context() as outage:
        outage.setattr(sqlite.Sqlite, "fetch", away)
        for page in ("", "/evals", "/events"):
            assert heading(await read(gateway, page, 503)) == "The store is unavailable"
    assert heading(await read(gateway)) == "Tests"
