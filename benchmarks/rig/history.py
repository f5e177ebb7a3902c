"""A store with a past, written by the writer's own code so that its counts agree with its rows."""

import asyncio
import json
import random
import sys
import time

from abgate.evidence.records import Assignment
from abgate.store.batches import write_records
from abgate.store.schema import open_database
from benchmarks.rig.gateways import RESULTS, Abgate
from benchmarks.rig.processes import wait_for
from benchmarks.rig.workloads import SMALL

_BATCH = 20_000
_REAL_REQUESTS = 100


def request_id(number: int) -> str:
    """These rise with time, as generated ids do."""
    return f"req_{number:028x}"


def fill(gateway: Abgate, assignments: int, ratings: int) -> None:
    """Copy the rows of a few real requests until there are `assignments`, and rate some, evenly spread."""
    gateway.saturate(SMALL, seconds=60, most=_REAL_REQUESTS)
    copies = assignments - _REAL_REQUESTS
    asyncio.run(_copy_rows(gateway.store, copies))
    gateway.settle(copies)
    chance = random.Random(0)
    for number in range(ratings):
        label = "thumbs_up" if chance.random() < 0.7 else "thumbs_down"
        gateway.admin(
            "POST", "/feedback", {"request_id": request_id(number * copies // ratings), "label": label}
        )
    wait_for(lambda: _total(gateway, "rated_units") == ratings, f"{ratings:,} ratings in the live results")
    if (counted := _total(gateway, "requests")) != assignments:
        sys.exit(f"The live results count {counted:,} of {assignments:,} requests.")


async def _copy_rows(store: str, copies: int) -> None:
    async with open_database(store) as database:
        real = await database.fetch(f"SELECT {', '.join(Assignment._fields)} FROM ai_experiment_assignments")
        by_variant = {row.variant: row for row in map(Assignment._make, real)}
        unit = Assignment._fields.index("unit")
        parts = [(row[2:unit], row[unit + 1 :]) for row in by_variant.values()]  # all that stays the same
        chance = random.Random(0)
        for start in range(0, copies, _BATCH):
            now, size = time.time(), min(_BATCH, copies - start)
            rows = [
                Assignment(now, request_id(number), *before, f"{number:016x}", *after)
                for number, (before, after) in enumerate(chance.choices(parts, k=size), start)
            ]
            async with database.write() as transaction:
                await write_records(transaction, rows)


def _total(gateway: Abgate, field: str) -> int:
    return sum(variant[field] for variant in json.loads(gateway.admin("GET", RESULTS))["variants"])
