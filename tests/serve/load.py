"""Steady traffic, and ways to reach one worker of several."""

import asyncio
import os
import signal
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from pathlib import Path
from time import monotonic

import aiohttp
import pytest
from prometheus_client.parser import text_string_to_metric_families

from tests.harness import Served, eventually

OVERRIDE = {"prompt_name": "greeting", "version": "v2"}
TREATMENT = {"experiment": "tone", "variant": "treatment"}


class Load:
    """Callers that keep asking, half of them for streams, each on a connection of its own.

    `served` holds when each request was answered in full. A caller stops at its first failure.
    """

    def __init__(self, gateway, callers=4):
        self.served, self.failures = {}, []
        self._gateway, self._callers, self._stopping = gateway, callers, False

    async def __aenter__(self):
        self._tasks = [asyncio.create_task(self._call(caller)) for caller in range(self._callers)]
        await self.more()
        return self

    async def __aexit__(self, *_):
        self._stopping = True
        await asyncio.gather(*self._tasks)

    async def more(self, requests=30):
        goal = len(self.served) + requests

        async def reached():
            assert not self.failures
            return len(self.served) >= goal

        await eventually(reached, 60)

    async def _call(self, caller):
        number = 0
        while not self._stopping:
            request_id, number = f"load-{caller}-{number}", number + 1
            try:
                response = await self._gateway.chat(request_id=request_id, stream=caller % 2 == 1)
            except aiohttp.ClientError as error:
                return self.failures.append(error)
            if response.status != 200:
                return self.failures.append(response.content_read)
            self.served[request_id] = monotonic()
            await asyncio.sleep(0.02)
        return None


async def stored_ids(gateway):
    return sorted(row[0] for row in await gateway.query("SELECT request_id FROM ai_experiment_assignments"))


async def metric(gateway, name):
    """The sum over all of its labels."""
    families = text_string_to_metric_families(
        (await gateway.request("GET", "/metrics")).content_read.decode()
    )
    return sum(sample.value for family in families for sample in family.samples if sample.name == name)


async def logged(gateway, text, times=1):
    async def found():
        return "".join(gateway.log).count(text) >= times

    await eventually(found, 60)


def living():
    """Each process that has not ended, with its parent."""
    if not Path("/proc/self/stat").exists():
        pytest.skip("workers are found through Linux's /proc")
    parents = {}
    for folder in Path("/proc").iterdir():
        with suppress(OSError, ValueError):
            pid = int(folder.name)
            state, parent = (folder / "stat").read_bytes().rpartition(b")")[2].split()[:2]
            if state != b"Z":
                parents[pid] = int(parent)
    return parents


def workers_of(gateway):
    return {pid for pid, parent in living().items() if parent == gateway.process.pid}


@asynccontextmanager
async def each_worker(gateway):
    """By process id, a `Served` whose one connection that worker accepted while the others were stopped."""
    async with AsyncExitStack() as stack:
        pids, pinned = workers_of(gateway), {}
        for pid in pids:
            session = aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=1, keepalive_timeout=60))
            pinned[pid] = Served(gateway.url, gateway.path, await stack.enter_async_context(session))
            while not await _connects_alone(pinned[pid], pids - {pid}):
                await asyncio.sleep(0.3)
        yield pinned


async def _connects_alone(worker, others):
    """A stopped worker may hold the store's lock, and so keep a new one from starting."""
    try:
        send(others, signal.SIGSTOP)
        with suppress(TimeoutError):
            return await asyncio.wait_for(worker.request("GET", "/healthz"), 1)
    finally:
        send(others, signal.SIGCONT)


def send(pids, number):
    for pid in pids:
        os.kill(pid, number)
