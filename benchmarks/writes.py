"""What recording traffic costs the store, and how much of it a store takes: python -m benchmarks.writes"""

import argparse
import asyncio
import re
import sqlite3
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import ExitStack, closing, suppress
from itertools import count
from pathlib import Path

import aiohttp
import uvloop

from abgate.store.schema import open_database
from abgate.store.writer import Writer
from benchmarks.rig.gateways import TEST, Abgate, configured, serve, settings
from benchmarks.rig.load import RANDOM, at_rate, unlimited_session
from benchmarks.rig.processes import leave_the_gateway_core
from benchmarks.rig.provider import provider
from benchmarks.rig.rows import assignment
from benchmarks.rig.tables import Target, heading, judge, row
from benchmarks.rig.workloads import SMALL, Caller
from tests.postgres import Server as PostgresServer

GUARDRAILS = {"max_error_rate_increase": 0.05, "max_latency_ratio": 50, "max_cost_ratio": 2}
SLOW_RATE = 5  # requests a second
CALLERS = 64


def main() -> None:
    parts = {"postgres-writers": postgres_writers, "bytes": bytes_written, "many-tests": many_tests}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=parts, default=list(parts))
    parser.add_argument(
        "--seconds", type=float, default=20, help="of load; a quarter for each count of writers"
    )
    parser.add_argument("--tests", type=int, default=500)
    args = parser.parse_args()
    judge([target for name in args.only for target in parts[name](args)])


def bytes_written(args: argparse.Namespace) -> Iterator[Target]:
    """By the kernel's count of the gateway's write calls, after enough traffic to fill its sums."""
    scenes = {
        "no guardrails": ({}, Caller()),
        "guardrails": ({"guardrails": GUARDRAILS}, Caller()),
        "guardrails, by user": ({"guardrails": GUARDRAILS, "assign_by": "user"}, Caller(user=RANDOM)),
    }
    with ExitStack() as stack:
        url, gateways = stack.enter_context(provider(SMALL)).url, []
        for keys, caller in scenes.values():
            ai = settings(url)
            test = ai["experiments"]["ab_tests"][TEST]
            test |= keys
            test["variants"][0]["weight"], test["variants"][1]["weight"] = 99, 1
            gateways.append(stack.enter_context(serve(stack.enter_context(configured(ai)), caller)))
            gateways[-1].saturate(SMALL, seconds=60, most=20_000)
        with ThreadPoolExecutor() as pool:
            measured = pool.map(kilobytes_a_request, gateways, [args.seconds] * len(gateways))
            kilobytes = dict(zip(scenes, measured, strict=True))
    heading(f"At 99:1 and {SLOW_RATE} requests a second", "Written for each request")
    for name, each in kilobytes.items():
        row(name, f"{each:.1f} KB")
    yield Target("Bytes written for a request, with guardrails", [kilobytes["guardrails"]], 25, "KB")


def kilobytes_a_request(gateway: Abgate, seconds: float) -> float:
    def written() -> int:
        return int(re.search(r"wchar: (\d+)", Path(f"/proc/{gateway.server.pid}/io").read_text())[1])

    def checkpoint() -> None:  # so that no earlier traffic's pages are counted
        with closing(sqlite3.connect(gateway.store)) as connection:
            connection.execute("PRAGMA wal_checkpoint(TRUNCATE)")

    checkpoint()
    before = written()
    answers = len(at_rate(gateway.server.url, gateway.caller, SMALL, rate=SLOW_RATE, seconds=seconds))
    gateway.settle(answers)
    return (written() - before) / answers / 1000


