from collections import Counter

import pytest

from abgate.testing import Scripted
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
