"""Made-up rows, for benchmarks that fill a store without sending requests."""

import asyncio
import time
from collections.abc import Iterable
from itertools import islice
from pathlib import Path
from secrets import token_hex

from abgate.evidence.records import Assignment, Record
from abgate.loading import load_for_reading
from abgate.store.batches import write_records
from abgate.store.counting_rules import CountingRules
from abgate.store.schema import open_database
from abgate.store.state import read_salt
from benchmarks.rig.gateways import TEST
from benchmarks.rig.history import request_id

_BATCH = 10_000


def assignment(number: int, revision: str, **changes: object) -> Assignment:
    variant = changes.get("variant", ("control", "treatment")[number % 2])
    fields = {
        "created_at": time.time(),
        "request_id": request_id(number),
        "experiment": TEST,
        "variant": variant,
        "model": "small",
        "consumer": None,
        "provider_model": "small-1",
        "prompt_version": f"support/{variant}",
        "revision": revision,
        "role": "assigned",
        "drawn": variant,
        "unit": f"{number:016x}",
        "keyed_by": "generated_id",
        "outcome": "ok",
        "status": 200,
        "latency_ms": 500.0 + number % 1000,
        "first_token_ms": None,
        "input_tokens": 300,
        "cached_tokens": None,
        "output_tokens": 100,
        "cost": 0.0001,
        "response_id": f"chatcmpl-{token_hex(14)}",
    }
    return Assignment(**fields | changes)


def store_rows(config: Path, records: Iterable[Record]) -> None:
    """Through the writer's own code."""
    catalog, remaining = load_for_reading(config), iter(records)

    async def write() -> None:
        async with open_database(catalog.config.experiments.store) as database:
            while batch := list(islice(remaining, _BATCH)):
                async with database.write() as transaction:
                    await write_records(transaction, batch, CountingRules.of(catalog))

    asyncio.run(write())


def revision_of(config: Path) -> str:
    return load_for_reading(config).tests[TEST].revision


def salt_of(config: Path) -> bytes:
    async def read() -> bytes:
        async with open_database(load_for_reading(config).config.experiments.store) as database:
            return await read_salt(database)

    return asyncio.run(read())
