"""Records with plain defaults, and a writer that has written all of them when its block ends."""

import asyncio
from contextlib import asynccontextmanager, suppress
from time import time

from abgate.evidence.records import Assignment, Capture, OnlineScore
from abgate.store.ledger import read_ledger
from abgate.store.writer import Writer
from tests.harness import eventually

REVISION = "rev1"


def assignment(request_id, **changes):
    variant = changes.get("variant", "control")
    fields = {
        "created_at": time(),
        "request_id": request_id,
        "experiment": "tone",
        "variant": variant,
        "model": "small",
        "consumer": None,
        "provider_model": "smol",
        "prompt_version": "greeting/v1",
        "revision": REVISION,
        "role": "assigned",
        "drawn": variant,
        "unit": request_id,
        "keyed_by": "request_id",
        "outcome": "ok",
        "status": 200,
        "latency_ms": 100.0,
        "first_token_ms": None,
        "input_tokens": 10,
        "cached_tokens": None,
        "output_tokens": 5,
        "cost": 0.25,
    }
    return Assignment(**fields | changes)


def capture(request_id, *, output="an answer", lasts=1000):
    return Capture(
        time(), time() + lasts, request_id, "tone", "control", "assigned", "[]", "{}", output, "{}"
    )


def score(request_id, **changes):
    about = request_id, "tone", "control", REVISION, "assigned", request_id
    return OnlineScore(time(), *about, "polite", "s1", True, None, 1.0)._replace(**changes)


@asynccontextmanager
async def writing(database, limit=200_000):
    """The writer's `dropped` lists what it has dropped."""
    writer = Writer(database, limit)
    writer.dropped = []
    writer.on_drop = writer.dropped.append
    task = asyncio.create_task(writer.run())
    try:
        yield writer
        await settled(writer, database)
    finally:
        task.cancel()
        with suppress(asyncio.CancelledError):
            await task
        await writer.close()


async def settled(writer, database):
    async def is_idle():
        await writer.flush(timeout=10)
        return not (writer.depth or await database.fetch("SELECT 1 FROM ai_feedback WHERE stage = 'new'"))

    await eventually(is_idle, 60)


async def request_ids(database, table="ai_experiment_assignments"):
    return [row[0] for row in await database.fetch(f"SELECT request_id FROM {table} ORDER BY id")]


async def tally(database, variant="control"):
    return (await read_ledger(database, REVISION)).tally(variant)
