"""Every config that the docs show loads, and every example runs."""

import re
import shutil
from base64 import b64encode
from pathlib import Path
from textwrap import indent
from types import SimpleNamespace

import aiohttp
import pytest
import yaml
from aiohttp import web

import abgate
from abgate.loading import load_catalog
from tests.examples import PAGES, ROOT, at, blocks, merged, run_python, shell
from tests.harness import eventually, in_process, own_process, write_config


@pytest.mark.parametrize("page", PAGES)
def test_every_link_leads_somewhere(page):
    text = PAGES[page].read_text("utf-8")

    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", text):
        target = (PAGES[page].parent / file) if file else PAGES[page]
        assert target.exists(), file
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", each).replace(" ", "-").lower() for each in headings]
    assert page == "README" or f"(docs/{page}.md)" in PAGES["README"].read_text("utf-8")


@pytest.mark.parametrize(
    "text", [pytest.param(text, id=page) for page in PAGES for text in blocks(page, "yaml")]
)
def test_every_config_loads(text, folder, monkeypatch):
    for name in re.findall(r"\$\{(\w+)\}", text):
        value = f"http://127.0.0.1:9/{name}" if name.endswith("_URL") else b64encode(name.encode()).decode()
        monkeypatch.setenv(name, value)
    shown = yaml.load(text, yaml.BaseLoader)
    if "scores" in shown:  # a part of an eval
        shown = {"ai": {"experiments": {"evals": {"shown": {"dataset": "tickets.csv", **shown}}}}}
    local = {"name": "local", "kind": "openai_compatible", "base_url": "http://127.0.0.1:9/v1"}
    aliases = {name: {"provider": "openai", "provider_model": name} for name in ("small", "large")}
    around = {"ai": {"providers": [local], "models": aliases}}

    config = load_catalog(
        write_config(folder / "abgate.yaml", merged(around, shown)), read_datasets=True
    ).config

    assert "small" in config.routes.by_alias


async def test_the_readmes_test_takes_a_request_and_its_feedback(folder):
    async with own_process(write_config(folder / "abgate.yaml", *blocks("README", "yaml"))) as gateway:
        Path("example.py").write_text(at(gateway, *blocks("README", "python")))

        assert "You said: Hello" in await shell("python example.py", folder)
        assert '"status":"set"' in await shell(at(gateway, *blocks("admin-api", "sh")), folder)
        assert await gateway.query("SELECT label FROM ai_feedback") == [("thumbs_up",)]


async def test_the_readmes_two_prompts_are_compared(folder):
    write_config(folder / "abgate.yaml", *blocks("README", "yaml"))

    assert "new against old" in await shell(blocks("README", "sh")[1], folder)


async def test_the_commands_for_a_config_run(folder):
    assert "abgate.yaml is valid" in await shell(*blocks("config", "sh"), folder)


async def test_the_commands_for_an_eval_and_its_gates_run(folder, provider):
    provider.respond = lambda _: "Within 5 days."
    test, evals = blocks("README", "yaml")[0], blocks("evals", "yaml")[0]
    config = merged(*(yaml.load(text, yaml.BaseLoader) for text in (test, evals)))

    async with in_process(write_config(folder / "abgate.yaml", config)) as gateway:
        assert '"status":"finished"' in await shell(at(gateway, *blocks("evals", "sh")), folder)
    await shell("abgate run --name baseline && cp experiments/baseline.csv .", folder)
    await shell(*blocks("compare", "sh"), folder)

    assert Path("junit.xml").exists() and Path("report.html").exists()


async def test_the_commands_for_a_dataset_and_an_export_run(folder):
    config = blocks("ab-tests", "yaml")[1].replace("capture: {sample: 0.1", "capture: {sample: 1")
    async with in_process(write_config(folder / "abgate.yaml", config)) as gateway:
        headers = {"Authorization": f"Bearer {Path('abgate.token').read_text().strip()}"}
        await gateway.chat(request_id="r")
        feedback = {"request_id": "r", "label": "thumbs_down"}
        await gateway.request("POST", "/experiments/feedback", json=feedback, headers=headers)
        await eventually(lambda: gateway.query("SELECT 1 FROM ai_captures"))

    dataset, export = blocks("requests", "sh")
    assert "Wrote 1 case" in await shell(dataset, folder)
    assert "Wrote 1 request" in await shell(export, folder)


