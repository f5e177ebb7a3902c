from abgate.evidence.outcomes import UnitOutcome
from abgate.store.outcome_staging import staged
from abgate.store.outcomes import Reported


def keys_and_units(*rows):
    """Each row is a key, a unit, and whether the key is an id."""
    reports = [
        (Reported(UnitOutcome(key, unit, "m", 1, 0, 0, 0), unit), has_id) for key, unit, has_id in rows
    ]
    with staged(reports) as ordered:
        return [(outcome.key, outcome.unit) for outcome, _ in ordered]


def test_rows_with_one_id_keep_the_files_order_though_their_units_differ():
    rows = (10, "c", True), (20, "b", True), (10, "a", True), (10, "c", True)
    assert keys_and_units(*rows) == [(10, "c"), (10, "a"), (10, "c"), (20, "b")]


def test_equal_rows_without_an_id_are_numbered_wherever_they_stand():
    rows = (10, "b", False), (20, "b", False), (30, "a", False), (10, "b", False)
    assert keys_and_units(*rows) == [(31, "a"), (11, "b"), (12, "b"), (21, "b")]
