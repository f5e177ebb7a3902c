"""Confirmations and forms, filled in as a browser without JavaScript does."""

from typing import get_args

import pytest

from abgate.admin.dashboard.labels import EVENTS
from abgate.store.state import EventKind
from abgate.testing import Scripted
from tests.admin.dashboard.visits import (
    ADMINS,
    EVALS,
    MARKUP,
    NO_TEST,
    UI,
    bearer,
    form_of,
    heading,
    open_form,
    problems,
    rate,
    read,
    send,
    sign_in,
    text_of,
)
from tests.harness import ADMIN_TOKEN, V1, V2, eventually, make_config


def prompts(v1=V1, v2=V2, **more):
    versions = {"v1": {"system": v1}, "v2": {"system": v2, **more}}
    return {"greeting": {"versions": versions, "active": "v1"}}


async def step(gateway, action, variant):
    return await open_form(gateway, "/change", experiment="tone", action=action, variant=variant)


async def promoted(gateway, name="tone"):
    return (await gateway.admin("GET", f"/ab-tests/{name}"))["promoted"]


async def start_test(gateway, query=None, **fields):
    review = await send(gateway, await open_form(gateway, "/new-test", **query or {}), **fields)
    assert review.status == 200, text_of(review.page)
    started = await send(gateway, form_of(review.page), action="start")
    assert started.status == 303, text_of(started.page)
    return text_of(review.page)


async def test_an_event_shows_who_why_and_the_evidence_then(serve):
    gateway = await serve(admins=ADMINS)
    await rate(gateway, 200)
    form = await step(gateway, "promote", "treatment")

    await send(gateway, form, headers=bearer("operator"), reason=MARKUP)

    events = await read(gateway, "/events")
    assert "by otto" in text_of(events) and MARKUP in text_of(events) and "<img" not in events
    assert "treatment" in text_of(events).partition("The evidence then:")[2]


async def test_a_promotion_is_refused_if_its_text_changed_while_the_page_was_open(gateway, provider):
    form = await step(gateway, "promote", "treatment")
    await gateway.reload(make_config(provider.url, prompts=prompts(v2="Untested.")))

    refused = await send(gateway, form, reason="It won")

    assert (refused.status, await promoted(gateway)) == (409, None)
    assert "treatment" in problems(refused.page) and "prompt" in problems(refused.page)
    assert form_of(refused.page).fields["reason"] == "It won"


@pytest.mark.parametrize("action", ["promote", "roll-back", "pause"])
async def test_a_confirmation_never_undoes_a_later_promotion(gateway, action):
    if action == "roll-back":
        await gateway.admin("PUT", "/promotions", {"experiment": "tone", "variant": "treatment"})
    form = await step(gateway, action, "treatment")
    await gateway.admin("PUT", "/promotions", {"experiment": "tone", "variant": "control"})

    refused = await send(gateway, form)

    assert (refused.status, await promoted(gateway)) == (409, "control")
    assert "admin promoted control" in problems(refused.page)


async def test_an_override_is_refused_if_the_text_or_the_version_in_effect_changed(gateway, provider):
    form = await open_form(gateway, "/override", prompt_name="greeting", version="v2")
    await gateway.reload(make_config(provider.url, prompts=prompts(v2="Unread.")))
    refused = await send(gateway, form)
    assert refused.status == 409 and "the text of greeting/v2 changed" in problems(refused.page)

    await gateway.admin("POST", "/prompts/greeting/versions", {"version": "v3", "system": "Third."})
    await gateway.admin("PUT", "/prompt-overrides", {"prompt_name": "greeting", "version": "v3"})
    refused = await send(gateway, form_of(refused.page))
    assert refused.status == 409 and "v3 took the place of v1" in problems(refused.page)


async def test_an_override_warns_of_a_test_that_restarts_and_of_a_variable_with_no_default(serve):
    variants = [{"name": "a", "model": "helper", "weight": 1}, {"name": "b", "model": "small", "weight": 1}]
    gateway = await serve(test={"variants": variants}, prompts=prompts(v2="Help {{customer}}."))

    page = text_of(await read(gateway, "/override", prompt_name="greeting", version="v2"))

    assert "The test tone restarts" in page and "no default for customer" in page