async def test_two_prompts_are_compared_without_a_config(folder):
    assert "new against old" in await shell(*blocks("iterating", "sh"), folder)


@pytest.mark.parametrize("page", ["compare", "iterating"])
async def test_a_console_shows_what_the_commands_print(page, tmp_path, provider):
    shutil.copytree(ROOT / "demos/support-triage", tmp_path, dirs_exist_ok=True)
    shutil.copytree(ROOT / "fixtures", tmp_path / "fixtures")
    names = {"__name__": "provider"}
    await run_python((tmp_path / "provider.py").read_text(), names)
    provider.respond = names["triage"]
    lines = "".join(blocks(page, "console")).splitlines()

    commands = "\n".join(line[2:] for line in lines if line.startswith("$ "))
    printed = await shell(commands, tmp_path, OPENAI_BASE_URL=provider.url, OPENAI_API_KEY="unused")

    assert {line for line in lines if not line.startswith(("$ ", "..."))} <= set(printed.splitlines())


async def test_the_python_api_example_runs(folder):
    translator = "async def my_translator(text, language): return 'chat'\n"
    Path("example.py").write_text(translator + "".join(blocks("iterating", "python")))

    await shell("python example.py", folder)

    assert "1,cat,chat,chat,correct" in Path("experiments/french.csv").read_text()


async def test_the_example_scorers_score(folder):
    names = {}
    await run_python(Path("checks.py").read_text(), names)

    assert names["cites"](abgate.Case(), "See https://example.com").passed
    assert names["names_team"].score(prediction="Ask sales.", expected_team="sales").value == "correct"


async def test_the_embedding_examples_make_one_gateway(folder, provider, aiohttp_client):
    handler, call_model, own_answer, hooks, simulated = blocks("embedding", "python")
    write_config(folder / "gateway.yaml", *blocks("README", "yaml"))
    route = SimpleNamespace(
        base_url=provider.url, url=f"{provider.url}/chat/completions", model="smol", headers={}
    )
    billed, app = [], web.Application()

    async def bill(*entry):
        billed.append(entry)

    async def chat_in_its_own_way(request):
        async with (
            names["pipeline"].exchange(request) as exchange,
            session.post(route.url, data=exchange.body("smol")) as response,
        ):
            upstream = SimpleNamespace(aread=response.read, aiter_bytes=response.content.iter_any)
            return await names["answer"](request, exchange, upstream, response.status)

    async with aiohttp.ClientSession() as session:
        names = {"app": app, "web": web, "session": session, "routes": {"small": route}}
        names |= {"team_of": lambda request: "trial", "ledger": SimpleNamespace(add=bill)}
        as_function = "async def answer(request, exchange, upstream, status):\n" + indent(own_answer, "    ")
        await run_python("\n".join([handler, call_model, as_function, hooks]), names)
        app.add_routes([web.post("/chat", names["chat"]), web.post("/own", chat_in_its_own_way)])
        client = await aiohttp_client(app)
        body = {"model": "chat", "messages": [{"role": "user", "content": "Hello"}]}

        assert (await client.post("/chat", json=body)).headers["x-abgate-experiment"] == "tone"
        assert (await client.post("/chat", json={**body, "stream": True})).status == 403
        assert "[DONE]" in await (await client.post("/own", json={**body, "stream": True})).text()
        assert "choices" in await names["call_model"](abgate.ModelCall("small", body))
        assert billed[0] == ("trial", 3) and provider.received[0].body["max_completion_tokens"] == 200

        names["send"] = lambda url: session.post(f"{url}/chat/completions", json={**body, "model": "smol"})
        await run_python(simulated.replace("...", "await send(provider.url)"), names)
