"""The totals for each unit, which release 0.1.0 did not keep, are found from what it stored."""

import pytest

from abgate.evidence.ledger import Ledger
from abgate.evidence.metrics import UNIT_COST, UNIT_REQUESTS, UNITS
from abgate.evidence.records import Assignment, grouped
from abgate.store.ledger import read_ledger
from abgate.store.schema import open_database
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
