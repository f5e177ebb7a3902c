"""Markdown tables, printed a row at a time."""

import statistics
from collections.abc import Sequence
from dataclasses import dataclass

from benchmarks.rig.rounds import spread

TARGET_COLUMNS = ("Target", "Measured", "At most", "Result")
MET, MISSED = "met", "MISSED"


@dataclass(frozen=True)
class Target:
    name: str
    measured: Sequence[float]  # one figure for each round; their median decides
    limit: float
    unit: str = ""


def heading(*columns: str) -> None:
    print()
    row(*columns)
    print("|---" + "|---:" * (len(columns) - 1) + "|", flush=True)


def row(*cells: object) -> None:
    print(f"| {' | '.join(map(str, cells))} |", flush=True)


def judge(targets: Sequence[Target]) -> None:
    if targets:
        heading(*TARGET_COLUMNS)
    for target in targets:
        result = MET if statistics.median(target.measured) <= target.limit else MISSED
        limit = spread([target.limit], unit=target.unit)
        row(target.name, spread(target.measured, unit=target.unit), limit, result)
