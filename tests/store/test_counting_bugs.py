"""A bug in the counting code costs no row."""

from abgate.evidence import ledger
from abgate.store.feedback import Feedback, Inbox
from tests.store.rows import assignment, request_ids, settled, tally, writing


def failing_for(function, is_victim):
    def broken(*arguments):
        if is_victim(*arguments):
            raise ZeroDivisionError("the bug")
        return function(*arguments)

    return broken


async def test_the_row_is_kept_the_bug_is_logged_and_the_others_are_counted(database, monkeypatch, caplog):
    broken = failing_for(ledger.request_values, lambda row: row.request_id == "b")
    monkeypatch.setattr(ledger, "request_values", broken)

    async with writing(database) as writer:
        for request_id in "abc":
            writer.put(assignment(request_id))

    assert (await request_ids(database), writer.dropped) == (["a", "b", "c"], [])
    assert "Traceback" in caplog.text and "the bug" in caplog.text
    counted = await tally(database)
    assert (counted.served().requests, counted.measure("errors").n) == (2, 2)


async def test_a_rating_that_cannot_be_counted_holds_up_no_other(database, monkeypatch, caplog):
    broken = failing_for(ledger.rating_total, lambda metric, _: metric == "cursed")
    monkeypatch.setattr(ledger, "rating_total", broken)

    async with writing(database) as writer:
        writer.put(assignment("a"))
        await settled(writer, database)
        for label in ("cursed", "stars"):
            await Inbox(database).add(Feedback("a", label, value=3))

    measures = (await tally(database)).measures
    assert measures["rating:stars"].mean == 3 and "rating:cursed" not in measures
    assert await request_ids(database, "ai_feedback") == ["a", "a"] and "the bug" in caplog.text
