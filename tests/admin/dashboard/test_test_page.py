"""The list of tests, and a test's page."""

import asyncio
import re

from abgate.testing import Scripted
from tests.admin.dashboard.visits import (
    ADMINS,
    BEARER,
    MARKUP,
    NO_TEST,
    UI,
    bearer,
    heading,
    links,
    rate,
    read,
    text_of,
)
from tests.harness import V2, make_config

TREATMENT = {"experiment": "tone", "variant": "treatment"}


def variants(*weights):
    names = ("control", "treatment", "third")
    return [
        {"name": name, "model": "small", "weight": weight, "params": {"seed": place}}
        for place, (name, weight) in enumerate(zip(names, weights, strict=False))
    ]


async def show(gateway, **query):
    return await read(gateway, "/test", name="tone", **query)


def above_the_evidence(page):
    return page.partition('id="evidence"')[0]


async def test_after_a_change_of_weights_the_top_says_so_and_leads_to_the_earlier_results(serve, provider):
    gateway = await serve(test={"variants": variants(5, 5)})
    await rate(gateway, 200)
    earlier = (await gateway.admin("GET", "/ab-tests/tone"))["revision"]
    await gateway.reload(make_config(provider.url, test={"variants": variants(1, 9)}))
    page = await show(gateway)

    for top in (above_the_evidence(page), await read(gateway)):
        assert "the weights went from 5:5 to 1:9" in text_of(top) and "treatment won there" in text_of(top)
        assert {f"{UI}/test?name=tone&revision={earlier}", f"{UI}/exposure?experiment=tone"} <= {*links(top)}
    listed = text_of(page.partition('id="revisions"')[2])
    assert "200 requests, 200 rated units. treatment wins" in listed and "The weights went" in listed


async def test_results_stay_in_reach_after_several_changes_and_the_end_of_the_test(serve, provider):
    gateway = await serve(test={"variants": variants(5, 5)})
    await rate(gateway, 200)
    for weight in (8, 9):
        await gateway.reload(make_config(provider.url, test={"variants": variants(1, weight)}))
    for top in (above_the_evidence(await show(gateway)), await read(gateway)):
        assert "hold 200 requests, and treatment won there" in text_of(top)

    await gateway.reload(make_config(provider.url, **NO_TEST))

    assert heading(await show(gateway)) == "treatment wins on thumbs"
    assert "tone treatment wins on thumbs 200 requests" in text_of(await read(gateway))


async def test_an_event_spells_a_rate_as_the_page_does(gateway):
    await rate(gateway, 20)
    await gateway.admin("PUT", "/pauses", TREATMENT)

    assert "Mean of thumbs: control 0.0% over" in await read(gateway, "/events")


async def test_the_split_shows_the_shares_that_are_served(serve):
    gateway = await serve(test={"variants": variants(999, 1)})

    async def shares():
        found = re.findall(r"([\d.]+%) of the traffic now", await show(gateway))
        assert re.findall(r'"number">([\d.]+%)</td>', await read(gateway)) == found
        return found

    assert await shares() == ["99.9%", "0.1%"]
    await gateway.admin("PUT", "/promotions", TREATMENT)
    assert await shares() == ["0%", "100%"]
    await gateway.admin("PUT", "/pauses", TREATMENT)
    assert await shares() == ["100%", "0%"]


async def test_a_variant_that_fails_every_request_is_the_headline(gateway, provider):
    provider.respond = lambda asked: Scripted("down", 500) if V2 in asked.system else "fine"
    await asyncio.gather(*(gateway.chat(request_id=f"r{number}") for number in range(20)))

    assert heading(await show(gateway)) == "treatment fails 100% of its requests"
    assert "treatment fails 100%" in await read(gateway)
    assert "Pause treatment" in above_the_evidence(await show(gateway))
    asked = await read(gateway, "/change", **TREATMENT, action="promote")
    assert '"notice warn" dir="auto">treatment has failed 100%' in asked


async def test_the_big_figure_is_the_winners(serve):
    gateway = await serve(test={"variants": variants(1, 1, 1)})
    await rate(gateway, 240, liked="third")

    assert re.findall(r'class="figure">(.*?)<', await show(gateway))[0] == "+100.0 points"


async def test_a_verdict_stays_when_the_loser_is_paused_and_when_the_test_is_removed(gateway, provider):
    await rate(gateway, 200, liked="control")
    await gateway.admin("PUT", "/pauses", TREATMENT)
    assert heading(await show(gateway)) == "control wins on thumbs"

    await gateway.reload(make_config(provider.url, **NO_TEST))
    assert f"{UI}/test?name=tone" in links(await read(gateway))
    assert heading(await show(gateway)) == "control wins on thumbs"


async def test_a_revision_lists_only_its_own_feedback(gateway, provider):
    await rate(gateway, 2)
    earlier = (await gateway.admin("GET", "/ab-tests/tone"))["revision"]
    await gateway.reload(make_config(provider.url, test={"variants": variants(1, 9)}))
    await gateway.chat(request_id="later")
    await gateway.admin("POST", "/feedback", {"request_id": "later", "label": "thumbs_up"})

    assert re.findall(r"request\?id=([\w-]+)", await show(gateway)) == ["later"]
    assert "id=later" not in await show(gateway, revision=earlier)


async def test_only_what_applies_is_said_and_a_lead_has_one_unit_and_one_sign(gateway):
    await rate(gateway, 200, liked="control")
    said = text_of(await show(gateway))

    assert "auto_promotion" not in said and "eval" not in said.partition("Events")[2]
    assert set(re.findall(r"[-+][\d.]+(?= points)", said)) == {"-100.0"} and "difference -1," not in said


async def test_a_viewer_is_offered_no_change(serve):
    gateway = await serve(admins=ADMINS)
    await rate(gateway, 200)
    for address in ("", "/test?name=tone"):
        page = await (await gateway.request("GET", UI + address, headers=bearer("viewer"))).text()
        assert not [link for link in links(page) if re.search("change|exposure|-test", link)]


async def test_a_failure_in_one_language_is_found_from_the_dashboard_alone(serve, provider):
    provider.respond = lambda asked: (
        "Kauderwelsch" if V2 in asked.system and "Hallo" in asked.question else "ok"
    )
    gateway = await serve(test={"segments": {"language": "metadata.language"}, "capture": {}})

    async def rated(number):
        language, text = [("de", "Hallo"), ("en", "Hello"), (MARKUP, "?")][number % 3]
        answer = await gateway.chat(text, request_id=f"r{number}", metadata={"language": language})
        label = "thumbs_down" if b"Kauderwelsch" in answer.content_read else "thumbs_up"
        await gateway.admin("POST", "/feedback", {"request_id": f"r{number}", "label": label})

    await asyncio.gather(*map(rated, range(420)))
    page, finding = await show(gateway), "treatment is worse on thumbs where language is 'de'."

    assert finding in text_of(above_the_evidence(page)) and "<img" not in page
    assert finding in text_of(await read(gateway, "/change", **TREATMENT, action="promote"))
    (link,) = [each for each in links(page) if "treatment" in each and "language%3Ade" in each]
    assert "Kauderwelsch" in await (await gateway.request("GET", link, headers=BEARER)).text()
