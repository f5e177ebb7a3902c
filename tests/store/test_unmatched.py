from abgate.store import unmatched
from abgate.store.feedback import Feedback, Inbox
from abgate.store.retention import Retention
from tests.store.rows import assignment, request_ids, settled, tally, writing


async def test_a_flood_displaces_only_the_oldest_unmatched_feedback(database, monkeypatch):
    monkeypatch.setattr(unmatched, "FEEDBACK_BYTES", 100_000)
    inbox = Inbox(database)
    async with writing(database) as writer:
        writer.put(assignment("real"))
        await inbox.add(Feedback("real", "thumbs_up", comment="x" * 90_000))
        for number in range(30):
            await inbox.add(Feedback(f"made up {number}", "thumbs_down", comment="я" * 15_000))
        await inbox.add(Feedback("early", "thumbs_up"))
        await settled(writer, database)
        writer.put(assignment("early"))

    kept = ["real", "made up 27", "made up 28", "made up 29", "early"]
    assert await request_ids(database, "ai_feedback") == kept
    assert (await tally(database)).measures["rating:thumbs"].n == 2


async def test_unmatched_feedback_expires(database):
    async with writing(database) as writer:
        writer.put(assignment("matched"))
        for name in ("matched", "old", "from 0.1.0", "recent"):
            await Inbox(database).add(Feedback(name, "thumbs_up"))
    async with database.write() as transaction:
        await transaction.execute("UPDATE ai_feedback SET created_at = 1 WHERE request_id <> 'recent'")
        await transaction.execute("UPDATE ai_feedback SET size = NULL WHERE request_id = 'from 0.1.0'")

    await Retention(database).prune(None)
    assert await request_ids(database, "ai_feedback") == ["matched", "from 0.1.0", "recent"]
    await Retention(database).prune(1e-9)
    assert await request_ids(database, "ai_feedback") == ["matched", "from 0.1.0"]
