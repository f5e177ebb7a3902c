"""Importing an outcome for each of a million units while traffic goes on: python -m benchmarks.outcomes"""

import argparse
import json
import statistics
import sys
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from pathlib import Path

from abgate.traffic.units import unit_hash
from benchmarks.rig.commands import Usage, measure
from benchmarks.rig.gateways import ABGATE, RESULTS, TEST, Abgate, configured, serve, settings
from benchmarks.rig.load import at_rate
from benchmarks.rig.provider import provider
from benchmarks.rig.rows import assignment, revision_of, salt_of, store_rows
from benchmarks.rig.tables import Target, heading, judge, row
from benchmarks.rig.workloads import SMALL, Caller

FLAT = 1.1  # what counts as flat memory
RATE = 100  # requests a second, meanwhile


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--databases", nargs="+", choices=("sqlite", "postgres"), default=["sqlite", "postgres"]
    )
    parser.add_argument("--units", type=int, default=1_000_000)
    args = parser.parse_args()
    heading("Outcomes imported", "A second", "CPU for each", "Peak memory", "Traffic's p99 meanwhile")
    judge([target for database in args.databases for target in run(database, args.units)])


def run(database: str, units: int) -> Iterator[Target]:
    with provider(SMALL) as canned:
        ai = settings(canned.url, assign_by="user")
        ai["experiments"]["metrics"] = {"revenue": {"per_unit": "sum"}}
        ai["experiments"]["ab_tests"][TEST]["metric"] = "revenue"
        with (
            configured(ai, postgres=database == "postgres") as config,
            serve(config, Caller(user="live")) as gateway,
        ):
            with ProcessPoolExecutor(1) as pool:  # a child's peak memory is at least its parent's
                pool.submit(enrol, config, units).result()
            small, large = (import_orders(gateway, database, count, units) for count in (units // 10, units))
            standings = json.loads(gateway.admin("GET", RESULTS))["metrics"]["revenue"]["variants"]
    if (total := round(sum(each["mean"] * each["units"] for each in standings))) != 10 * (
        units + units // 10
    ):
        sys.exit(f"The results show a revenue of {total:,}.")
    if database == "sqlite":
        yield Target("Time for each outcome imported into SQLite", [1e6 * large.seconds / units], 50, "µs")
    yield Target(
        f"Memory to import {units:,} / a tenth, {database}", [large.megabytes / small.megabytes], FLAT
    )


def enrol(config: Path, units: int) -> None:
    revision, salt = revision_of(config), salt_of(config)
    hashes = (unit_hash(f"user-{number}", salt) for number in range(units))
    rows = (
        assignment(number, revision, unit=unit, keyed_by="user", response_id=None)
        for number, unit in enumerate(sorted(hashes))
    )
    store_rows(config, rows)


def import_orders(gateway: Abgate, database: str, count: int, units: int) -> Usage:
    path, now = gateway.config.with_name("orders.csv"), time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime())
    with path.open("w") as file:
        file.write("unit,metric,value,id,at\n")
        file.writelines(
            f"user-{n * units // count},revenue,10,order-{count}-{n},{now}\n" for n in range(count)
        )
    latencies = []
    with ThreadPoolExecutor() as pool:
        importing = pool.submit(measure, [ABGATE, "outcomes", path, "-c", gateway.config])
        while not importing.done():
            latencies += at_rate(gateway.server.url, gateway.caller, SMALL, rate=RATE, seconds=0.5)
    usage = importing.result()
    row(
        f"{count:,}, {database}",
        f"{count / usage.seconds:,.0f}",
        f"{1e6 * usage.cpu_seconds / count:.0f} µs",
        f"{usage.megabytes:.0f} MB",
        f"{1000 * statistics.quantiles(latencies, n=100)[98]:.1f} ms",
    )
    return usage


if __name__ == "__main__":
    main()
