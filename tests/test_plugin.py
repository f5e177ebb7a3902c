"""`abgate.setup` in a plain aiohttp app."""

import difflib
import runpy
from pathlib import Path

import aiohttp
import pytest
from aiohttp import web
from prometheus_client import REGISTRY, CollectorRegistry

import abgate
from abgate_hooks import Pipeline
from tests.harness import ADMIN_TOKEN, V1, V2, eventually, make_config, write_config
from tests.hooks.hosts import hosted
from tests.hooks.wires import row_of

DEMO = Path(__file__).parents[1] / "demos" / "embedded-gateway"
SELECTIONS = "dwara_ai_experiment_variant_selections_total"


def host(provider, config, *, middlewares=(), **options):
    app, pipeline = web.Application(middlewares=middlewares), Pipeline()

    async def chat(request):
        async with (
            pipeline.exchange(request, consumer="team") as exchange,
            aiohttp.ClientSession() as session,
        ):
            upstream = await session.post(f"{provider.url}/chat/completions", data=exchange.body())
            return await exchange.relay(upstream)

    app.router.add_post("/v1/chat/completions", chat)
    abgate.setup(app, config, pipeline=pipeline, **options)
    return hosted(app)


@pytest.fixture
def config(provider, tmp_path):
    return make_config(provider.url, store=str(tmp_path / "abgate.db"))


@pytest.mark.filterwarnings("ignore:Sending a large body")
@pytest.mark.parametrize("options", [{}, {"compress": "gzip"}, {"chunked": True}])
async def test_a_body_over_aiohttps_default_limit_is_served(provider, config, options):
    provider.respond = lambda request: "fine"
    body = {"model": "chat", "messages": [{"role": "user", "content": "x" * (3 << 20)}]}
    async with host(provider, config) as served:
        row = await row_of(served, await served.request("POST", "/v1/chat/completions", json=body, **options))

    assert (row["outcome"], row["consumer"], provider.received[0].model) == ("ok", "team", "small")


@pytest.mark.parametrize("options", [{}, {"compress": "gzip"}, {"chunked": True}])
async def test_a_middleware_may_have_read_the_body(provider, config, options):
    @web.middleware
    async def reading(request, handler):
        await request.read()
        return await handler(request)

    override = {"prompt_name": "greeting", "version": "v2"}
    async with host(provider, config, middlewares=[reading]) as served:
        await served.admin("PUT", "/prompt-overrides", override)
        await served.request(
            "POST", "/v1/chat/completions", json={"model": "helper", "messages": []}, **options
        )

    assert provider.received[0].system == V2


async def test_without_an_experiments_block_nothing_is_added(provider, config, tmp_path):
    config["ai"] = {"models": {"small": {"provider": "theirs", "provider_model": "m"}}}
    registry = CollectorRegistry()

    async with host(provider, write_config(tmp_path / "a.yaml", config), registry=registry) as served:
        await served.chat(prompt="greeting")
        assert (await served.request("GET", "/experiments/prompts")).status == 404

    assert provider.received[0].body["prompt"] == "greeting"
    assert list(registry.collect()) == []
    assert [path.name for path in tmp_path.iterdir()] == ["a.yaml"]


async def test_two_apps_in_one_process_share_nothing(provider, config, tmp_path):
    other = make_config(provider.url, store=str(tmp_path / "other.db"))
    async with host(provider, config) as first, host(provider, other) as second:
        await first.admin("PUT", "/prompt-overrides", {"prompt_name": "greeting", "version": "v2"})
        await first.chat(model="helper")
        await second.chat(model="helper")
        await first.chat(request_id="r")

        assert (len(await first.assignments("r")), await second.assignments("r")) == (1, [])
    assert [request.system for request in provider.received[:2]] == [V2, V1]
    assert not any("abgate" in metric.name for metric in REGISTRY.collect())


