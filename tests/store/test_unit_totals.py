"""The totals for each unit, which release 0.1.0 did not keep, are found from what it stored."""

import json

import pytest

from abgate.evidence.ledger import Ledger
from abgate.evidence.metrics import UNIT_COST, UNIT_REQUESTS, UNITS
from abgate.evidence.records import Assignment, grouped
from abgate.store.ledger import read_ledger
from abgate.store.schema import MIGRATIONS, open_database
from tests.harness import eventually, in_process
from tests.store.test_version_1 import config  # noqa: F401


@pytest.mark.usefixtures("config")
async def test_they_equal_a_recount_of_the_rows(store):
    async with open_database(store) as database:
        query = f"SELECT {', '.join(Assignment._fields)} FROM ai_experiment_assignments ORDER BY id"
        by_revision = grouped(map(Assignment._make, await database.fetch(query)), lambda row: row.revision)
        assert by_revision
        for revision, rows in by_revision.items():
            migrated, recounted = await read_ledger(database, revision), Ledger()
            recounted.count_requests(rows)
            for variant, tally in recounted.tallies.items():
                for measure in (UNITS, UNIT_REQUESTS, UNIT_COST):
                    found, expected = migrated.tally(variant).measure(measure), tally.measure(measure)
                    assert (found.n, found.total, found.squares) == pytest.approx(
                        (expected.n, expected.total, expected.squares), rel=1e-9, abs=0
                    )
            enrolled = "SELECT unit, variant FROM ai_units WHERE revision = $1 AND first_seen IS NOT NULL"
            assert dict(map(tuple, await database.fetch(enrolled, revision))) == {
                unit: recounted.units[unit].variant for unit in recounted.enrolled
            }


@pytest.mark.parametrize("corrected", ["before the upgrade", "after it"])
async def test_a_rating_that_was_a_slip_leaves_no_trace(config, store, corrected):  # noqa: F811
    """The fixture has no slip, so its rows get what one did to them in 0.1.0."""
    value, slip = 2, 1e9
    async with open_database(store, MIGRATIONS[:1]) as database, database.write() as transaction:
        [(revision, unit, stored, tallies)] = await transaction.fetch(
            """SELECT revision, unit, readings, variants
               FROM ai_ratings JOIN ai_units USING (revision, unit) JOIN ai_tallies USING (revision)
               WHERE request_id = 'star-1' AND value = $1""",
            value,
        )
        readings, tallies = json.loads(stored), json.loads(tallies)
        (variant,) = readings
        clean = tuple(tallies[variant]["measures"]["rating:stars"])
        for sums in (readings[variant]["rating:stars"], tallies[variant]["measures"]["rating:stars"]):
            for old, new in [(value, slip), (slip, value)][: 1 if corrected == "after it" else 2]:
                sums[1:] = sums[1] - old + new, sums[2] - old * old + new * new
        if corrected == "after it":
            await transaction.execute("UPDATE ai_ratings SET value = $1 WHERE request_id = 'star-1'", slip)
        await transaction.execute(
            "UPDATE ai_units SET readings = $1 WHERE unit = $2", json.dumps(readings), unit
        )
        await transaction.execute(
            "UPDATE ai_tallies SET variants = $1 WHERE revision = $2", json.dumps(tallies), revision
        )

    async def is_counted():
        return not await gateway.query("SELECT 1 FROM ai_feedback WHERE stage = 'new'")

    async with in_process(config) as gateway:
        await gateway.admin("POST", "/feedback", {"request_id": "star-1", "label": "stars", "value": value})
        await eventually(is_counted)
    async with open_database(store) as database:
        found = (await read_ledger(database, revision)).tally(variant).measure("rating:stars")
    assert (found.n, found.total, found.squares) == pytest.approx(clean)
