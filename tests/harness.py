"""A gateway on loopback, in this process or in its own, and short ways to talk to it."""

import asyncio
import re
import signal
import sys
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from pathlib import Path

import aiohttp
import yaml
from aiohttp import web

from abgate.config.load import load_config
from abgate.loading import load_catalog
from abgate.serve.gateway import Gateway
from abgate.store.schema import open_database

ADMIN_TOKEN = "admin-token-for-tests"
PROVIDER_KEY = "provider-key-for-tests"
V1, V2 = "Answer formally.", "Answer briefly."


def make_config(provider_url, *, kind="openai", test=None, gateway=None, models=None, **experiments):
    """The alias `chat` splits evenly between two prompts. `test` and `experiments` add or replace keys."""
    variants = [
        {"name": "control", "model": "small", "prompt": "greeting/v1", "weight": 5},
        {"name": "treatment", "model": "small", "prompt": "greeting/v2", "weight": 5},
    ]
    return {
        "gateway": gateway or {},
        "ai": {
            "providers": [{"name": "sim", "kind": kind, "base_url": provider_url, "api_key": PROVIDER_KEY}],
            "models": {
                "small": {"provider": "sim", "provider_model": "smol"},
                "helper": {"provider": "sim", "provider_model": "smol", "prompt": "greeting"},
                "chat": {"ab_test": "tone"},
                **(models or {}),
            },
            "pricing": {"smol": {"input_per_million": 1, "output_per_million": 2}},
            "experiments": {
                "admin_token": ADMIN_TOKEN,
                "prompts": {
                    "greeting": {"versions": {"v1": {"system": V1}, "v2": {"system": V2}}, "active": "v1"}
                },
                "ab_tests": {"tone": {"variants": variants, **(test or {})}},
                **experiments,
            },
        },
    }


def write_config(path, config):
    path.write_text(config if isinstance(config, str) else yaml.safe_dump(config, sort_keys=False))
    return path


async def eventually(check, seconds=15):
    """Wait until `await check()` is true, and return it."""
    async with asyncio.timeout(seconds):
        while not (found := await check()):
            await asyncio.sleep(0.05)
    return found


class Served:
    """A running gateway. Every response comes back with its body read."""

    def __init__(self, url, path, session, process=None):
        self.url, self.path, self.session, self.process = url, Path(path), session, process
        self.log = []

    async def request(self, method, path, **options):
        async with self.session.request(method, self.url + path, **options) as response:
            response.content_read = await response.read()
            return response

    async def chat(self, text="hello", *, model="chat", request_id=None, headers=None, **fields):
        body = {"model": model, "messages": [{"role": "user", "content": text}], **fields}
        headers = {**({"X-Request-Id": request_id} if request_id else {}), **(headers or {})}
        return await self.request("POST", "/v1/chat/completions", json=body, headers=headers)

    async def admin(self, method, path, body=None, *, status=200):
        headers = {"Authorization": f"Bearer {ADMIN_TOKEN}"}
        response = await self.request(method, "/experiments" + path, json=body, headers=headers)
        assert response.status == status, response.content_read
        return await response.json()

    async def assignments(self, response_or_id):
        request_id = (
            response_or_id if isinstance(response_or_id, str) else response_or_id.headers["x-request-id"]
        )
        return (await self.admin("GET", f"/requests/{request_id}"))["assignments"]

    async def reload(self, config, *, status=200):
        write_config(self.path, config)
        return await self.admin("POST", "/reload", status=status)

    async def query(self, sql, *values):
        """Read the store from outside."""
        async with open_database(load_config(self.path).experiments.store) as database:
            return [tuple(row) for row in await database.fetch(sql, *values)]


@asynccontextmanager
async def in_process(path):
    runner = Gateway(load_catalog(path)).runner()
    async with AsyncExitStack() as stack:
        await runner.setup()
        stack.push_async_callback(runner.cleanup)
        await web.TCPSite(runner, "127.0.0.1", 0).start()
        session = await stack.enter_async_context(aiohttp.ClientSession())
        yield Served(f"http://127.0.0.1:{runner.addresses[0][1]}", path, session)


@asynccontextmanager
async def own_process(path, *arguments):
    """`abgate serve`. What it writes to stderr gathers in `log`."""
    command = ["-m", "abgate", "serve", "-c", str(path), "--listen", "127.0.0.1:0", *arguments]
    process = await asyncio.create_subprocess_exec(sys.executable, *command, stderr=asyncio.subprocess.PIPE)
    log = []

    async def keep_log():
        async for line in process.stderr:
            log.append(line.decode())

    async def address():
        assert not logging.done(), "".join(log)
        return re.search(r"serving on (\S+)", "".join(log))

    logging = asyncio.create_task(keep_log())
    try:
        url = (await eventually(address, 60))[1]
        async with aiohttp.ClientSession() as session:
            served = Served(url, path, session, process)
            served.log = log
            yield served
    finally:
        with suppress(ProcessLookupError):
            process.send_signal(signal.SIGTERM)
        await process.wait()
        await logging


async def abgate(*arguments, cwd=None):
    """Run the command line. Returns its exit status, stdout and stderr."""
    pipe = asyncio.subprocess.PIPE
    command = ["-m", "abgate", *map(str, arguments)]
    process = await asyncio.create_subprocess_exec(
        sys.executable, *command, stdout=pipe, stderr=pipe, cwd=cwd
    )
    out, err = await process.communicate()
    return process.returncode, out.decode(), err.decode()