async def test_results_reach_the_hosts_registry_unasked(provider, config, monkeypatch):
    monkeypatch.setattr("abgate.plugin._GAUGE_SECONDS", 0.05)
    registry = CollectorRegistry()
    async with host(provider, config, registry=registry) as served:
        body = {"model": "chat", "messages": [{"role": "user", "content": "Hello"}]}
        row = await row_of(served, await served.request("POST", "/v1/chat/completions", json=body))
        feedback = {"request_id": row["request_id"], "label": "thumbs_up"}
        headers = {"Authorization": f"Bearer {ADMIN_TOKEN}"}
        await served.request("POST", "/experiments/feedback", json=feedback, headers=headers)

        async def mean():
            labels = {"experiment": "tone", "variant": row["variant"]}
            return registry.get_sample_value("abgate_variant_mean", labels) == 1

        await eventually(mean)


async def test_metrics_go_to_the_hosts_registry(provider, config):
    registry = CollectorRegistry()
    async with host(provider, config, registry=registry) as served:
        variant = (await served.chat()).headers["x-abgate-variant"]

    assert registry.get_sample_value(SELECTIONS, {"experiment": "tone", "variant": variant}) == 1


async def test_keys_outside_the_experiments_block_are_the_hosts(provider, config):
    config |= {"listeners": [{"port": 1}], "gateway": {"listen": 7}}
    config["ai"] |= {"guardrails": {"pii": True}, "providers": [{"name": "sim", "kind": "bedrock"}]}
    config["ai"]["models"]["small"]["cache"] = True
    async with host(provider, config) as served:
        assert (await served.chat()).headers["x-abgate-experiment"] == "tone"

    config["ai"]["experiments"]["promts"] = {}
    with pytest.raises(abgate.ConfigError, match="promts"):
        host(provider, config)


def test_an_alias_with_a_test_takes_no_routing_of_the_hosts(provider, config):
    config["ai"]["models"]["chat"]["routing_policy"] = "cheapest"

    with pytest.raises(abgate.ConfigError, match="routing_policy"):
        host(provider, config)


def test_the_demo_adopts_the_plugin_in_ten_lines():
    before, after = ((DEMO / name).read_text().splitlines() for name in ("before.py", "after.py"))

    edits = [
        edit for edit in difflib.SequenceMatcher(None, before, after).get_opcodes() if edit[0] != "equal"
    ]

    assert sum(max(end - start, to - at) for _, start, end, at, to in edits) <= 10
    assert "abgate" not in "".join(before)


@pytest.fixture
def demo(provider, tmp_path, monkeypatch):
    monkeypatch.setenv("ABGATE_ADMIN_TOKEN", ADMIN_TOKEN)
    text = (DEMO / "gateway.yaml").read_text().replace("http://127.0.0.1:8000/v1", provider.url)
    path = write_config(tmp_path / "gateway.yaml", text)
    return lambda name: hosted(runpy.run_path(str(DEMO / name))["make_app"](path))


@pytest.mark.parametrize("name", ["before.py", "after.py"])
async def test_the_demo_keeps_its_own_keys_and_routes(demo, provider, name):
    key = {"Authorization": "Bearer demo-key"}
    async with demo(name) as served:
        assert (await served.chat(model="small")).status == 401
        assert (await served.chat(model="other", headers=key)).status == 404
        assert b"You said: hello" in (await served.chat(model="small", headers=key)).content_read
        assert (await served.chat(model="small", headers=key, stream=True)).content_read.endswith(
            b"[DONE]\n\n"
        )
        assert (await served.request("GET", "/probe/small", headers=key)).status == 200

    assert {request.model for request in provider.received} == {"smol"}


async def test_the_demo_splits_traffic(demo, provider):
    async with demo("after.py") as served:
        response = await served.chat(model="helpdesk", headers={"Authorization": "Bearer demo-key"})
        row = await row_of(served, response)

    assert (row["consumer"], row["provider_model"], row["outcome"]) == ("support", "smol", "ok")
    assert ("thank" in provider.received[0].system) == (row["variant"] == "thankful")


async def test_the_demo_runs_an_eval_through_its_own_client(demo, provider):
    provider.respond = lambda request: request.system
    async with demo("after.py") as served:
        run = await served.admin(
            "POST", "/evals/runs", {"eval": "manners", "experiment": "sign-off", "wait": True}
        )

    assert (run["done"], run["total"]) == (4, 4)
    assert [variant["passed"] for variant in run["variants"]] == [0, 2]
    assert [request.model for request in provider.received] == ["smol"] * 4
