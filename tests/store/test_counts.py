"""The running counts equal a recount of the rows, however the writers cut and interleave their work."""

from collections import Counter, defaultdict
from random import Random
from statistics import fmean

import pytest

from abgate.evidence.moments import WITHIN_UNIT
from abgate.evidence.records import Assignment
from abgate.store.feedback import Feedback, Inbox
from abgate.store.schema import open_database
from tests.store.rows import assignment, settled, tally, writing

VARIANTS = ("control", "treatment")


def make_traffic(random):
    """Requests, their retries and their feedback, in any order."""
    events = []
    for number in range(250):
        keyed_by = random.choice(["user", "request_id", "generated_id"])
        unit = f"user{random.randrange(20)}" if keyed_by == "user" else f"r{number}"
        drawn = Random(unit).choice(VARIANTS)
        role = random.choice(["assigned"] * 6 + ["unkeyed", "diverted", "promoted", "shadow"])
        for _ in range(1 if keyed_by == "generated_id" else random.choice([1, 1, 2, 3])):
            tokens = random.choice([None, random.randrange(1000)])
            row = assignment(
                f"r{number}",
                unit=unit,
                keyed_by=keyed_by,
                role=role,
                drawn=drawn,
                variant="control" if role == "diverted" else drawn,
                outcome=random.choice(["ok", "ok", "ok", "error", "aborted"]),
                latency_ms=random.uniform(1, 5000),
                input_tokens=tokens,
                output_tokens=tokens,
                cost=tokens and tokens / 1e5,
            )
            events.append(row)
        for _ in range(random.choice([0, 1, 1, 3])):
            label = random.choice(["thumbs_up", "thumbs_down", "stars", "remark"])
            events.append(
                Feedback(f"r{number}", label, value=random.randint(1, 5) if label == "stars" else None)
            )
    random.shuffle(events)
    return events


async def recount(database):
    """The rows, and each unit's readings by variant and measure."""
    query = f"SELECT {', '.join(Assignment._fields)} FROM ai_experiment_assignments ORDER BY id"
    rows = [Assignment(*row) for row in await database.fetch(query)]
    readings = defaultdict(lambda: defaultdict(list))
    for row in rows:
        if row.role in ("assigned", "diverted"):
            readings[row.drawn, "drawn"][row.unit].append(1)
        if row.role == "assigned":
            failed = None if row.outcome == "aborted" else row.outcome == "error"
            latency = row.latency_ms if row.outcome != "error" else None
            measures = {
                "errors": failed,
                "unanswered": row.outcome != "ok",
                "latency": latency,
                "cost": row.cost,
            }
            for measure, value in measures.items():
                if value is not None:
                    readings[row.variant, measure][row.unit].append(value)
    latest = {}
    for request_id, label, value in await database.fetch(
        "SELECT request_id, label, value FROM ai_feedback WHERE label <> 'remark' ORDER BY id"
    ):
        metric, rating = ("stars", value) if label == "stars" else ("thumbs", label == "thumbs_up")
        latest[request_id, metric] = rating
    requests = {row.request_id: row for row in rows}
    for (request_id, metric), rating in latest.items():
        if (row := requests[request_id]).role == "assigned":
            readings[row.variant, f"rating:{metric}"][row.unit].append(rating)
    return rows, readings


@pytest.mark.parametrize("seed", range(4))
async def test_counts_equal_a_recount_of_the_rows(database, store, seed):
    random = Random(seed)
    events, cut = make_traffic(random), [0, 0.01, 0.03, 0.1][seed]
    async with open_database(store) as other, writing(database) as one, writing(other) as two:
        for event in events:
            writer = random.choice([one, two])
            if isinstance(event, Feedback):
                await Inbox(database).add(event)
            else:
                writer.put(event)
            if random.random() < cut:
                await writer.flush()
        await settled(one, database)

    rows, readings = await recount(database)
    assert Counter(rows) == Counter(event for event in events if isinstance(event, Assignment))
    for variant in VARIANTS:
        counted = await tally(database, variant)
        assert counted.counts.keys() == {row.role for row in rows if row.variant == variant}
        for role, counts in counted.counts.items():
            own = [row for row in rows if (row.variant, row.role) == (variant, role)]
            outcomes = Counter(row.outcome for row in own)
            assert (counts.requests, counts.errors) == (len(own), outcomes["error"])
            assert (counts.aborted, sum(counts.latency.values())) == (outcomes["aborted"], outcomes["ok"])
            assert counts.input_tokens == counts.output_tokens == sum(row.input_tokens or 0 for row in own)
            assert counts.with_cost == counts.with_usage == sum(row.cost is not None for row in own)
            assert counts.cost == pytest.approx(sum(row.cost or 0 for row in own))
        served = readings[variant, "unanswered"].values()
        totals = {
            "units": [1] * len(served),
            "sum:requests": [len(unit) for unit in served],
            "sum:cost": [sum(unit) for unit in readings[variant, "cost"].values()],
            "sum:rating:stars": [sum(unit) for unit in readings[variant, "rating:stars"].values()],
            "sum:rating:thumbs": [
                unit.count(True) - unit.count(False) for unit in readings[variant, "rating:thumbs"].values()
            ],
        }
        for measure, values in totals.items():
            sums = counted.measures.pop(measure)
            expected = len(values), sum(values), sum(value**2 for value in values)
            assert (sums.n, sums.total, sums.squares) == pytest.approx(expected), measure
        assert counted.measures.keys() == {measure for name, measure in readings if name == variant}
        for measure, sums in counted.measures.items():
            units = readings[variant, measure].values()
            squares = sum(
                (1 - WITHIN_UNIT) * fmean(unit) ** 2 + WITHIN_UNIT * fmean(value**2 for value in unit)
                for unit in units
            )
            expected = len(units), sum(map(fmean, units)), squares
            assert (sums.n, sums.total, sums.squares) == pytest.approx(expected), measure
