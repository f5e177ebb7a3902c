"""The first page of each filter of GET /requests, in a large store: python -m benchmarks.browse"""

import argparse
import asyncio
import json
import random
import time
from collections.abc import Iterator
from functools import partial

from abgate.evidence.records import Capture, OnlineScore, Record
from abgate.store.browse import SEARCH_SECONDS
from abgate.store.schema import open_database
from abgate.traffic.units import unit_hash
from benchmarks.rig.gateways import TEST, Abgate, configured, serve, settings
from benchmarks.rig.history import request_id
from benchmarks.rig.processes import seconds_of, wait_for
from benchmarks.rig.provider import provider
from benchmarks.rig.rounds import spread
from benchmarks.rig.rows import assignment, revision_of, salt_of, store_rows
from benchmarks.rig.tables import Target, heading, judge, row
from benchmarks.rig.workloads import SMALL

# What is rare is spread thinly over the whole store, which is the worst case for a page.
RARE = 5000
FILTERS = (
    "",
    f"experiment={TEST}",
    "experiment=rare",
    f"experiment={TEST}&variant=treatment",
    "variant=nobody",
    "label=thumbs_down",
    "label=rare",
    "score=polite",
    "score=polite&passed=false",
    "segment=language:en",
    "segment=language:fr",
    "outcome=error",
    "outcome=resolved",
)
RARE_OUTCOME = "outcome=escalated"
SEARCHES = ("text=export", "text=nowhere")
MESSAGES = json.dumps([{"role": "user", "content": "My export stops halfway. " * 20}])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--databases", nargs="+", choices=("sqlite", "postgres"), default=["sqlite", "postgres"]
    )
    parser.add_argument("--stored", type=int, default=1_000_000)
    parser.add_argument("--rounds", type=int, default=5)
    args = parser.parse_args()
    judge([target for database in args.databases for target in run(database, args.stored, args.rounds)])


def run(database: str, stored: int, rounds: int) -> Iterator[Target]:
    with provider(SMALL) as canned:
        ai = settings(canned.url)
        ai["experiments"]["metrics"] = {"resolved": {}, "escalated": {}}
        with configured(ai, postgres=database == "postgres") as config:
            store_rows(config, records(stored, revision_of(config), salt_of(config)))
            ai["experiments"]["ab_tests"][TEST]["segments"] = {"language": "metadata.language"}
            config.write_text(json.dumps({"ai": ai}))
            with serve(config) as gateway:
                rate_and_resolve(gateway, stored)
                heading(f"{stored:,} requests in {database}", "Listed", "First page")
                times = {
                    query: milliseconds(gateway, query, rounds)
                    for query in (*FILTERS, RARE_OUTCOME, *SEARCHES)
                }
    slowest = max((times[query] for query in FILTERS), key=lambda each: sorted(each)[rounds // 2])
    yield Target(f"First page of the slowest filter, {database}", slowest, 100, "ms")
    yield Target(f"First page of a rare outcome, {database}", times[RARE_OUTCOME], 100, "ms")
    yield Target(f"A search that finds nothing, {database}", times[SEARCHES[-1]], 1100 * SEARCH_SECONDS, "ms")


def records(stored: int, revision: str, salt: bytes) -> Iterator[Record]:
    """One request in 20 is scored, and one in 20 captured."""
    chance = random.Random(0)
    for number in range(stored):
        row = assignment(
            number,
            revision,
            experiment="rare" if number % RARE == 1 else TEST,
            outcome="error" if number % RARE == 2 else "ok",
            unit=unit_hash(request_id(number), salt),
            response_id=None,
            **in_segment(number),
        )
        yield row
        now, about = time.time(), (row.request_id, row.experiment, row.variant)
        if chance.random() < 0.05:
            passed = chance.random() > 20 / RARE
            yield OnlineScore(now, *about, revision, "assigned", row.unit, "polite", "1", passed, None, None)
            yield Capture(now, now + 86_400, *about, "assigned", MESSAGES, "{}", "Try Reports. " * 40, "{}")


def in_segment(number: int) -> dict[str, str]:
    """One request in 20 names a language."""
    if number % 20 != 4:
        return {}
    language = "fr" if number % RARE == 4 else "en"
    return {"keyed_by": "request_id", "segments": f'{{"language":"{language}"}}'}


def rate_and_resolve(gateway: Abgate, stored: int) -> None:
    """One request in 50 is rated, and one in 50 resolved."""

    async def rate() -> None:
        rows = [
            (time.time(), request_id(n), "thumbs_down" if n % RARE else "rare") for n in range(0, stored, 50)
        ]
        async with open_database(gateway.store) as database, database.write() as transaction:
            await transaction.insert("ai_feedback", ("created_at", "request_id", "label"), rows)

    asyncio.run(rate())
    wait_for(lambda: not gateway.query("SELECT count(*) FROM ai_feedback WHERE stage = 'new'")[0], "ratings")
    for metric, numbers in (("resolved", range(0, stored, 50)), ("escalated", range(3, stored, RARE))):
        for start in range(0, len(numbers), 5000):
            outcomes = [{"unit": request_id(n), "metric": metric} for n in numbers[start : start + 5000]]
            gateway.admin("POST", "/outcomes", {"outcomes": outcomes})


def milliseconds(gateway: Abgate, query: str, rounds: int) -> list[float]:
    fetch = partial(gateway.admin, "GET", f"/requests?{query}")
    listed = len(json.loads(fetch())["requests"])
    times = [1000 * seconds_of(fetch) for _ in range(rounds)]
    row(f"`{query}`" if query else "no filter", listed, spread(times, ".0f", "ms"))
    return times


if __name__ == "__main__":
    main()
