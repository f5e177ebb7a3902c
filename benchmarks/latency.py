"""The latency that a gateway adds at a fixed rate of requests: python -m benchmarks.latency"""

import argparse
import json
import statistics
import sys
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from functools import partial
from typing import NamedTuple

from benchmarks.rig.gateways import (
    EVAL,
    RESULTS,
    TEST,
    Abgate,
    Gateway,
    add_eval,
    configured,
    serve,
    settings,
)
from benchmarks.rig.load import at_rate
from benchmarks.rig.peers import tensorzero
from benchmarks.rig.processes import leave_the_gateway_core
from benchmarks.rig.provider import provider
from benchmarks.rig.rounds import interleave, spread
from benchmarks.rig.tables import Target, heading, judge, row
from benchmarks.rig.workloads import SMALL, Caller, Workload

EVAL_DELAY = 0.05  # seconds that the eval's provider takes
EVAL_CASES_A_SECOND = 200  # more than the default concurrency gets through
DIRECT = "no gateway"
BUSY_LIMIT = 1.2


class Scene(NamedTuple):
    gateway: Gateway
    meanwhile: Callable[[], AbstractContextManager[None]] = nullcontext


def polling(gateway: Abgate) -> AbstractContextManager[None]:
    return gateway.polled(RESULTS, f"/ui/test?name={TEST}")


@contextmanager
def evaluating(gateway: Abgate) -> Iterator[None]:
    started = json.loads(gateway.admin("POST", "/evals/runs", {"eval": EVAL, "model": "evaluated"}))
    path = f"/evals/runs/{started['id']}"
    yield
    run = json.loads(gateway.admin("GET", path))
    if not 0 < run["done"] < run["total"] or any(variant["errors"] for variant in run["variants"]):
        sys.exit(f"The eval did not run, free of errors, from the first request to the last: {run}")
    gateway.admin("DELETE", path)


@contextmanager
def both(gateway: Abgate) -> Iterator[None]:
    with evaluating(gateway), polling(gateway):
        yield


BESIDES = {"polling": polling, "eval": evaluating, "eval+polling": both}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--seconds", type=float, default=5, help="for each gateway in each round")
    parser.add_argument("--rate", type=int, default=1000, help="requests a second")
    parser.add_argument(
        "--besides", nargs="*", choices=BESIDES, default=["eval+polling"], help="what else abgate is doing"
    )
    args = parser.parse_args()
    leave_the_gateway_core()
    with staged(args.besides, args.seconds) as scenes:
        interleave(scenes, partial(percentiles, args.rate, 1), 1)  # to warm up
        report(args.rate, interleave(scenes, partial(percentiles, args.rate, args.seconds), args.rounds))


@contextmanager
def staged(besides: list[str], seconds: float) -> Iterator[dict[str, Scene]]:
    with ExitStack() as stack:
        instant = stack.enter_context(provider(SMALL))
        slow = stack.enter_context(provider(Workload(0), delay=EVAL_DELAY))
        ai = add_eval(settings(instant.url), slow.url, cases=round(EVAL_CASES_A_SECOND * (seconds + 3)))
        ours = stack.enter_context(serve(stack.enter_context(configured(ai))))
        yield {
            DIRECT: Scene(Gateway(instant, Caller(brings_prompt=True))),
            "tensorzero": Scene(stack.enter_context(tensorzero(instant.url))),
            "abgate": Scene(ours),
            **{f"abgate with {name}": Scene(ours, partial(BESIDES[name], ours)) for name in besides},
        }


def percentiles(rate: int, seconds: float, scene: Scene) -> tuple[float, float]:
    """The 50th and the 99th, in milliseconds."""
    gateway = scene.gateway
    with scene.meanwhile():
        latencies = at_rate(gateway.server.url, gateway.caller, SMALL, rate=rate, seconds=seconds)
    gateway.settle(len(latencies))
    cuts = statistics.quantiles(latencies, n=100)
    return 1000 * cuts[49], 1000 * cuts[98]


def report(rate: int, results: dict[str, list[tuple[float, float]]]) -> None:
    heading(f"At {rate:,} requests a second", "p50", "p99", "Added p99")
    added = {}
    for name, rounds in results.items():
        added[name] = [p99 - direct for (_, p99), (_, direct) in zip(rounds, results[DIRECT], strict=True)]
        cells = (spread(figures, ".2f", "ms") for figures in zip(*rounds, strict=True))
        row(name, *cells, "" if name == DIRECT else spread(added[name], ".2f", "ms"))
    limit, ours = (
        statistics.median(added["tensorzero"]),
        [name for name in added if name.startswith("abgate")],
    )
    targets = [Target(f"Added p99, {name}, against tensorzero's", added[name], limit, "ms") for name in ours]
    idle = statistics.median(
        added["abgate"]
    )  # one round's may be near 0, and so no measure for its neighbour
    for name in ours[1:]:
        over_idle = [busy / idle for busy in added[name]]
        targets.append(Target(f"Added p99, {name}, over abgate's alone", over_idle, BUSY_LIMIT))
    judge(targets)


if __name__ == "__main__":
    main()
