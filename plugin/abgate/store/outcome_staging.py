"""A file's outcomes, held in a temporary database: all are checked before any is stored, in flat memory."""

import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager

from abgate.errors import StoreError
from abgate.evidence.outcomes import UnitOutcome
from abgate.store.database import Row
from abgate.store.outcomes import Reported


@contextmanager
def staged(rows: Iterable[tuple[Reported, bool]]) -> Iterator[Iterator[Reported]]:
    """Takes all the rows, each with whether its key is an id. Yields them in the order of their units.

    A batch in that order touches few of the store's pages. Equal rows without an id are separate
    outcomes, so their keys are numbered. Rows with one id stay in the file's order.
    """
    with closing(sqlite3.connect("", check_same_thread=False)) as temporary:
        try:
            temporary.execute(
                "CREATE TABLE staged (key, unit, metric, value, at, slack, dated, name, has_id)"
            )
            temporary.executemany(
                "INSERT INTO staged VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)",
                ((*outcome, name, has_id) for (outcome, name), has_id in rows),
            )
            ordered = temporary.execute(
                """WITH moved AS (SELECT key, min(unit) AS first_unit FROM staged
                                  GROUP BY key HAVING min(unit) <> max(unit))
                   SELECT staged.* FROM staged LEFT JOIN moved USING (key)
                   ORDER BY coalesce(first_unit, unit), key, staged.rowid"""
            )
        except sqlite3.OperationalError as error:
            raise StoreError(f"the temporary folder cannot hold the file's rows: {error}") from None
        yield _numbered(ordered)


def _numbered(rows: Iterable[Row]) -> Iterator[Reported]:
    previous, number = None, 0
    for key, unit, metric, value, at, slack, dated, name, has_id in rows:
        previous, number = key, number + 1 if key == previous else 1
        outcome = UnitOutcome(key if has_id else key + number, unit, metric, value, at, slack, dated)
        yield Reported(outcome, name)
