"""Fills a store in format 1, and saves its rows and the admin API's answers about them.

It must run on release 0.1.0. Copy this folder into a checkout of commit ef5806d, and there run
`python -m tests.store.version_1.make`.
"""

import asyncio
import json
import os
import sqlite3
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory

from abgate.testing import Scripted, SimulatedProvider
from tests.harness import eventually, in_process, write_config
from tests.store.version_1.scenario import FOLDER, USERS, WAITING_FOR, respond, variants_of_users


async def rate(gateway, request_id, label, **fields):
    await gateway.admin("POST", "/feedback", {"request_id": request_id, "label": label, **fields})


async def rated_traffic(gateway, prefix, users):
    for number, user in enumerate(users):
        request_id = f"{prefix}-{number}"
        answer = await gateway.chat(str(number), user=user, request_id=request_id, stream=number % 5 == 0)
        liked = b"right" in answer.content_read
        await rate(gateway, request_id, "thumbs_up" if liked else "thumbs_down", comment=f"Grüße {number}")


async def fill(gateway, provider, config):
    await rated_traffic(gateway, "earlier", USERS[:6])
    await gateway.reload(config)
    await gateway.admin("PUT", "/prompt-overrides", {"prompt_name": "greeting", "version": "v2"})
    await rated_traffic(gateway, "first", USERS)
    await rated_traffic(gateway, "second", USERS[:8])
    await rate(gateway, "first-0", "thumbs_down", expected="A corrected answer.")
    await rate(gateway, WAITING_FOR, "thumbs_up")
    await gateway.chat("1", request_id="unkeyed")
    for number in range(8):
        answer = await gateway.chat(
            "1", model="launched", request_id=f"star-{number}" if number % 2 else None
        )
        await rate(gateway, answer.headers["x-request-id"], "stars", value=number % 5 + 1)
    await asyncio.sleep(1)
    provider.respond = lambda _: Scripted("overloaded", 503)
    await gateway.chat("1", user=USERS[0], request_id="failed")
    provider.respond = respond

    await gateway.admin("POST", "/evals/runs", {"eval": "quiz", "experiment": "launch", "wait": True})
    await gateway.admin("PUT", "/pauses", {"experiment": "tone", "variant": "verse"})
    await gateway.admin("PUT", "/promotions", {"experiment": "launch", "variant": "new"})
    await gateway.chat("1", model="launched", request_id="promoted")
    variants = await variants_of_users(gateway)
    await asyncio.sleep(1)

    async def half_done():
        return (await gateway.admin("GET", "/evals/runs/2"))["done"] == 4

    provider.respond = lambda request: Scripted(delay=60) if request.question == "4" else respond(request)
    await gateway.admin("POST", "/evals/runs", {"eval": "quiz"}, status=202)
    await eventually(half_done)
    return variants


async def answers_of(gateway):
    paths = ["/prompts", "/prompt-overrides", "/promotions", "/pauses", "/events", "/evals/runs"]
    paths += ["/evals/runs/1", "/evals/runs/2", "/requests/failed", f"/requests/{WAITING_FOR}"]
    paths += [f"/requests/first-{number}" for number in range(6)]
    for test in ("tone", "launch"):
        paths += [f"/ab-tests/{test}/revisions", f"/ab-tests/{test}/feedback"]
        revisions = (await gateway.admin("GET", f"/ab-tests/{test}/revisions"))["revisions"]
        paths += [f"/ab-tests/{test}?revision={each['revision']}" for each in revisions]
    return {path: await gateway.admin("GET", path) for path in paths}


def rows_of(store):
    """For each table, a line with its name and columns, and then a line for each row."""
    with closing(sqlite3.connect(store)) as database:
        for (table,) in database.execute("SELECT name FROM sqlite_master WHERE type = 'table'").fetchall():
            rows = database.execute(f"SELECT * FROM {table}")
            yield {"table": table, "columns": [column[0] for column in rows.description]}
            yield from rows


async def main(scratch):
    config, store = (FOLDER / "abgate.yaml").read_text("utf-8"), scratch / "abgate.db"
    path = write_config(scratch / "abgate.yaml", config.replace("weight: 2", "weight: 1"))
    async with SimulatedProvider(respond) as provider:
        os.environ.update(PROVIDER_URL=provider.url, STORE=str(store))
        async with in_process(path) as gateway:
            variants = await fill(gateway, provider, config)
        async with in_process(path) as gateway:
            verdict = await gateway.admin("POST", "/verdict", {"experiment": "launch"})
            answers = {"variants": variants, "verdict": verdict, "pages": await answers_of(gateway)}
    (FOLDER / "answers.json").write_text(json.dumps(answers) + "\n")
    (FOLDER / "rows.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows_of(store)))


if __name__ == "__main__":
    with TemporaryDirectory() as folder:
        asyncio.run(main(Path(folder)))
