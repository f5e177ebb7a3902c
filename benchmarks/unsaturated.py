"""CPU for each request on a worker that idles between them: python -m benchmarks.unsaturated

A saturating load lets a worker take many requests at each wake-up, which hides its own work.
"""

import argparse
import statistics
from contextlib import ExitStack
from functools import partial

from benchmarks.cpu import Cost
from benchmarks.rig import peers
from benchmarks.rig.gateways import Gateway, abgate
from benchmarks.rig.load import at_rate
from benchmarks.rig.processes import leave_the_gateway_core
from benchmarks.rig.provider import provider
from benchmarks.rig.rounds import interleave, ratios, spread
from benchmarks.rig.tables import Target, heading, judge, row
from benchmarks.rig.workloads import Workload

# Each with its requests a second. The paced one keeps 64 streams open.
WORKLOADS = {
    "1.5KB": (Workload(1_500), 1000),
    "30KB": (Workload(30_000), 1000),
    "150KB": (Workload(150_000), 500),
    "stream": (Workload(1_500, chunks=100), 500),
    "paced": (Workload(1_500, chunks=100, pace=0.01), 64),
}
PEERS = {"bare": partial(peers.bare_proxy, uvloop=True), "tensorzero": peers.tensorzero}
MEAN_LIMIT, PACED_LIMIT = 1.15, 1.1


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--seconds", type=float, default=2, help="for each contender in each round")
    parser.add_argument("--workloads", nargs="+", choices=WORKLOADS, default=list(WORKLOADS))
    parser.add_argument("--against", nargs="+", choices=PEERS, default=list(PEERS))
    args = parser.parse_args()
    leave_the_gateway_core()
    heading("Workload", "Gateway", "CPU for each request", "Requests a second", "Busy", "abgate / this")
    over_bare = {}
    for workload in args.workloads:
        costs = race(args.against, *WORKLOADS[workload], args.rounds, args.seconds)
        cpu = {name: [cost.microseconds for cost in costs[name]] for name in costs}
        for name in costs:
            _, per_second, busy = map(statistics.median, zip(*costs[name], strict=True))
            ratio = "" if name == "abgate" else spread(ratios(cpu["abgate"], cpu[name]))
            row(workload, name, spread(cpu[name], ",.0f", "µs"), f"{per_second:,.0f}", f"{busy:.0%}", ratio)
        if "bare" in cpu:
            over_bare[workload] = ratios(cpu["abgate"], cpu["bare"])
    targets = []
    if len(over_bare) == len(WORKLOADS):
        means = [statistics.geometric_mean(each) for each in zip(*over_bare.values(), strict=True)]
        targets.append(Target("Unsaturated CPU, abgate / bare, geometric mean of five", means, MEAN_LIMIT))
    if "paced" in over_bare:
        targets.append(Target("Unsaturated CPU, abgate / bare, paced", over_bare["paced"], PACED_LIMIT))
    judge(targets)


def race(
    against: list[str], workload: Workload, rate: int, rounds: int, seconds: float
) -> dict[str, list[Cost]]:
    with ExitStack() as stack:
        url = stack.enter_context(provider(workload)).url
        contenders = {"abgate": abgate, **{name: PEERS[name] for name in against}}
        gateways = {name: stack.enter_context(start(url)) for name, start in contenders.items()}
        interleave(gateways, partial(cost, workload, rate, 0.5), 1)  # to warm up
        return interleave(gateways, partial(cost, workload, rate, seconds), rounds)


def cost(workload: Workload, rate: int, seconds: float, gateway: Gateway) -> Cost:
    before = gateway.server.cpu_seconds()
    answers = len(at_rate(gateway.server.url, gateway.caller, workload, rate=rate, seconds=seconds))
    gateway.settle(answers)
    used = gateway.server.cpu_seconds() - before
    return Cost(used / answers * 1e6, rate, used / seconds)


if __name__ == "__main__":
    main()
