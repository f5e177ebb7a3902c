from collections import Counter

import pytest

from abgate.testing import Scripted
from abgate_hooks import Answer
from abgate_hooks.dialects import CHAT
from tests.harness import V1, V2, in_process, make_config, write_config


async def test_a_request_gets_a_variant_its_prompt_and_a_row(gateway, provider):
    response = await gateway.chat("one two three", request_id="r-1")

    variant = response.headers["x-abgate-variant"]
    assert response.headers["x-abgate-experiment"] == "tone"
    assert provider.received[0].body["messages"] == [
        {"role": "system", "content": {"control": V1, "treatment": V2}[variant]},
        {"role": "user", "content": "one two three"},
    ]
    (row,) = await gateway.assignments("r-1")
    assert row | {"id": 0, "created_at": 0, "latency_ms": 0, "revision": ""} == {
        "id": 0,
        "created_at": 0,
        "request_id": "r-1",
        "experiment": "tone",
        "variant": variant,
        "model": "small",
        "consumer": None,
        "provider_model": "smol",
        "prompt_version": {"control": "greeting/v1", "treatment": "greeting/v2"}[variant],
        "revision": "",
        "role": "assigned",
        "outcome": "ok",
        "status": 200,
        "latency_ms": 0,
        "first_token_ms": None,
        "input_tokens": 5,
        "cached_tokens": None,
        "output_tokens": 5,
        "cost": pytest.approx(15e-6),
        "keyed_by": "request_id",
        "failure": None,
    }


async def test_an_id_keeps_its_variant_and_the_weights_hold(gateway):
    first = [(await gateway.chat(request_id=f"r{n}")).headers["x-abgate-variant"] for n in range(300)]
    again = [(await gateway.chat(request_id=f"r{n}")).headers["x-abgate-variant"] for n in range(30)]

    assert again == first[:30]
    assert 120 < Counter(first)["control"] < 180


async def test_an_override_applies_to_the_next_request_and_survives_a_restart(provider, tmp_path):
    path = write_config(tmp_path / "abgate.yaml", make_config(provider.url))
    async with in_process(path) as gateway:
        await gateway.chat(model="helper")
        answer = await gateway.admin("PUT", "/prompt-overrides", {"prompt_name": "greeting", "version": "v2"})
        await gateway.chat(model="helper")
        await gateway.chat(model="small", prompt="greeting/v1")
    async with in_process(path) as gateway:
        await gateway.chat(model="helper")
        await gateway.admin("DELETE", "/prompt-overrides", {"prompt_name": "greeting"})
        await gateway.chat(model="helper")

    assert answer == {
        "prompt_name": "greeting",
        "version": "v2",
        "status": "set",
        "used_by": ["alias helper"],
    }
    assert [request.system for request in provider.received] == [V1, V2, V1, V2, V1]


async def test_a_providers_error_is_the_variants(gateway, provider):
    provider.respond = lambda request: Scripted("overloaded", status=503)

    (row,) = await gateway.assignments(await gateway.chat())

    assert (row["outcome"], row["status"], row["input_tokens"], row["cost"]) == ("error", 503, None, None)


def with_prompt(provider, system, **variables):
    versions = {
        "v1": {"system": system, "variables": variables},
        "v2": {"system": system, "variables": variables},
    }
    return make_config(provider.url, prompts={"greeting": {"versions": versions, "active": "v1"}})


async def test_only_identifiers_are_variables_and_each_is_filled_once(serve, provider):
    gateway = await serve(with_prompt(provider, 'Return {} or {"a":{"b":1}} for {{name}}', other="leaked"))

    await gateway.chat(prompt_variables={"name": "{{other}}"})

    assert provider.received[0].system == 'Return {} or {"a":{"b":1}} for {{other}}'
    assert "prompt_variables" not in provider.received[0].body


async def test_a_requests_variables_outrank_the_versions(serve, provider):
    gateway = await serve(with_prompt(provider, "{{who}} {{n}}", who="all", n="1"))

    await gateway.chat(model="helper")
    await gateway.chat(model="small", prompt="greeting", prompt_variables={"n": 7})

    assert [request.system for request in provider.received] == ["all 1", "all 7"]
    assert provider.received[1].body.keys() == {"model", "messages"}


@pytest.mark.parametrize(
    ("fields", "named"),
    [
        ({"model": "chat"}, "'name'"),
        ({"model": "small", "prompt": "greting"}, "did you mean 'greeting'"),
        ({"model": "small", "prompt": "greeting/v9"}, "no version 'v9'"),
        ({"model": "chat", "prompt": "greeting"}, "leave out 'prompt'"),
        ({"model": "helper", "prompt": "greeting"}, "leave out 'prompt'"),
        ({"model": "helper", "prompt_variables": ["x"]}, "prompt_variables"),
    ],
)
async def test_a_prompt_that_cannot_be_used_is_a_400_that_says_why(serve, provider, fields, named):
    gateway = await serve(with_prompt(provider, "For {{name}}"))

    response = await gateway.chat(**fields)

    assert response.status == 400
    assert named in (await response.json())["error"]["message"]
    assert provider.received == []


async def test_a_variants_params_win_and_null_removes_one(serve, provider):
    variant = {"model": "small", "prompt": "greeting/v2", "replace_system": True, "weight": 1}
    variant["params"] = {"temperature": 0.2, "seed": None}
    gateway = await serve(test={"variants": [{"name": "a", **variant}, {"name": "b", **variant}]})
    messages = [{"role": "system", "content": "theirs"}, {"role": "user", "content": "hi"}]

    await gateway.chat(messages=messages, temperature=1, seed=3, top_p=0.5)

    assert provider.received[0].body == {
        "model": "smol",
        "messages": [{"role": "system", "content": V2}, {"role": "user", "content": "hi"}],
        "temperature": 0.2,
        "top_p": 0.5,
    }


async def test_selections_are_counted_from_start_up(gateway):
    series = 'dwara_ai_experiment_variant_selections_total{experiment="tone",variant="%s"} %s'
    before = await (await gateway.request("GET", "/metrics")).text()
    variant = (await gateway.chat()).headers["x-abgate-variant"]
    after = await (await gateway.request("GET", "/metrics")).text()

    assert series % ("control", "0.0") in before and series % ("treatment", "0.0") in before
    assert series % (variant, "1.0") in after
    assert f'abgate_requests_total{{experiment="tone",outcome="ok",variant="{variant}"}} 1.0' in after
    assert f'abgate_tokens_total{{direction="output",experiment="tone",variant="{variant}"}} 3.0' in after
    assert f'abgate_request_duration_seconds_count{{experiment="tone",variant="{variant}"}} 1.0' in after
    assert "abgate_writer_queue_depth" in before and "abgate_writer_dropped_rows_total 0.0" in before


async def test_a_gateways_own_alias_keeps_its_prompt_variables(serve, provider):
    gateway = await serve(kind="gateway")

    await gateway.chat(model="theirs", prompt_variables={"items": [1]})

    assert provider.received[0].body["prompt_variables"] == {"items": [1]}


async def test_a_stream_that_finishes_with_the_reason_error_is_an_error():
    answer = Answer(CHAT)

    answer.read_chunk(b'data: {"choices":[{"delta":{},"finish_reason":"error"}]}\n\ndata: [DONE]\n\n')

    assert answer.failure
