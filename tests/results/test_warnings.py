"""What the results say beside the verdict."""

from abgate.testing import Scripted
from tests.harness import V2, make_config


async def results_after(gateway, requests, **fields):
    for n in range(requests):
        await gateway.chat(request_id=f"r{n}", **fields)
    return await gateway.admin("GET", "/ab-tests/tone")


async def test_sound_traffic_gets_no_warning(gateway):
    found = await results_after(gateway, 30)

    assert (found["warnings"], found["reason"]) == ([], found["finding"])
    assert [each["failover_share"] for each in found["variants"]] == [0, 0]


async def test_one_unit_that_holds_most_of_the_traffic_is_named(serve):
    found = await results_after(await serve(test={"assign_by": "user"}), 30, user="everyone")

    assert "One unit holds 100% of the traffic" in found["reason"]


async def test_a_variant_that_fails_is_named_without_any_guardrail(gateway, provider):
    provider.respond = lambda request: Scripted("broken", status=500) if request.system == V2 else "fine"

    assert (await results_after(gateway, 30))["warnings"] == ["treatment has failed 100% of its requests."]


async def test_failing_over_shows_in_the_figures_and_the_verdict(serve, provider):
    fallback = {"provider": "sim", "provider_model": "smol"}
    config = make_config(
        provider.url, models={"new": {**fallback, "provider_model": "new", "failover": [fallback]}}
    )
    config["ai"]["experiments"]["ab_tests"]["tone"]["variants"][1]["model"] = "new"
    provider.respond = lambda request: Scripted("busy", status=503) if request.model == "new" else "fine"

    found = await results_after(await serve(config), 30)

    assert [each["failover_share"] for each in found["variants"]] == [0, 1]
    assert "treatment failed over on 100% of its requests" in found["reason"]


async def test_a_corrected_slip_gives_the_same_results_as_no_slip(serve):
    gateway = await serve(test={"metric": "stars"})

    async def rate(n, value):
        await gateway.admin("POST", "/feedback", {"request_id": f"r{n}", "label": "stars", "value": value})

    async def figures():
        found = await gateway.admin("GET", "/ab-tests/tone")
        return [(each["mean"], each["interval"]) for each in found["variants"]]

    await results_after(gateway, 150)
    for n in range(150):
        await rate(n, 1 + n % 5 * 0.9)
    before = await figures()
    await rate(0, 1e9)
    assert await figures() != before
    await rate(0, 1)

    assert await figures() == before and before[1][1]


async def test_an_override_that_makes_the_variants_alike_makes_it_an_a_a_test(serve, provider):
    config = make_config(provider.url)
    config["ai"]["experiments"]["ab_tests"]["tone"]["variants"][0]["prompt"] = "greeting"
    gateway = await serve(config)

    await gateway.admin("PUT", "/prompt-overrides", {"prompt_name": "greeting", "version": "v2"})

    assert "A/A test: treatment sends the same as control" in (await results_after(gateway, 0))["reason"]


async def test_a_param_that_cannot_be_sent_makes_it_an_a_a_test(serve, provider):
    variants = [
        {"name": name, "model": "small", "weight": 1, "params": {"temperature": temperature}}
        for name, temperature in (("control", 1), ("cold", 0))
    ]
    gateway = await serve(kind="anthropic", test={"variants": variants})
    body = {"model": "chat", "max_tokens": 9, "messages": [{"role": "user", "content": "hello"}]}

    for n in range(30):
        headers = {"anthropic-version": "2026-10-21", "X-Request-Id": f"r{n}"}
        await gateway.request("POST", "/v1/messages", json=body, headers=headers)

    [warning] = (await results_after(gateway, 0))["warnings"]
    assert "A/A test: 100% of cold's requests" in warning and "temperature could not be sent" in warning
