"""Load of two kinds: as much as a gateway can take, and a fixed rate."""

import asyncio
import gc
import re
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import aiohttp
import uvloop

from benchmarks.rig.processes import LOAD_CORE, pinned, program
from benchmarks.rig.workloads import Caller, Workload

RANDOM = "#" * 16  # as a caller's request id or user: wrk.lua puts hexadecimal digits in its place
USERS = 10_000
_GRACE = 60  # seconds for the last answers


@dataclass(frozen=True)
class Burst:
    answers: int
    seconds: float


def saturate(
    url: str, caller: Caller, workload: Workload, *, seconds: float, most: int = 10**7, connections: int = 64
) -> Burst:
    """Send for `seconds`, or `most` requests, and wait for every answer. Exits on a wrong or missing one."""
    body = caller.body(workload)
    headers = {"Host": url.removeprefix("http://"), **caller.headers, "Content-Length": len(body)}
    head = "".join(f"{name}: {value}\r\n" for name, value in headers.items())
    with TemporaryDirectory() as folder:
        request, landmarks = Path(folder, "request"), Path(folder, "landmarks")
        request.write_bytes(f"POST {caller.path} HTTP/1.1\r\n{head}\r\n".encode() + body)
        landmarks.write_text("\n".join(caller.landmarks(workload)))
        command = [program("wrk"), "--threads=1", f"--connections={connections}"]
        command += [f"--duration={seconds + _GRACE:.0f}", f"--script={Path(__file__).with_name('wrk.lua')}"]
        command += [url, request, landmarks, USERS if caller.user else 2**48, connections, most, seconds]
        wrk = subprocess.run(pinned(command, LOAD_CORE), capture_output=True, text=True, errors="replace")
    if not (found := re.search(r"answered (\d+) in (\S+)", wrk.stdout)):
        sys.exit(f"{url}{caller.path} did not answer every request rightly.\n{wrk.stderr or wrk.stdout}")
    return Burst(int(found[1]), float(found[2]))


def at_rate(url: str, caller: Caller, workload: Workload, *, rate: int, seconds: float) -> list[float]:
    """Each request's latency in seconds. Requests leave on time, even if earlier ones are not back."""
    body, headers, landmarks = caller.body(workload), caller.headers, caller.landmarks(workload)

    async def timed(session: aiohttp.ClientSession) -> tuple[float, bytes]:
        start = time.perf_counter()
        async with session.post(url + caller.path, data=body, headers=headers) as response:
            answer = await response.read()
        return time.perf_counter() - start, answer

    async def send_all() -> list[tuple[float, bytes]]:
        async with unlimited_session() as session:
            start, requests = time.perf_counter(), []
            for number in range(round(rate * seconds)):
                await asyncio.sleep(start + number / rate - time.perf_counter())
                requests.append(asyncio.create_task(timed(session)))
            await requests[-1]  # gathering thousands of tasks would hold up those still under way
            return await asyncio.gather(*requests)

    gc.disable()  # its pauses would count as the gateway's
    try:
        results = uvloop.run(send_all())
    finally:
        gc.enable()
    for _, answer in results:
        check(answer, landmarks)
    return [latency for latency, _ in results]


def unlimited_session() -> aiohttp.ClientSession:
    return aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0))


def check(answer: bytes, landmarks: list[str]) -> None:
    at = -1
    for landmark in landmarks:
        if (at := answer.find(landmark.encode(), at + 1)) < 0:
            sys.exit(f"A wrong answer, without {landmark!r}: {answer[:2000]!r}")