@pytest.mark.parametrize(("lines", "between"), [(80, "\n"), (80, " "), (9000, "\n")])
async def test_a_change_far_down_a_long_prompt_is_in_view(serve, lines, between):
    rules = [f"Rule {number} holds." for number in range(1, lines + 1)]
    changed = [*rules[:69], "Never refund.", *rules[70:]]
    gateway = await serve(prompts=prompts(between.join(rules), between.join(changed)))

    page = text_of(await read(gateway, "/override", prompt_name="greeting", version="v2"))

    assert "Rule 70 " in page and "Never refund." in page
    assert "Rule 60 " not in page and "Rule 80 " not in page


async def test_versions_that_differ_only_in_a_variable_show_that(serve):
    gateway = await serve(prompts=prompts("Help {{who}}.", "Help {{who}}.", variables={"who": "children"}))

    page = await read(gateway, "/prompt", prompt_name="greeting")

    assert "The text is the same." in page and "<ins>children</ins>" in page


async def test_the_exposure_is_set_and_cleared(gateway):
    async def exposure():
        return (await gateway.admin("GET", "/ab-tests/tone"))["exposure"]

    refused = await send(gateway, await open_form(gateway, "/exposure", experiment="tone"), percent="120")
    assert "at most 100" in problems(refused.page)
    await send(gateway, form_of(refused.page), percent="12.5")
    assert await exposure() == 0.125
    await send(gateway, await open_form(gateway, "/exposure", experiment="tone"), clear="true")
    assert await exposure() == 1


async def test_a_refused_test_comes_back_filled_in_with_each_problem_at_its_field(serve):
    gateway = await serve(**NO_TEST, metrics={"resolved": {}})
    form = await open_form(gateway, "/new-test", prompt="greeting/v2")

    refused = await send(gateway, form, exposure="most", latency="0.5", reason=MARKUP)
    assert (refused.status, refused.invalid) == (400, {"exposure", "latency"})
    assert form_of(refused.page).fields.items() >= {"exposure": "most", "reason": MARKUP}.items()

    assert (await send(gateway, form, metric="resolved")).invalid == {"metric"}
    assert (await send(gateway, form, unit="header", header="a b")).invalid == {"header"}
    assert (await send(gateway, form, challenger_prompt="greeting/v1")).invalid == {"challenger_prompt"}
    assert (await send(gateway, form, model="nowhere")).invalid == {"model"}
    assert await gateway.admin("GET", "/ab-tests") == {"ab_tests": []}


async def test_a_test_starts_with_safe_defaults_and_says_what_callers_will_get(serve):
    gateway = await serve(**NO_TEST)

    review = await start_test(gateway, {"prompt": "greeting/v2"})

    assert "90% control chat with greeting/v1 10% challenger chat with greeting/v2" in review
    (test,) = (await gateway.admin("GET", "/ab-tests"))["ab_tests"]
    assert (test["name"], test["assign_by"], test["exposure"]) == ("greeting-v2", "conversation", 0.2)


async def test_in_front_of_a_gateway_an_alias_that_the_config_lacks_can_be_typed(serve, provider):
    providers = [{"name": "behind", "kind": "gateway", "base_url": provider.url}]
    gateway = await serve(
        {"ai": {"providers": providers, "experiments": {"admin_token": ADMIN_TOKEN, "prompts": prompts()}}}
    )
    form = await open_form(gateway, "/playground", prompt_name="greeting")
    assert "You said: hi" in (await send(gateway, form, action="try", input="hi", model="theirs")).page

    await start_test(gateway, {"prompt": "greeting/v2"}, alias="theirs", exposure="100")

    assert (await gateway.chat(model="theirs")).headers["x-abgate-experiment"] == "greeting-v2"


