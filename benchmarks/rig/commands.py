"""What a command uses, as a whole process."""

import os
import subprocess
import sys
import time
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from benchmarks.rig.processes import WITH_BYTECODE
from benchmarks.rig.rounds import spread
from benchmarks.rig.tables import heading, row


class Usage(NamedTuple):
    seconds: float
    cpu_seconds: float
    megabytes: float


def measure(command: Sequence[object]) -> Usage:
    start = time.perf_counter()
    process = subprocess.Popen(
        command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True, env=os.environ | WITH_BYTECODE
    )
    messages = process.stderr.read()
    _, status, used = os.wait4(process.pid, 0)
    seconds = time.perf_counter() - start
    if status:
        sys.exit(f"{command[0]} failed:\n{messages}")
    return Usage(seconds, used.ru_utime + used.ru_stime, used.ru_maxrss * 1024 / 1e6)  # Linux counts in KiB


def tabulate(title: str, usages: Mapping[str, Sequence[Usage]]) -> None:
    heading(title, "Time", "CPU", "Peak memory")
    for name, rounds in usages.items():
        seconds, cpu_seconds, megabytes = zip(*rounds, strict=True)
        row(name, spread(seconds, unit="s"), spread(cpu_seconds, unit="s"), spread(megabytes, unit="MB"))
