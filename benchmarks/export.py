"""`abgate export` from a small store and a large one: python -m benchmarks.export"""

import argparse
import sys
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from benchmarks.rig.commands import Usage, measure, tabulate
from benchmarks.rig.gateways import TEST, configured, settings
from benchmarks.rig.rows import assignment, revision_of, store_rows
from benchmarks.rig.tables import Target, judge

KINDS = {"requests": [], "units": ["--units"]}
FLAT = 1.25  # what counts as the same memory


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sizes", type=int, nargs=2, default=[20_000, 200_000])
    sizes = parser.parse_args().sizes
    small, large = map(export, sizes)
    for size, usages in zip(sizes, (small, large), strict=True):
        tabulate(f"{size:,} requests of {size // 2:,} users", {kind: [used] for kind, used in usages.items()})
    judge(
        [
            Target(
                f"Memory to export {kind}, large over small", [large[kind].megabytes / used.megabytes], FLAT
            )
            for kind, used in small.items()
        ]
    )


def export(requests: int) -> dict[str, Usage]:
    with configured(settings("http://127.0.0.1:9", assign_by="user")) as config:
        with ProcessPoolExecutor(1) as elsewhere:  # a child's peak memory starts at its parent's
            elsewhere.submit(fill, config, requests).result()
        command = [sys.executable, "-m", "abgate", "export", "-c", config, "--experiment", TEST]
        output = ["--output", config.with_name("rows.csv")]
        usages = {kind: measure([*command, *flags, *output]) for kind, flags in KINDS.items()}
        with output[1].open() as units:
            if sum(1 for _ in units) != 1 + requests // 2:
                sys.exit("the export does not have a row for each unit")
        return usages


def fill(config: Path, requests: int) -> None:
    revision, users = revision_of(config), requests // 2
    store_rows(
        config, (assignment(n, revision, unit=f"{n % users:016x}", keyed_by="user") for n in range(requests))
    )


if __name__ == "__main__":
    main()
