"""An application that points its SDK at abgate keeps its other calls."""

import anthropic
import openai
import pytest

from abgate.testing import Scripted, SimulatedProvider
from tests.harness import PROVIDER_KEY, V1, make_config
from tests.hooks.wires import HELLO, head


@pytest.fixture
async def client(gateway):
    async with openai.AsyncOpenAI(base_url=f"{gateway.url}/v1", api_key="unused", max_retries=0) as client:
        yield client


@pytest.mark.parametrize("alias", ["small", "helper", "chat"])
async def test_embeddings_go_by_alias_and_get_no_prompt(client, provider, gateway, alias):
    answer = await client.embeddings.create(model=alias, input=["a", "b"], encoding_format="float")

    (request,) = provider.received
    assert len(answer.data) == 2
    assert (request.path, request.headers["Authorization"]) == ("/v1/embeddings", f"Bearer {PROVIDER_KEY}")
    assert request.body == {"model": "smol", "input": ["a", "b"], "encoding_format": "float"}
    assert (await gateway.admin("GET", "/ab-tests/tone"))["variants"][0]["requests"] == 0


async def test_a_count_of_tokens_includes_the_prompt_and_is_no_evidence(serve, provider):
    variants = [
        {"name": name, "model": "small", "prompt": "greeting/v1", "weight": 1, "params": {"max_tokens": cap}}
        for name, cap in (("a", 5), ("b", 6))
    ]
    gateway = await serve(test={"variants": variants})

    async with anthropic.AsyncAnthropic(base_url=gateway.url, api_key="unused") as client:
        counts = [
            await client.messages.count_tokens(model=each, messages=HELLO)
            for each in ("small", "helper", "chat")
        ]
    async with openai.AsyncOpenAI(base_url=f"{gateway.url}/v1", api_key="unused") as client:
        counts.append(await client.responses.input_tokens.count(model="chat", input="hello"))

    assert [count.input_tokens for count in counts] == [1, 3, 3, 3]
    assert provider.received[2].body == {"model": "smol", "messages": HELLO, "system": V1}
    assert [each["requests"] for each in (await gateway.admin("GET", "/ab-tests/tone"))["variants"]] == [0, 0]


async def test_a_model_is_retrieved_by_its_alias(client, gateway):
    assert (await client.models.retrieve("chat")).id == "chat"
    async with anthropic.AsyncAnthropic(base_url=gateway.url, api_key="unused") as theirs:
        assert (await theirs.models.retrieve("small")).display_name == "small"
    with pytest.raises(openai.NotFoundError, match="is not known here"):
        await client.models.retrieve("smol")


async def test_a_background_response_is_fetched_from_whichever_provider_holds_it(serve, provider):
    async with SimulatedProvider() as far:
        config = make_config(provider.url, models={"other": {"provider": "far", "provider_model": "smol"}})
        config["ai"]["providers"].append({"name": "far", "kind": "openai", "base_url": far.url})
        gateway = await serve(config)
        async with openai.AsyncOpenAI(base_url=f"{gateway.url}/v1", api_key="unused") as client:
            for alias in ("chat", "other"):
                queued = await client.responses.create(model=alias, input=alias, background=True)

                assert queued.status == "queued"
                assert (await client.responses.retrieve(queued.id)).output_text == f"You said: {alias}"
            with pytest.raises(openai.NotFoundError):
                await client.responses.retrieve("resp_unknown")


async def test_a_background_response_can_be_cancelled_and_deleted(client):
    queued = await client.responses.create(model="chat", input="hello", background=True)

    assert (await client.responses.cancel(queued.id)).status == "cancelled"
    assert (await client.responses.retrieve(queued.id)).status == "cancelled"
    await client.responses.delete(queued.id)
    with pytest.raises(openai.NotFoundError):
        await client.responses.cancel(queued.id)


async def test_what_could_not_be_fetched_is_never_paid_for(client, provider):
    with pytest.raises(openai.NotFoundError):
        await client.batches.create(completion_window="24h", endpoint="/v1/responses", input_file_id="file-1")

    assert not provider.received


async def test_a_stored_key_is_guarded_and_blanked_here_too(gateway, provider):
    provider.respond = lambda request: Scripted(
        f"bad {PROVIDER_KEY}", status=401, headers={"Set-Cookie": "s=1"}
    )
    body, stranger = {"model": "small", "input": "a"}, {"Origin": "http://localhost:3000"}

    assert (await gateway.request("POST", "/v1/embeddings", json=body, headers=stranger)).status == 403
    assert (await gateway.request("GET", "/v1/responses/resp_1", headers=stranger)).status == 404
    assert not provider.received

    refused = await gateway.request("POST", "/v1/embeddings", json=body)
    assert (refused.status, (await refused.json())["error"]["message"]) == (401, "bad [redacted]")
    assert "Set-Cookie" not in refused.headers


async def test_an_answer_that_is_not_json_comes_back_as_it_is(before_raw, raw):
    raw.answer = head("audio/mpeg") + b"\xff\xfb\0"

    response = await before_raw.request("POST", "/v1/audio/speech", json={"model": "small", "input": "a"})

    assert response.content_read == b"\xff\xfb\0"


@pytest.mark.parametrize("body", [b'{"model": "theirs",  "input": "a"}', b"--not json", b'{"model": []}'])
async def test_a_gateway_behind_still_gets_what_is_not_an_alias_untouched(serve, raw, body):
    gateway = await serve(make_config(raw.url, kind="gateway"))
    raw.answer = head("application/json") + b"{}"

    assert (await gateway.request("POST", "/v1/embeddings", data=body)).status == 200
    assert raw.received[0].endswith(body)
