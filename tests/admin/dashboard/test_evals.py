"""Choosing and comparing the results of eval runs."""

import re

from tests.admin.dashboard.visits import enter, heading, press, read, text_of
from tests.harness import make_config


def sums(cases, question="+ 0?", **more):
    golden = [{"input": f"{n} {question}", "expected": "right"} for n in range(cases)]
    return {"model": "helper", "golden_set": golden, **more}


async def run(gateway, name, **target):
    await gateway.admin("POST", "/evals/runs", {"eval": name, "wait": True, **target})


def offered(page):
    forms = re.findall(r'<select name="baseline">(.*?)</select>', page, re.DOTALL)
    return [re.findall(r'value="(.*?)"', form) for form in forms]


async def test_every_variant_of_a_run_is_compared(serve, provider, page):
    provider.respond = lambda received: "right" if received.body.get("temperature") == 0.2 else "wrong"
    variants = [
        {
            "name": name,
            "model": "small",
            "prompt": "greeting/v1",
            "weight": 1,
            "params": {"temperature": n / 10},
        }
        for n, name in enumerate(["control", "second", "third"])
    ]
    gateway = await serve(test={"variants": variants}, evals={"sums": sums(12)})
    await run(gateway, "sums", experiment="tone")
    await enter(page, gateway, "/run?id=1")
    await press(page, "Compare case by case")
    assert await page.inner_text("h1") == "third is better on answer"
    assert await page.locator(".case").first.locator("h4").all_inner_texts() == ["control", "second", "third"]
    await page.get_by_role("link", name="Case #3").click()
    await page.reload()
    assert "2 + 0?" in await page.inner_text(".case[aria-current]")


async def test_only_runs_with_the_same_scores_and_a_shared_case_are_offered(serve, provider, store):
    scored = sums(5, scores={"polite": {"scorer": "contains", "expected": "please"}})
    evals = {"sums": sums(5), "other": sums(5, "* 1?"), "scored": scored}
    gateway = await serve(evals=evals, store=str(store))
    for name in ("sums", "other", "scored"):
        await run(gateway, name)
    assert offered(await read(gateway, "/evals")) == []
    assert "No run on this page has" in await read(gateway, "/evals", baseline="2-0")

    await gateway.reload(make_config(provider.url, evals=evals | {"sums": sums(6)}, store=str(store)))
    await run(gateway, "sums", experiment="tone")
    listing = await read(gateway, "/evals")
    assert offered(listing) == [["4-0", "4-1", "1-0"]]
    assert (
        "Run 4 · treatment (small → smol, greeting/v2)" in listing
        and "Run 1 · helper → smol, greeting/v1" in listing
    )

    compared = await read(gateway, "/compare", baseline="1-0", other="4-1")
    assert heading(compared) == "No clear difference from helper (run 1)"
    for words in ("5 cases", "Left out 1 case extra in treatment (run 4)", "small → smol, greeting/v2"):
        assert words in text_of(compared)