async def test_a_review_that_was_left_open_starts_nothing_else(serve, provider):
    gateway = await serve(**NO_TEST)
    review = await send(gateway, await open_form(gateway, "/new-test", prompt="greeting/v2"))
    await gateway.reload(make_config(provider.url, **NO_TEST, prompts=prompts(v2="Unread.")))

    refused = await send(gateway, form_of(review.page), action="start")

    assert refused.status == 409 and await gateway.admin("GET", "/ab-tests") == {"ab_tests": []}


@pytest.mark.parametrize(("keep", "system"), [("true", V2), (None, V1)])
async def test_ending_a_test_keeps_its_promoted_prompt_unless_told_not_to(serve, provider, keep, system):
    gateway = await serve(**NO_TEST)
    await start_test(gateway, {"prompt": "greeting/v2"}, name="brief")
    await gateway.admin("PUT", "/promotions", {"experiment": "brief", "variant": "challenger"})
    form = await open_form(gateway, "/end-test", experiment="brief")
    assert form.fields["keep"] == "true"

    await send(gateway, form, keep=keep)

    answer = await gateway.chat()
    assert (provider.received[-1].system, answer.headers.get("x-abgate-variant")) == (system, None)
    assert heading(await read(gateway, "/test", name="brief"))


async def test_ending_a_test_warns_where_callers_lose_what_was_promoted(serve):
    gateway = await serve(**NO_TEST)
    await start_test(gateway, alias="small", challenger_prompt="greeting/v2", name="brief")
    await gateway.admin("PUT", "/promotions", {"experiment": "brief", "variant": "challenger"})

    page = text_of(await read(gateway, "/end-test", experiment="brief"))

    assert "small with no prompt from abgate" in page and "They no longer get challenger" in page


async def test_the_prompt_pages_go_by_the_version_that_a_test_has_promoted(serve):
    gateway = await serve(**NO_TEST)
    await start_test(gateway, {"prompt": "greeting/v2"}, name="brief")
    await gateway.admin("PUT", "/promotions", {"experiment": "brief", "variant": "challenger"})

    assert (await open_form(gateway, "/playground", prompt_name="greeting")).fields["system"] == V2
    assert "test brief get v2" in text_of(await read(gateway, "/prompt", prompt_name="greeting"))
    override = await read(gateway, "/override", prompt_name="greeting", version="v2")
    assert "Callers of chat do not get it before brief ends" in text_of(override)


async def test_the_next_test_keeps_what_its_form_does_not_ask_about(serve):
    gateway = await serve(**NO_TEST)
    variants = [
        {"name": name, "model": "chat", "prompt": f"greeting/{name}", "weight": 1} for name in ("v1", "v2")
    ]
    scores = {"said": {"scorer": "semantic_similarity", "expected": "said", "threshold": 0.1}}
    test = {
        "alias": "chat",
        "variants": variants,
        "online_scores": scores,
        "metric": "said",
        "assign_by": "header:X-Chat",
    }
    await gateway.admin("PUT", "/ab-tests/first", test)
    await gateway.admin("PUT", "/promotions", {"experiment": "first", "variant": "v2"})

    review = await start_test(gateway, {"after": "first"}, model="small", goal="cost", ramp="true")

    assert "90% control chat with greeting/v2 10% challenger small with greeting/v2" in review
    assert "20%, 40%, 80%, 100%" in review
    (running,) = (await gateway.admin("GET", "/ab-tests"))["ab_tests"]
    assert (running["name"], running["metric"], running["assign_by"]) == ("small", "said", "header:X-Chat")


async def test_a_failed_request_and_an_erred_score_say_why(serve, provider):
    scores = {"fine": {"scorer": "llm_judge", "expected": "It is fine"}}
    gateway = await serve(test={"online_scores": scores}, judge={"model": "small"})
    await gateway.chat(request_id="unjudged")

    async def is_scored():
        return (await gateway.admin("GET", "/requests/unjudged"))["scores"]

    (score,) = await eventually(is_scored)
    provider.respond = lambda received: Scripted(status=500)
    await gateway.chat(request_id="failed")

    assert "verdict" in score["error"]
    assert score["error"][1:] in text_of(await read(gateway, "/request", id="unjudged"))
    assert "The provider answered 500" in await read(gateway, "/request", id="failed")


