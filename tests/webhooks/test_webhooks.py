import asyncio
import json
from base64 import b64encode

import pytest
from aiohttp import web
from standardwebhooks import Webhook

from abgate.config.load import load_config
from abgate.config.problems import ConfigError
from abgate.webhooks import sender
from abgate_hooks.split import Split
from tests.harness import ADMIN_TOKEN, eventually, in_process, make_config, write_config
from tests.rollout.quiz import knows, quiz, run_quiz

SECRET = "whsec_" + b64encode(bytes(range(32))).decode()
TREATMENT = {"experiment": "tone", "variant": "treatment"}


class Receiver:
    def __init__(self):
        self.status, self.attempts, self.accepted = 200, [], []
        self.answering = asyncio.Event()
        self.answering.set()

    async def handle(self, request):
        body = await request.read()
        self.attempts.append((dict(request.headers), body))
        await self.answering.wait()
        if self.status == 200:
            self.accepted.append(json.loads(body))
        return web.Response(status=self.status, headers={"Location": "/elsewhere"})

    async def gets(self, count):
        async def arrived():
            return len(self.accepted) >= count

        await eventually(arrived)
        return [body["kind"] for body in self.accepted]


@pytest.fixture
def new_receiver(aiohttp_server):
    async def start():
        receiver, app = Receiver(), web.Application()
        app.router.add_post("/{path:.*}", receiver.handle)
        receiver.url = str((await aiohttp_server(app)).make_url("/hook/private-path"))
        return receiver

    return start


@pytest.fixture
async def receiver(new_receiver):
    return await new_receiver()


async def attempts_counted(gateway, result):
    headers = {"Authorization": f"Bearer {ADMIN_TOKEN}"}
    metrics = (await gateway.request("GET", "/metrics", headers=headers)).content_read.decode()
    series = f'abgate_webhook_deliveries_total{{result="{result}",webhook="0"}} '
    return float(metrics.partition(series)[2].split()[0])


async def test_an_event_arrives_signed_with_its_fields_and_a_text(serve, receiver):
    gateway = await serve(webhooks=[{"url": receiver.url, "secret": SECRET}])
    await gateway.admin("PUT", "/pauses", {**TREATMENT, "reason": "<!channel> it is rude"})
    await receiver.gets(1)

    headers, body = receiver.attempts[0]
    message = Webhook(SECRET).verify(body, headers)
    (event,) = (await gateway.admin("GET", "/events"))["events"]
    assert message.items() >= event.items()
    assert "tone/treatment" in message["text"] and "&lt;!channel&gt; it is rude" in message["text"]


async def test_two_hosts_send_each_wanted_event_once(serve, receiver, store):
    webhooks = [{"url": receiver.url, "events": ["pause", "promotion"]}]
    first, second = [await serve(webhooks=webhooks, store=store) for _ in range(2)]
    await first.admin("PUT", "/pauses", TREATMENT)
    await second.admin("DELETE", "/pauses", TREATMENT)
    await second.admin("PUT", "/promotions", TREATMENT)
    await receiver.gets(2)
    await asyncio.sleep(1)

    assert await receiver.gets(2) == ["pause", "promotion"]


@pytest.mark.parametrize("status", [500, 302])
async def test_an_event_outlasts_an_outage_and_a_restart(provider, receiver, tmp_path, caplog, status):
    path = write_config(tmp_path / "abgate.yaml", make_config(provider.url, webhooks=[{"url": receiver.url}]))
    receiver.status = status
    async with in_process(path) as gateway:
        await gateway.admin("PUT", "/pauses", TREATMENT)
        await eventually(lambda: attempts_counted(gateway, "failed"))
    receiver.status = 200
    async with in_process(path):
        assert await receiver.gets(1) == ["pause"]

    assert len({headers["webhook-id"] for headers, _ in receiver.attempts}) == 1
    assert f"status {status}" in caplog.text and "private-path" not in caplog.text


async def test_an_old_event_is_given_up_on_and_the_address_is_not_logged(serve, monkeypatch, caplog):
    monkeypatch.setattr(sender, "GIVE_UP_SECONDS", 0)
    gateway = await serve(webhooks=[{"url": "http://127.0.0.1:9/private-path"}])
    await gateway.admin("PUT", "/pauses", TREATMENT)

    assert await eventually(lambda: attempts_counted(gateway, "given_up")) == 1
    assert "Gave up" in caplog.text and "127.0.0.1:9" not in caplog.text


async def test_a_receiver_that_hangs_delays_no_other(serve, receiver, new_receiver):
    slow = await new_receiver()
    slow.answering.clear()
    gateway = await serve(webhooks=[{"url": slow.url}, {"url": receiver.url}])
    await gateway.admin("PUT", "/pauses", TREATMENT)
    await gateway.admin("DELETE", "/pauses", TREATMENT)

    assert await receiver.gets(2) == ["pause", "resume"] and slow.accepted == []
    slow.answering.set()
    assert await slow.gets(2) == ["pause", "resume"]


async def test_a_webhook_that_a_reload_adds_gets_no_history(serve, provider, receiver):
    gateway = await serve(evals=quiz(2))
    await gateway.admin("PUT", "/pauses", TREATMENT)
    await run_quiz(gateway)
    await gateway.reload(make_config(provider.url, evals=quiz(2), webhooks=[{"url": receiver.url}]))
    await gateway.admin("DELETE", "/pauses", TREATMENT)
    await receiver.gets(1)
    await asyncio.sleep(1.5)

    assert await receiver.gets(1) == ["resume"]


async def test_a_winner_and_the_end_of_a_run_are_announced_once(serve, provider, receiver, store):
    provider.respond = knows(1, 2)
    settings = {"webhooks": [{"url": receiver.url}], "evals": quiz(3), "store": store}
    gateway, _ = await serve(**settings), await serve(**settings)

    async def rated(number):
        answer = await gateway.chat("1", request_id=f"r{number}")
        label = "thumbs_up" if b"right" in answer.content_read else "thumbs_down"
        await gateway.admin("POST", "/feedback", {"request_id": f"r{number}", "label": label})

    await asyncio.gather(*map(rated, range(160)))
    await receiver.gets(1)
    await run_quiz(gateway, experiment="tone")
    await receiver.gets(2)
    await asyncio.sleep(1.5)

    winner, run = receiver.accepted
    assert (winner["kind"], winner["variant"]) == ("winner", "treatment")
    assert run["kind"] == "run_ended" and "Run 1 of quiz finished" in run["text"]


async def test_a_sample_ratio_fault_is_announced(serve, receiver):
    gateway = await serve(webhooks=[{"url": receiver.url, "events": ["sample_ratio_fault"]}])
    split = Split("tone", [("control", 5), ("treatment", 5)])
    ids = [f"r{number}" for number in range(400) if split.pick(f"r{number}") == "control"]
    await asyncio.gather(*(gateway.chat(request_id=each) for each in ids))

    assert await receiver.gets(1) == ["sample_ratio_fault"]


@pytest.mark.parametrize(
    ("webhook", "message"),
    [
        ({"url": "ftp://hidden"}, "http:// or https://"),
        ({"url": "http://127.0.0.1/hidden", "secret": "a hidden phrase"}, "base64"),
        ({"url": "http://127.0.0.1/hidden", "events": ["paused"]}, "did you mean 'pause'"),
    ],
)
def test_a_bad_webhook_is_refused_without_showing_it(webhook, message):
    with pytest.raises(ConfigError, match=message) as raised:
        load_config(make_config("http://127.0.0.1:9/v1", webhooks=[webhook]))

    assert "hidden" not in str(raised.value)
