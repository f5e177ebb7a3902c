import asyncio

import pytest

from abgate.testing import Scripted
from tests.harness import eventually


async def ratings(gateway):
    results = await gateway.admin("GET", "/ab-tests/tone")
    return {
        each["name"]: (each["rated_units"], each["mean"])
        for each in results["variants"]
        if each["rated_units"]
    }


async def rate(gateway, request_id, label="thumbs_up", **fields):
    return await gateway.admin("POST", "/feedback", {"request_id": request_id, "label": label, **fields})


async def test_either_id_of_an_answer_gives_it_one_rating(serve, store):
    gateway = await serve(store=store)
    answer = await gateway.chat()
    body_id = (await answer.json())["id"]

    await rate(gateway, answer.headers["x-request-id"], "thumbs_up")
    await rate(gateway, body_id, "thumbs_down")

    assert await ratings(gateway) == {answer.headers["x-abgate-variant"]: (1, 0)}
    assert len((await gateway.admin("GET", f"/requests/{body_id}"))["feedback"]) == 2


async def test_a_bodys_id_may_be_rated_before_its_row_is_written(serve, provider, store):
    gateway = await serve(store=store)
    provider.respond = lambda request: Scripted("Hello.", id="chatcmpl-early")
    await rate(gateway, "chatcmpl-early")
    await eventually(lambda: gateway.query("SELECT 1 FROM ai_feedback WHERE stage = 'waiting'"))

    answer = await gateway.chat()

    assert await eventually(lambda: ratings(gateway)) == {answer.headers["x-abgate-variant"]: (1, 1)}


async def test_an_id_that_several_answers_share_counts_for_none(serve, provider, store):
    gateway = await serve(store=store)
    provider.respond = lambda request: Scripted("Hello.", id="chatcmpl-same")
    await asyncio.gather(gateway.chat(), gateway.chat())

    assert "several answers have this id" in (await rate(gateway, "chatcmpl-same"))["warning"]
    assert await ratings(gateway) == {}


@pytest.mark.parametrize(
    ("test", "said"), [({"assign_by": "user"}, "lacked the key"), ({"exposure": 0}, "exposure")]
)
async def test_feedback_on_a_request_outside_the_test_says_so(serve, store, test, said):
    gateway = await serve(store=store, test=test)
    answer = await gateway.chat()

    for given_id in (answer.headers["x-request-id"], (await answer.json())["id"]):
        assert said in (await rate(gateway, given_id))["warning"]
    assert await rate(gateway, "unknown\0") == {"status": "accepted"}
    assert await ratings(gateway) == {}


async def test_a_request_with_a_bad_key_takes_no_rating(serve, provider, store):
    gateway = await serve(store=store, kind="gateway")
    answered = await gateway.chat(request_id="used twice")
    provider.respond = lambda request: Scripted("Invalid key.", status=401)
    for request_id in ("refused", "used twice"):
        await gateway.chat(request_id=request_id)

    assert "the caller's own key" in (await rate(gateway, "refused", "thumbs_down"))["warning"]
    assert await rate(gateway, "used twice") == {"status": "accepted"}
    assert await ratings(gateway) == {answered.headers["x-abgate-variant"]: (1, 1)}


async def test_a_bodys_id_finds_its_own_unit_when_callers_share_a_request_id(serve):
    gateway = await serve(test={"assign_by": "user"})
    answers = [await gateway.chat(request_id="constant", user=f"u{n}") for n in range(20)]

    for answer in answers:
        is_control = answer.headers["x-abgate-variant"] == "control"
        await rate(gateway, (await answer.json())["id"], "thumbs_down" if is_control else "thumbs_up")

    found = await ratings(gateway)
    assert (found["control"][1], found["treatment"][1], found["control"][0] + found["treatment"][0]) == (
        0,
        1,
        20,
    )


@pytest.mark.parametrize(
    ("label", "value", "said"),
    [
        ("Thumbs Up", None, None),
        ("stars", 4, None),
        ("like", None, "send thumbs_up or thumbs_down"),
        ("resolved", 1, "/outcomes"),
        ("brief", 1, "online score"),
    ],
)
async def test_a_label_that_will_count_for_nothing_says_so(serve, label, value, said):
    scores = {"brief": {"scorer": "contains", "expected": "x"}}
    gateway = await serve(test={"assign_by": "user", "online_scores": scores}, metrics={"resolved": {}})

    answer = await rate(gateway, "r", label, value=value)

    assert answer.pop("status") == "accepted"
    assert said in answer["warning"] if said else answer == {}
