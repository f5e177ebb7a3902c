"""Many streams, many requests, two gateways and a large store: python -m benchmarks.scale"""

import argparse
import asyncio
import resource
import subprocess
import sys
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import aiohttp
import uvloop

from benchmarks.rig.gateways import RESULTS, Abgate, abgate, configured, serve, settings
from benchmarks.rig.history import fill
from benchmarks.rig.load import check, saturate, unlimited_session
from benchmarks.rig.processes import leave_the_gateway_core, program, seconds_of
from benchmarks.rig.provider import provider
from benchmarks.rig.rounds import interleave, ratios, spread
from benchmarks.rig.tables import Target, heading, judge, row
from benchmarks.rig.workloads import SMALL, Workload

OPENING_AT_ONCE = 100
LONGEST_BURST = 600  # seconds
FLAT = 1.1  # what counts as flat memory
UNSLOWED = 1.05  # what counts as no slower


def main() -> None:
    parts = {"streams": streams, "endurance": endurance, "two-gateways": two_gateways, "results": results}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=parts, default=list(parts))
    parser.add_argument("--streams", type=int, default=5000)
    parser.add_argument("--requests", type=int, default=1_000_000, help="for endurance")
    parser.add_argument("--stored", type=int, default=1_000_000, help="and ten times as many, for results")
    parser.add_argument("--ratings", type=int, default=2000, help="in each of those two stores")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--seconds", type=float, default=3, help="of load in each round")
    args = parser.parse_args()
    leave_the_gateway_core()
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    judge([target for name in args.only for target in parts[name](args)])


def streams(args: argparse.Namespace) -> Iterator[Target]:
    heading(f"{args.streams:,} streams open at once", "Memory before", "Memory then", "For each stream")
    plain = kilobytes_a_stream(args.streams, None)
    with TemporaryDirectory() as folder:
        kilobytes_a_stream(args.streams, self_signed(Path(folder, "provider.pem")))
    yield Target(f"Memory for each of {args.streams:,} streams, over plain HTTP", [plain], 60, "KB")


def kilobytes_a_stream(how_many: int, certificate: Path | None) -> float:
    seconds = how_many / (50 if certificate else 200)  # long enough to open them all
    workload = Workload(SMALL.size, chunks=10, pace=seconds / 10)
    trust = {"SSL_CERT_FILE": str(certificate)} if certificate else {}
    with (
        provider(workload, certificate=certificate) as canned,
        configured(settings(canned.url)) as config,
        serve(config, environment=trust) as gateway,
    ):
        before = gateway.server.megabytes()
        then = uvloop.run(megabytes_while_open(gateway, workload, how_many))
        gateway.settle(how_many)
    each = 1000 * (then - before) / how_many
    row(
        "provider over TLS" if certificate else "plain HTTP",
        f"{before:.0f} MB",
        f"{then:.0f} MB",
        f"{each:.1f} KB",
    )
    return each


async def megabytes_while_open(gateway: Abgate, workload: Workload, how_many: int) -> float:
    caller, opening = gateway.caller, asyncio.Semaphore(OPENING_AT_ONCE)
    url, body = gateway.server.url + caller.path, caller.body(workload)

    async def open_stream(session: aiohttp.ClientSession) -> aiohttp.ClientResponse:
        async with opening:
            response = await session.post(url, data=body, headers=caller.headers, raise_for_status=True)
            await response.content.readline()  # the first frame, which holds no word yet
            return response

    async with unlimited_session() as session:
        responses = await asyncio.gather(*(open_stream(session) for _ in range(how_many)))
        megabytes = gateway.server.megabytes()
        if any(response.content.is_eof() for response in responses):
            sys.exit("A stream ended before the last had opened; the machine is too busy.")
        for response in responses:
            check(await response.read(), caller.landmarks(workload))
    return megabytes


def self_signed(path: Path) -> Path:
    options = "req -x509 -nodes -days 1 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -subj /CN=provider"
    command = [program("openssl"), *options.split(), "-addext", "subjectAltName=IP:127.0.0.1"]
    subprocess.run([*command, "-keyout", path, "-out", path], check=True, capture_output=True)
    return path


def endurance(args: argparse.Namespace) -> Iterator[Target]:
    heading("Requests answered, and rows stored", "Requests a second", "Memory")
    answered, memory = 0, []
    with provider(SMALL) as canned, abgate(canned.url) as gateway:
        for _ in range(10):
            burst = gateway.saturate(SMALL, seconds=LONGEST_BURST, most=args.requests // 10)
            answered += burst.answers
            memory.append(gateway.server.megabytes())
            row(f"{answered:,}", f"{burst.answers / burst.seconds:,.0f}", f"{memory[-1]:.1f} MB")
    yield Target(f"Memory after {answered:,} requests / after a tenth", [memory[-1] / memory[0]], FLAT)


def two_gateways(args: argparse.Namespace) -> Iterator[Target]:
    """Both are stopped straight after their last answers, while rows are still queued."""
    with provider(SMALL) as canned, configured(settings(canned.url), postgres=True) as config:
        with serve(config) as first, serve(config) as second, ThreadPoolExecutor() as pool:
            load = partial(saturate, caller=first.caller, workload=SMALL, seconds=args.rounds * args.seconds)
            answers = [burst.answers for burst in pool.map(load, [first.server.url, second.server.url])]
        rows, ids = first.query("SELECT count(*), count(DISTINCT request_id) FROM ai_experiment_assignments")
    heading("Two gateways, one PostgreSQL", "Count")
    for name, count in {"first's answers": answers[0], "second's answers": answers[1], "rows": rows}.items():
        row(name, f"{count:,}")
    yield Target("Rows lost or written twice by two gateways", [abs(sum(answers) - ids) + rows - ids], 0)


def results(args: argparse.Namespace) -> Iterator[Target]:
    sizes = args.stored, 10 * args.stored
    with ExitStack() as stack:
        url = stack.enter_context(provider(SMALL)).url
        gateways = {f"{size:,}": stack.enter_context(abgate(url)) for size in sizes}
        for size, gateway in zip(sizes, gateways.values(), strict=True):
            fill(gateway, size, args.ratings)
        times = interleave(gateways, milliseconds_for_results, 20 * args.rounds)
        small, large = gateways
        polls = {"polled": (RESULTS,), "not polled": ()}
        rates = interleave(polls, partial(requests_a_second, gateways[large], args.seconds), args.rounds)
    heading("Assignments stored", "Live results")
    for name in gateways:
        row(name, spread(times[name], ".1f", "ms"))
    heading(f"Proxy, with {large} stored", "Requests a second")
    for name in polls:
        row(name, spread(rates[name], ",.0f"))
    yield Target(f"Live results, {large} stored / {small}", ratios(times[large], times[small]), 2)
    yield Target(
        "Time for each request, polled / not", ratios(rates["not polled"], rates["polled"]), UNSLOWED
    )


def milliseconds_for_results(gateway: Abgate) -> float:
    return 1000 * seconds_of(lambda: gateway.admin("GET", RESULTS))


def requests_a_second(gateway: Abgate, seconds: float, paths: tuple[str, ...]) -> float:
    with gateway.polled(*paths):
        burst = gateway.saturate(SMALL, seconds=seconds)
    return burst.answers / burst.seconds


if __name__ == "__main__":
    main()