def many_tests(args: argparse.Namespace) -> Iterator[Target]:
    leave_the_gateway_core()
    with provider(SMALL) as canned:
        ai = settings(canned.url)
        test = ai["experiments"]["ab_tests"][TEST] | {"guardrails": GUARDRAILS}
        for number in range(args.tests):
            ai["experiments"]["ab_tests"][f"test-{number}"] = test
            ai["models"][f"chat-{number}"] = {"ab_test": f"test-{number}"}
        with configured(ai) as config, serve(config) as gateway:
            answers = uvloop.run(spread_load(gateway, args.tests, args.seconds))
            unwritten = answers - gateway.query("SELECT count(*) FROM ai_experiment_assignments")[0]
            gateway.settle(answers)
    rate = answers / args.seconds
    heading(f"Full load over {args.tests} guarded tests", "Requests a second", "Rows unwritten at its end")
    row(f"{args.seconds:g} s", f"{rate:,.0f}", f"{unwritten:,}")
    yield Target(
        f"Traffic unwritten at full load over {args.tests} guarded tests", [unwritten / rate], 1, "s"
    )


async def spread_load(gateway: Abgate, tests: int, seconds: float) -> int:
    bodies = [Caller(model=f"chat-{number}").body(SMALL) for number in range(tests)]
    url, sent, end = gateway.server.url + gateway.caller.path, count(), time.monotonic() + seconds

    async def call(session: aiohttp.ClientSession) -> None:
        while time.monotonic() < end:
            async with session.post(url, data=bodies[next(sent) % tests], raise_for_status=True) as response:
                await response.read()

    async with unlimited_session() as session:
        session.headers.update(gateway.caller.headers)
        await asyncio.gather(*(call(session) for _ in range(CALLERS)))
    return next(sent)


def postgres_writers(args: argparse.Namespace) -> Iterator[Target]:
    """Writers whose queues are never empty, with no traffic to serve. They share the server's cores."""
    seconds = args.seconds / 4
    heading(
        "Writers on one PostgreSQL",
        "Rows a second, by request",
        "By user",
        "Lock held, by request",
        "By user",
    )
    with PostgresServer() as server:
        for writers in (1, 2, 4, 8):
            results = [race(server.new_database(), writers, key, seconds) for key in ("generated_id", "user")]
            row(writers, *(f"{rate:,.0f}" for rate, _ in results), *(f"{held:.0%}" for _, held in results))
    return iter(())


def race(store: str, writers: int, keyed_by: str, seconds: float) -> tuple[float, float]:
    """Rows a second, and the share of the time for which one of the writers held the write lock."""

    async def watch(start: float) -> tuple[float, float]:
        async with open_database(store) as database:
            await asyncio.sleep(start - time.time())
            held = []
            while time.time() < start + seconds:
                held += await database.fetch(
                    "SELECT count(*) FROM pg_locks WHERE locktype = 'advisory' AND granted"
                )
                await asyncio.sleep(0.02)
            rows = await database.fetch_value("SELECT count(*) FROM ai_experiment_assignments")
            return rows / (time.time() - start), sum(each[0] for each in held) / len(held)

    with ProcessPoolExecutor(writers) as pool:
        start = time.time() + 1
        running = [pool.submit(write, store, number, keyed_by, start, seconds) for number in range(writers)]
        result = asyncio.run(watch(start))
        for each in running:
            each.result()
    return result


def write(store: str, number: int, keyed_by: str, start: float, seconds: float) -> None:
    async def fill_queue() -> None:
        async with open_database(store) as database:
            writer, numbers = Writer(database, limit=10_000), count(number << 40)
            await asyncio.sleep(start - time.time())
            with suppress(TimeoutError):
                async with asyncio.timeout(seconds), asyncio.TaskGroup() as tasks:
                    tasks.create_task(writer.run())
                    while True:
                        while writer.depth < writer.limit:
                            each = next(numbers)
                            unit = f"{each * 2654435761 % 100_000:016x}"
                            writer.put(assignment(each, "revision", keyed_by=keyed_by, unit=unit))
                        writer.wake()
                        await asyncio.sleep(0.02)

    uvloop.run(fill_queue())


if __name__ == "__main__":
    main()
