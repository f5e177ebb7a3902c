import random

import pytest

from abgate.store import browse as browsing
from abgate.store.browse import RequestFilter, browse
from abgate.store.feedback import Feedback, Inbox
from tests.store.rows import assignment, capture, score, writing


async def found(database, **wanted):
    """The request ids on all the pages."""
    ids, cursor = [], 0
    while cursor is not None:
        page = await browse(database, RequestFilter(cursor=cursor, **wanted))
        ids += [each.request_id for each in page.items]
        cursor = page.next_cursor
    return ids


@pytest.mark.parametrize("seconds", [60, 0], ids=["whole pages", "searches that are cut short"])
async def test_each_filter_finds_what_a_plain_scan_would(database, monkeypatch, seconds):
    monkeypatch.setattr(browsing, "SEARCH_SECONDS", seconds)
    draw = random.Random(1)
    truth = {
        f"r{number}": {
            "experiment": draw.choices(["tone", "rare"], [99, 1])[0],
            "variant": draw.choice(["control", "treatment"]),
            "outcome": draw.choices(["ok", "error", "rejected"], [93, 5, 2])[0],
            "label": draw.choices([None, "thumbs_down", "spam"], [90, 9, 1])[0],
            "passed": draw.choices([None, True, False], [80, 18, 2])[0],
            "text": draw.choices([None, "hello", "größe"], [85, 14, 1])[0],
        }
        for number in range(1500)
    }
    async with writing(database) as writer:
        for name, facts in truth.items():
            about = {"experiment": facts["experiment"], "variant": facts["variant"]}
            writer.put(assignment(name, outcome=facts["outcome"], **about))
            if facts["passed"] is not None:
                writer.put(score(name, passed=facts["passed"], **about))
            if facts["text"]:
                writer.put(capture(name, output=f"Die {facts['text'].upper()}!")._replace(**about))
            if facts["label"]:
                await Inbox(database).add(Feedback(name, facts["label"]))

    for wanted in (
        {},
        {"experiment": "rare"},
        {"experiment": "tone", "variant": "treatment", "outcome": "error"},
        {"outcome": "rejected"},
        {"label": "spam"},
        {"label": "thumbs_down", "variant": "control"},
        {"passed": False},
        {"text": "größe"},
        {"text": "hello", "passed": True},
    ):
        expected = [name for name, facts in reversed(truth.items()) if wanted.items() <= facts.items()]
        assert expected and await found(database, limit=70, **wanted) == expected
    assert await found(database, score="polite", passed=False) == await found(database, passed=False)
    assert await found(database, score="another") == []


async def test_a_corrected_thumb_is_found_under_its_later_label(database):
    async with writing(database) as writer:
        writer.put(assignment("a"))
        for label in ("thumbs_down", "thumbs_up"):
            await Inbox(database).add(Feedback("a", label, comment=label))

    assert await found(database, label="thumbs_down") == []
    [listed] = (await browse(database, RequestFilter(label="thumbs_up"))).items
    assert [each.comment for each in listed.feedback] == ["thumbs_down", "thumbs_up"]


async def test_a_shadow_stands_beside_its_control_at_each_use_of_an_id(database):
    shadow = {"variant": "new", "role": "shadow"}
    async with writing(database) as writer:
        for use in ("first", "second"):
            writer.put(assignment("a"))
            writer.put(capture("a", output=f"{use} answer"))
            writer.put(assignment("a", **shadow))
            writer.put(capture("a", output=f"{use} shadow")._replace(**shadow))
            writer.put(score("a", passed=use == "first", **shadow))

    controls = (await browse(database, RequestFilter())).items
    shadows = (await browse(database, RequestFilter(variant="new"))).items

    assert [[answer.capture.output for answer in (each, *each.beside)] for each in controls + shadows] == [
        ["second answer", "second shadow"],
        ["first answer", "first shadow"],
        ["second shadow", "second answer"],
        ["first shadow", "first answer"],
    ]
    assert [[result.passed for result in each.scores] for each in controls + shadows] == [[], [], [0], [1]]


async def test_a_search_sees_the_words_of_a_capture_and_not_its_json(database):
    messages = '[{"role": "user", "content": "Say \\"100%\\"\\nГДЕ заказ"}]'
    calls = '[{"name": "find_order", "arguments": "ZX-17", "id": "1"}]'
    answer = {"tool_calls": calls, "reasons": '{"kind": "It is rude."}'}
    async with writing(database) as writer:
        for name, lasts in (("kept", 1000), ("expired", -1)):
            writer.put(assignment(name))
            writer.put(capture(name, lasts=lasts)._replace(input=messages, **answer))

    for text in ('"100%"', "где", '"\nг', "find_order", "zx-17", "rude"):
        assert await found(database, text=text) == ["kept"]
    for text in ("user", "content", "S_y", "\\n"):
        assert await found(database, text=text) == []
    assert (await browse(database, RequestFilter())).items[0].capture is None


async def test_the_route_lists_requests_and_names_the_valid_filters(serve):
    gateway = await serve(test={"capture": {"sample": 1}})
    for name in "ab":
        await gateway.chat(f"question {name}", request_id=name)

    listed = await gateway.admin("GET", "/requests?experiment=tone&limit=1")

    assert [each["request_id"] for each in listed["requests"]] == ["b"]
    rest = await gateway.admin("GET", f"/requests?experiment=tone&cursor={listed['next_cursor']}")
    assert ([each["request_id"] for each in rest["requests"]], rest["next_cursor"]) == (["a"], None)
    for query, named in [
        ("lable=x", "label"),
        ("outcome=fine", "aborted"),
        ("segment=plan:pro", "'plan'"),
        ("label=a&label=b", "only once"),
    ]:
        assert named in (await gateway.admin("GET", f"/requests?{query}", status=400))["error"]["message"]