def test_every_kind_of_event_has_its_words():
    assert EVENTS.keys() == set(get_args(EventKind))


async def test_a_draft_is_tried_on_a_captured_request_with_its_variables(serve, provider):
    gateway = await serve(test={"capture": {}})
    await gateway.chat("Where is it?", request_id="seen", prompt_variables={"who": "Ada"})

    async def is_captured():
        return (await gateway.admin("GET", "/requests/seen"))["captures"]

    await eventually(is_captured)
    form = await open_form(gateway, "/playground", prompt_name="greeting", request_id="seen")

    tried = await send(gateway, form, action="try", system="Help {{who}}.")

    assert {each.system for each in provider.received[-2:]} == {V1, "Help Ada."}
    assert text_of(tried.page).count("You said: Where is it?") == 2


async def test_a_draft_comes_back_whole_from_a_refusal_and_from_a_provider_s_error(gateway, provider):
    draft = f"\n{MARKUP}</textarea>\n\n  Help {{{{who}}}}. "
    form = await open_form(gateway, "/playground", prompt_name="greeting")
    provider.respond = lambda received: Scripted(status=500)

    for fields, invalid in [
        ({"action": "save", "new_version": "v1"}, {"new_version"}),
        ({"action": "try", "request_id": "unknown"}, {"request_id"}),
        ({"action": "try", "input": "hi", "variable": "who", "default": "us"}, set()),
    ]:
        came_back = await send(gateway, form, system=draft, **fields)
        assert (form_of(came_back.page).fields["system"], came_back.invalid) == (draft, invalid)
    assert "HTTP 500" in came_back.page


async def test_a_draft_outlasts_a_sign_in_that_has_ended_and_is_not_sent_by_itself(gateway):
    form = await open_form(gateway, "/playground", prompt_name="greeting")

    asked = await send(gateway, form, headers={}, action="save", system="Long labour.")
    assert (asked.status, heading(asked.page)) == (401, "Sign in")
    wrong = await sign_in(gateway, **form_of(asked.page).fields | {"token": "mistyped"})
    again = await sign_in(
        gateway, **{n: v for n, v in form_of(await wrong.text()).fields.items() if n != "token"}
    )

    assert form_of(await again.text()).fields["system"] == "Long labour." and again.cookies
    assert list((await gateway.admin("GET", "/prompts"))["prompts"][0]["versions"]) == ["v1", "v2"]


async def test_an_eval_of_the_config_runs_on_an_unsaved_draft(serve, provider):
    provider.respond = lambda received: "right" if received.system == "Draft." else "wrong"
    gateway = await serve(evals=EVALS)
    form = await open_form(gateway, "/playground", prompt_name="greeting")

    await send(gateway, form, action="eval", eval="sums", system="Draft.")

    async def finished():
        run = await gateway.admin("GET", "/evals/runs/1")
        return run["status"] == "finished" and run

    variants = (await eventually(finished))["variants"]
    assert [(each["name"], each["passed"]) for each in variants] == [("greeting/v1", 0), ("draft", 12)]


async def test_a_new_prompt_is_saved_with_its_author_and_its_defaults(serve):
    gateway = await serve(admins=ADMINS)
    form = await open_form(gateway, "/playground")
    typed = {
        "system": "Sell {{what}}.\r\nKindly.",
        "variable": "what",
        "default": "hats",
        "reason": "New shop",
    }

    assert (await send(gateway, form, action="save", name="greeting", **typed)).invalid == {"name"}
    saved = await send(gateway, form, headers=bearer("editor"), action="save", name="sales", **typed)

    assert saved.headers["Location"] == f"{UI}/prompt?prompt_name=sales&saved=v1"
    version = (await gateway.admin("GET", "/prompts"))["prompts"][1]["versions"]["v1"]
    kept = {"system": "Sell {{what}}.\nKindly.", "variables": {"what": "hats"}, "author": "edda"}
    assert version.items() >= kept.items()
