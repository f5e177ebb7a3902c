"""No conversation breaks because its prompt or its provider changed between turns."""

from functools import partial

import anthropic
import openai
import pytest
from aiohttp import ClientSession, web

import abgate
from abgate.testing import Scripted, SimulatedProvider
from abgate_hooks import Pipeline, rawjson
from abgate_hooks.dialects import MESSAGES
from tests.harness import eventually, make_config, write_config
from tests.hooks.hosts import hosted

BOUND = "Invalid `signature` in `thinking` block. The block is bound to a different conversation."


def binds_thinking(request):
    """A model that thinks unasked, and takes its thinking back only under the same prompt."""
    binding = request.body.get("thinking", {}).get("block_binding")
    if binding and "thinking-binding-controls-2026-08-01" not in request.headers.get("anthropic-beta", ""):
        return Scripted("Extra inputs are not permitted", status=400)
    replayed = [turn["content"][0]["thinking"] for turn in request.body["messages"][1::2]]
    if set(replayed) - {request.system} and binding != {"prefix_mismatch_behavior": "drop_block"}:
        return Scripted(BOUND, status=400)
    return Scripted("Sure.", reasoning=request.system)


async def turn(url, messages, text, *, model="chat", stream=False, **options):
    messages.append({"role": "user", "content": text})
    async with anthropic.AsyncAnthropic(base_url=url, api_key="unused", max_retries=0) as client:
        request = {"model": model, "max_tokens": 9, "messages": messages, **options}
        if stream:
            async with client.messages.stream(**request) as events:
                answer = await events.get_final_message()
        else:
            answer = await client.messages.create(**request)
    messages.append({"role": "assistant", "content": [block.to_dict() for block in answer.content]})
    return answer.content[0].thinking


@pytest.fixture(params=["standalone", "relay", "observe"])
async def host(request, serve, provider, tmp_path):
    provider.respond = binds_thinking
    if request.param == "standalone":
        yield await serve()
        return
    app, pipeline = web.Application(), Pipeline()
    path = write_config(tmp_path / "host.yaml", make_config(provider.url))
    abgate.setup(app, path, pipeline=pipeline)

    async def messages(request):
        async with pipeline.exchange(request) as exchange:
            return await exchange.relay(
                await session.post(f"{provider.url}/messages", data=exchange.body("smol"))
            )

    async def in_its_own_way(request):
        async with pipeline.exchange(request) as exchange:
            send = partial(session.post, f"{provider.url}/messages")
            upstream = await send(data=exchange.body("smol"))
            if upstream.status == 400 and (more_headers := exchange.amend(await upstream.read())):
                upstream = await send(data=exchange.body("smol"), headers=more_headers)
            body = exchange.observe(await upstream.read(), status=upstream.status)
            return web.Response(body=body, status=upstream.status, content_type=upstream.content_type)

    app.router.add_post("/v1/messages", messages if request.param == "relay" else in_its_own_way)
    async with ClientSession() as session, hosted(app, path) as served:
        yield served


async def test_a_split_breaks_no_conversation_whatever_its_request_ids(host):
    prompts = set()
    for number in range(8):
        messages, seen = [], []
        for step in range(3):
            headers = {"X-Request-Id": f"{number}-{step}"}
            seen.append(await turn(host.url, messages, f"topic {number}", extra_headers=headers))
        assert seen[1] == seen[2]
        prompts.update(seen)

    assert len(prompts) == 2


@pytest.mark.parametrize("stream", [False, True])
async def test_an_override_a_promotion_and_a_pause_break_no_conversation(host, provider, stream):
    plain, tested, treatment = [], [], {"experiment": "tone", "variant": "treatment"}
    options = {"stream": stream, "extra_headers": {"anthropic-beta": "their-own"}}
    first = await turn(host.url, plain, "hello", model="helper", **options)
    await host.admin("PUT", "/prompt-overrides", {"prompt_name": "greeting", "version": "v2"})
    assert await turn(host.url, plain, "more", model="helper", **options) != first

    await host.admin("PUT", "/promotions", treatment)
    promoted = await turn(host.url, tested, "hello", **options)
    await host.admin("PUT", "/pauses", treatment)
    assert await turn(host.url, tested, "more", **options) != promoted

    results = await host.admin("GET", "/ab-tests/tone")
    assert [variant["errors"] for variant in results["variants"]] == [0, 0]


