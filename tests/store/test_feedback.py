import asyncio

from abgate.evidence.metrics import rated_labels
from abgate.store.counting_rules import CountingRules
from abgate.store.feedback import Feedback, Inbox
from abgate.store.pages import Paging
from abgate.store.requests import read_feedback
from tests.store.rows import assignment, settled, tally, writing


async def test_feedback_that_comes_before_its_request_is_joined_later(serve, store):
    gateway = await serve(store=store)
    await gateway.admin("POST", "/feedback", {"request_id": "early", "label": "thumbs_up"})
    await gateway.admin("GET", "/ab-tests/tone")
    variant = (await gateway.chat(request_id="early")).headers["x-abgate-variant"]
    assert await gateway.assignments("early")

    results = await gateway.admin("GET", "/ab-tests/tone")
    rated = {each["name"]: each["mean"] for each in results["variants"] if each["rated_units"]}
    assert rated == {variant: 1}


async def test_odd_text_in_feedback_is_stored_and_joined(database):
    async with writing(database) as writer:
        writer.put(assignment("a"))
        await Inbox(database).add(Feedback("a", "odd\0\ud83d", comment="'); --\0", value=3))
        await Inbox(database).add(Feedback("😀" * 256, "😀" * 256))
    (stored,) = (await read_feedback(database, "tone", Paging())).items
    assert (stored.label, stored.comment, stored.variant) == ("odd��", "'); --�", "control")


async def test_a_reused_id_is_about_its_latest_use(database):
    async with writing(database) as writer:
        for number in range(80):
            writer.put(assignment("same", unit=f"user{number}", keyed_by="user"))
        writer.put(assignment("same", unit="last", keyed_by="user", variant="treatment"))
        await settled(writer, database)
        await Inbox(database).add(Feedback("same", "thumbs_up"))
    assert "rating:thumbs" not in (await tally(database)).measures
    assert (await tally(database, "treatment")).measures["rating:thumbs"].n == 1


async def test_a_burst_of_feedback_is_all_counted(database):
    inbox, ids = Inbox(database), [f"r{number}" for number in range(1200)]
    async with writing(database) as writer:
        for request_id in ids:
            writer.put(assignment(request_id))
        await asyncio.gather(*(inbox.add(Feedback(request_id, "thumbs_up")) for request_id in ids))
        assert await database.fetch_value("SELECT count(*) FROM ai_feedback") == 1200
    assert (await tally(database)).measures["rating:thumbs"].total == 1200


async def test_endless_labels_neither_swell_the_tally_nor_crowd_out_the_metric(database):
    inbox = Inbox(database)
    async with writing(database) as writer:
        writer.rules = CountingRules(labels={"stars"})
        writer.put(assignment("a"))
        await asyncio.gather(*(inbox.add(Feedback("a", f"label{number}", value=1)) for number in range(200)))
        await inbox.add(Feedback("a", "stars", value=4))
    measures = (await tally(database)).measures
    assert len(rated_labels(measures)) == 65
    assert measures["rating:stars"].mean == 4
