"""CPU for each request, against other gateways: python -m benchmarks.cpu"""

import argparse
import statistics
from collections.abc import Iterator
from contextlib import ExitStack
from functools import partial
from typing import NamedTuple

from benchmarks.rig import peers
from benchmarks.rig.gateways import Gateway, abgate, embedded
from benchmarks.rig.load import RANDOM
from benchmarks.rig.processes import leave_the_gateway_core
from benchmarks.rig.provider import provider
from benchmarks.rig.rounds import interleave, ratios, spread
from benchmarks.rig.tables import Target, heading, judge, row
from benchmarks.rig.workloads import WORKLOADS, Caller, Workload

PEERS = {"tensorzero": peers.tensorzero, "litellm": peers.litellm, "bare": peers.bare_proxy}
ONLY_ON = {"litellm": ("1KB",), "bare": ("1KB", "200KB")}
VARIATIONS = {
    "responses": partial(abgate, caller=Caller(dialect="responses")),
    "messages": partial(abgate, caller=Caller(dialect="messages"), kind="anthropic"),
    "compatible": partial(abgate, kind="openai_compatible"),
    "request-ids": partial(abgate, caller=Caller(request_id=RANDOM)),
    "by-user": partial(abgate, caller=Caller(user=RANDOM), assign_by="user"),
    "embedded": embedded,
    "postgres": partial(abgate, postgres=True),  # the database server's own CPU is not counted
}
CONTENDERS = {"abgate": abgate, **PEERS, **VARIATIONS}
LIMITS = {
    ("tensorzero", "1KB"): 1.25,
    ("litellm", "1KB"): 1 / 50,
    ("bare", "1KB"): 1.3,
    ("bare", "200KB"): 1.5,
}
MEAN_LIMIT = 0.5

Ratios = dict[tuple[str, str], list[float]]  # abgate's CPU over a contender's on a workload, in each round


class Cost(NamedTuple):
    microseconds: float
    per_second: float
    busy: float  # the share of its core that the gateway used


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--seconds", type=float, default=3, help="for each contender in each round")
    parser.add_argument("--connections", type=int, default=64)
    parser.add_argument("--workloads", nargs="+", choices=WORKLOADS, default=list(WORKLOADS))
    parser.add_argument(
        "--against",
        nargs="*",
        choices=[*PEERS, *VARIATIONS],
        default=list(PEERS),
        help="peers, or variations of abgate; with no name, abgate runs alone",
    )
    args = parser.parse_args()
    leave_the_gateway_core()
    heading("Workload", "Gateway", "CPU for each request", "Requests a second", "Busy", "abgate / this")
    measured: Ratios = {}
    for workload in args.workloads:
        names = ["abgate", *(name for name in args.against if workload in ONLY_ON.get(name, WORKLOADS))]
        costs = race(names, WORKLOADS[workload], args.rounds, args.seconds, args.connections)
        cpu = {name: [cost.microseconds for cost in costs[name]] for name in names}
        for name in names:
            measured[name, workload] = ratios(cpu["abgate"], cpu[name])
            _, per_second, busy = map(statistics.median, zip(*costs[name], strict=True))
            ratio = "" if name == "abgate" else spread(measured[name, workload])
            row(workload, name, spread(cpu[name], ",.0f", "µs"), f"{per_second:,.0f}", f"{busy:.0%}", ratio)
    judge(list(targets(measured)))


def race(
    names: list[str], workload: Workload, rounds: int, seconds: float, connections: int
) -> dict[str, list[Cost]]:
    with ExitStack() as stack:
        url = stack.enter_context(provider(workload)).url
        gateways = {name: stack.enter_context(CONTENDERS[name](url)) for name in names}
        for gateway in gateways.values():  # to warm up
            gateway.saturate(workload, seconds=min(seconds, 1), connections=connections)
        return interleave(gateways, partial(cost, workload, seconds, connections), rounds)


def cost(workload: Workload, seconds: float, connections: int, gateway: Gateway) -> Cost:
    before = gateway.server.cpu_seconds()
    burst = gateway.saturate(workload, seconds=seconds, connections=connections)  # returns after the last row
    used = gateway.server.cpu_seconds() - before
    return Cost(used / burst.answers * 1e6, burst.answers / burst.seconds, used / burst.seconds)


def targets(measured: Ratios) -> Iterator[Target]:
    if all(("tensorzero", workload) in measured for workload in WORKLOADS):
        rounds = zip(*(measured["tensorzero", workload] for workload in WORKLOADS), strict=True)
        means = [statistics.geometric_mean(each) for each in rounds]
        yield Target("CPU, abgate / tensorzero, geometric mean of the five workloads", means, MEAN_LIMIT)
    for (name, workload), limit in LIMITS.items():
        if (name, workload) in measured:
            yield Target(f"CPU, abgate / {name}, {workload}", measured[name, workload], limit)


if __name__ == "__main__":
    main()
