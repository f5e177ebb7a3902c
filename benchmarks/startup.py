"""Time to the first answer, idle memory and the command line's start: python -m benchmarks.startup"""

import argparse
import time
import venv
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from benchmarks.rig.commands import measure
from benchmarks.rig.gateways import ABGATE, Gateway, abgate
from benchmarks.rig.peers import litellm, tensorzero
from benchmarks.rig.processes import ROOT, leave_the_gateway_core
from benchmarks.rig.provider import provider
from benchmarks.rig.rounds import interleave, ratios, spread
from benchmarks.rig.tables import Target, heading, judge, row
from benchmarks.rig.workloads import SMALL

PEERS = {"tensorzero": tensorzero, "litellm": litellm}
IDLE_SECONDS = 1


class Start(NamedTuple):
    seconds: float
    megabytes: float


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5, help="the command line gets ten times as many")
    parser.add_argument("--against", nargs="*", choices=PEERS, default=list(PEERS))
    args = parser.parse_args()
    leave_the_gateway_core()
    judge([*gateways(args.against, args.rounds), command_line(10 * args.rounds)])


def gateways(against: list[str], rounds: int) -> Iterator[Target]:
    contenders = {"abgate": abgate, **{name: PEERS[name] for name in against}}
    with provider(SMALL) as canned:
        interleave(contenders, partial(start, canned.url), 1)  # to write bytecode and fill the page cache
        starts = interleave(contenders, partial(start, canned.url), rounds)
    seconds = {name: [each.seconds for each in starts[name]] for name in starts}
    memory = {name: [each.megabytes for each in starts[name]] for name in starts}
    heading("Gateway", "From launch to the first answer", "Memory when idle after it")
    for name in starts:
        row(name, spread(seconds[name], ".2f", "s"), spread(memory[name], ".1f", "MB"))
    if "tensorzero" in against:
        yield Target("Idle memory, abgate / tensorzero", ratios(memory["abgate"], memory["tensorzero"]), 1)
    if "litellm" in against:
        yield Target("First answer, abgate / litellm", ratios(seconds["abgate"], seconds["litellm"]), 0.1)


def start(provider_url: str, contender: Callable[[str], AbstractContextManager[Gateway]]) -> Start:
    with contender(provider_url) as gateway:
        gateway.ask(SMALL)
        seconds = time.perf_counter() - gateway.server.launched
        gateway.settle(1)
        time.sleep(IDLE_SECONDS)
        return Start(seconds, gateway.server.megabytes())


def command_line(rounds: int) -> Target:
    """In an empty environment, since an editable install slows both starts and so flatters the ratio."""
    with TemporaryDirectory() as folder:
        venv.create(folder, symlinks=True)
        (site_packages,) = Path(folder).glob("lib/*/site-packages")
        (site_packages / "abgate").symlink_to(ROOT / "plugin" / "abgate")
        python = Path(folder, "bin", "python")
        commands = {"abgate --help": [python, ABGATE, "--help"], "python -c pass": [python, "-c", "pass"]}
        times = interleave(commands, lambda command: 1000 * measure(command).seconds, rounds)
    heading("Command", "Time")
    for name in commands:
        row(name, spread(times[name], ".1f", "ms"))
    return Target(" / ".join(commands), ratios(*times.values()), 3)


if __name__ == "__main__":
    main()