async def test_a_shadow_can_answer_a_conversation_that_began_under_the_control(serve, provider):
    control = {"name": "control", "model": "small", "prompt": "greeting/v1", "weight": 1}
    shadow = {"name": "shadow", "model": "small", "prompt": "greeting/v2", "weight": 0, "shadow": 1}
    scores = {"sure": {"scorer": "contains", "expected": "Sure"}}
    gateway = await serve(test={"variants": [control, shadow], "online_scores": scores})
    provider.respond, messages = binds_thinking, []

    for text in ("hello", "more"):
        await turn(gateway.url, messages, text)

    async def outcomes():
        rows = await gateway.query("SELECT outcome FROM ai_experiment_assignments WHERE role = 'shadow'")
        return rows if len(rows) == 2 else None

    assert await eventually(outcomes) == [("ok",), ("ok",)]


@pytest.mark.parametrize(
    ("block", "bound"), [("thinking", True), ("redacted_thinking", True), ("text", False)]
)
def test_only_a_thinking_block_binds_a_conversation(block, bound):
    messages = [{"role": "assistant", "content": [{"type": block, "text": '"type": "thinking'}]}]

    assert MESSAGES.is_bound_to_prompt({"messages": rawjson.raw(messages)}) == bound


async def test_a_caller_who_asks_for_the_error_gets_it(gateway, provider):
    provider.respond = lambda request: Scripted(BOUND, status=400)
    thinking = {"type": "adaptive", "block_binding": {"prefix_mismatch_behavior": "error"}}

    with pytest.raises(anthropic.BadRequestError, match="different conversation"):
        await turn(gateway.url, [], "hello", extra_body={"thinking": thinking})

    assert len(provider.received) == 1


async def test_a_stored_conversation_goes_on_at_the_provider_that_holds_it(serve, provider):
    def holding(name):
        def respond(request):
            if (previous := request.body.get("previous_response_id", name)) != name:
                return Scripted(f"Previous response with id '{previous}' not found.", status=400)
            return Scripted(name, id=name)

        return respond

    async with SimulatedProvider(holding("far")) as far:
        provider.respond = holding("near")
        config = make_config(provider.url, models={"other": {"provider": "far", "provider_model": "smol"}})
        config["ai"]["providers"].append({"name": "far", "kind": "openai", "base_url": far.url})
        config["ai"]["experiments"]["ab_tests"]["tone"]["variants"][1]["model"] = "other"
        gateway = await serve(config)
        async with openai.AsyncOpenAI(
            base_url=f"{gateway.url}/v1", api_key="unused", max_retries=0
        ) as client:
            for name in ("near", "far"):
                answer = await client.responses.create(
                    model="chat", input="more", previous_response_id=name, extra_headers={"X-Request-Id": "r"}
                )
                assert answer.output_text == name
            with pytest.raises(openai.BadRequestError, match="not found"):
                await client.responses.create(model="chat", input="more", previous_response_id="gone")

    await gateway.assignments("r")
    rows = await gateway.query(
        "SELECT outcome, failed_over FROM ai_experiment_assignments WHERE request_id = 'r'"
    )
    assert sorted(rows) == [("ok", 0), ("ok", 1)]


@pytest.mark.parametrize("same_site", [False, True])
async def test_a_host_in_front_of_a_gateway_takes_a_401_for_the_callers_own(provider, same_site):
    app, pipeline, rejected = web.Application(), Pipeline(), []
    pipeline.post_response(lambda exchange: rejected.append(exchange.rejected))
    provider.respond = lambda request: Scripted("Invalid key.", status=401)

    async def messages(request):
        async with pipeline.exchange(request) as exchange:
            upstream = await session.post(f"{provider.url}/messages", data=exchange.body("smol"))
            return await exchange.relay(upstream, same_site=same_site)

    app.router.add_post("/v1/messages", messages)
    async with ClientSession() as session, hosted(app) as served:
        with pytest.raises(anthropic.AuthenticationError):
            await turn(served.url, [], "Hello")

    assert rejected == [same_site]
