import pytest

from abgate.loading import load_catalog
from abgate_hooks.proxy.routes import Routes
from tests.harness import make_config


def variants_of(responses):
    return {response.headers["x-abgate-variant"] for response in responses}


@pytest.mark.parametrize(
    ("assign_by", "as_unit"),
    [
        ("user", lambda unit: {"user": unit}),
        ("user", lambda unit: {"safety_identifier": unit}),
        ("header:X-Session-Id", lambda unit: {"headers": {"x-session-id": unit}}),
        ("consumer", lambda unit: {"headers": {"X-Team": unit}}),
    ],
)
async def test_a_unit_keeps_its_variant(serve, assign_by, as_unit):
    gateway = await serve(test={"assign_by": assign_by}, gateway={"consumer_header": "X-Team"})

    seen = [variants_of([await gateway.chat(**as_unit(f"unit-{n}")) for _ in range(4)]) for n in range(12)]

    assert {len(variants) for variants in seen} == {1}
    assert set().union(*seen) == {"control", "treatment"}
    results = await gateway.admin("GET", "/ab-tests/tone")
    assert sum(variant["units"] for variant in results["variants"]) == 12


async def test_a_conversation_keeps_its_variant_as_it_grows_and_its_cache_marks_move(serve):
    gateway = await serve(test={"assign_by": "conversation"})

    for n in range(12):
        marked = [{"type": "text", "text": f"topic {n}", "cache_control": {"type": "ephemeral"}}]
        later = [{"role": "assistant", "content": "so"}, {"role": "user", "content": "and then?"}]
        turns = [[{"role": "user", "content": marked}], [{"role": "user", "content": f"topic {n}"}, *later]]
        assert len(variants_of([await gateway.chat(messages=messages) for messages in turns])) == 1


async def test_a_long_first_message_is_a_unit_and_is_not_held_for_the_canary(serve, monkeypatch):
    keys, chain = [], Routes.chain
    gateway = await serve(test={"assign_by": "conversation"})
    monkeypatch.setattr(Routes, "chain", lambda self, alias, key: keys.append(key) or chain(self, alias, key))

    for question in ("Why?", "How?", "Why?"):
        await gateway.chat("😀" + "a" * 100_000 + question)

    assert keys[0] == keys[2] != keys[1] and len(keys[0]) < 100


async def test_a_conversation_with_thinking_on_never_changes_its_prompt(gateway):
    body = {"model": "chat", "max_tokens": 9, "thinking": {"type": "adaptive"}}
    body["messages"] = [{"role": "user", "content": "think"}]

    responses = [
        await gateway.request("POST", "/v1/messages", json=body, headers={"X-Request-Id": str(n)})
        for n in range(12)
    ]

    assert len(variants_of(responses)) == 1


async def test_a_request_without_its_key_is_served_but_is_no_evidence(serve):
    gateway = await serve(test={"assign_by": "user"})

    await gateway.chat(request_id="r")
    await gateway.admin("POST", "/feedback", {"request_id": "r", "label": "thumbs_up"})

    results = await gateway.admin("GET", "/ab-tests/tone")
    assert results["unkeyed"] == 1
    assert [(each["units"], each["rated_units"]) for each in results["variants"]] == [(0, 0), (0, 0)]


async def test_a_shared_prompt_cache_key_is_no_user_and_gets_the_control(serve):
    gateway = await serve(test={"assign_by": "user"})

    responses = [await gateway.chat(prompt_cache_key=f"shared-{n % 2}") for n in range(12)]

    assert variants_of(responses) == {"control"}
    assert (await gateway.admin("GET", "/ab-tests/tone"))["unkeyed"] == 12


async def test_a_users_id_is_never_stored(serve):
    gateway = await serve(test={"assign_by": "user"})

    assert await gateway.assignments(await gateway.chat(user="someone@example.com"))

    assert not any(b"someone@" in file.read_bytes() for file in gateway.path.parent.glob("abgate.db*"))


def test_nobody_moves_back_when_the_treatment_is_ramped_up():
    def treated(control_weight, treatment_weight):
        config = make_config("http://127.0.0.1:9/v1")
        control, treatment = config["ai"]["experiments"]["ab_tests"]["tone"]["variants"]
        control["weight"], treatment["weight"] = control_weight, treatment_weight
        split = load_catalog(config).test("tone").split
        return {user for user in range(10_000) if split.pick(f"user-{user}").name == "treatment"}

    few, many = treated(80, 20), treated(50, 50)

    assert few < many
    assert abs(len(few) - 2000) < 150 and abs(len(many) - 5000) < 150
