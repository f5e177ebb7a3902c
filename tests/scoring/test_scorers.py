import json

import pytest

from abgate import Output, ToolCall
from abgate.errors import InputError
from abgate.scoring.builtin import text
from abgate.scoring.protocol import ScoreError
from tests.scoring.rules import score


@pytest.mark.parametrize(
    ("scorer", "expected", "output", "passed"),
    [
        ("exact_match", "yes", "  yes\n", True),
        ("exact_match", "yes", "Yes", False),
        ("exact_match", "007", "7", False),
        ("exact_match", "café\r\nnoir", "cafe\u0301\nnoir", True),
        ("contains", "red kite", "A red kite circled.", True),
        ("contains", "red kite", "A Red Kite circled.", False),
        ("not_contains", "sorry", "Here you are.", True),
        ("not_contains", "sorry", "I am sorry.", False),
        ("regex", r"INV-\d+", "See INV-204.", True),
        ("regex", r"^INV-\d+$", "See INV-204.", False),
        ("semantic_similarity", "Open the door", "open THE door, please!", True),
        ("semantic_similarity", "a b c", "a b d", False),  # exactly 0.5
        ("semantic_similarity", "Straße", "STRASSE", True),
        ("semantic_similarity", "今天天气很好", "今天天气很好啊", True),
        ("semantic_similarity", "今天天气很好", "我想要退款", False),
        ("semantic_similarity", "東京は日本の首都です", "東京は日本の首都である。", True),
        ("semantic_similarity", "東京は日本の首都です", "パスワードを忘れました", False),
        ("semantic_similarity", "yes", "", False),
    ],
)
async def test_text_scorers(scorer, expected, output, passed):
    assert (await score(scorer, expected, output)).passed is passed


@pytest.mark.parametrize("scorer", ["contains", "not_contains", "regex", "semantic_similarity", "llm_judge"])
async def test_a_blank_expected_value_is_refused_where_every_answer_would_score_alike(scorer):
    with pytest.raises(InputError, match="`expected` is empty"):
        await score(scorer, " ", "anything")


async def test_a_runaway_search_is_an_error(monkeypatch):
    monkeypatch.setattr(text, "SEARCH_TIMEOUT", 0.05)
    with pytest.raises(ScoreError, match="simplify the pattern"):
        await score("regex", r"^(a|aa)+$", "a" * 80 + "!")


@pytest.mark.parametrize(
    "output",
    [
        '{"level": "P1"}',
        '```json\n{"level": "P1"}\n```',
        'Here it is:\n```JSON\n{"level": "P1"}\n```\nAs in [1].',
        '<think>Perhaps {"level": "P0"}?</think>{"level": "P1"}',
        'Perhaps {"level": "P0"}?</think>\n```\n{"level": " P1 "}\n```',
        'Use {braces} with care. {"level": "P1", "note": "a ``` fence"} Done.',
    ],
)
async def test_json_is_found_in_fences_prose_and_after_reasoning(output):
    assert (await score("json_field", "P1", output, field="level")).passed


@pytest.mark.parametrize(
    "output",
    ["P1", '{"other": "P1"}', '<think>{"level": "P1"}', '{"a": {"level": "P1"}, "b": ', "[" * 50_000],
    ids=range(5),
)
async def test_an_answer_without_the_field_fails_and_says_why(output):
    found = await score("json_field", "P1", output, field="level")
    assert not found.passed and found.reason.lower().startswith("the answer ")


@pytest.mark.parametrize(
    ("expected", "value", "passed"),
    [("2", 2.0, True), ("TRUE", True, True), ("", None, True), ("1", True, False), ("007", "7", False)],
)
async def test_a_field_is_compared_as_its_type(expected, value, passed):
    assert (await score("json_field", expected, json.dumps({"a": [value]}), field="a.0")).passed is passed


async def test_a_set_is_in_any_order():
    assert (await score("json_set", "b; a", '{"tags": ["a", "b", "a"]}', field="tags")).passed
    assert (await score("json_set", '["b", "a"]', '["a", "b"]')).passed
    assert (await score("json_set", "", "[]")).passed
    assert not (await score("json_set", "", "no JSON")).passed
    assert (await score("json_set", "a;b", '["a", "c"]')).reason == "missing b; unexpected c"


@pytest.mark.parametrize(
    ("scorer", "expected", "output", "passed"),
    [
        ("exact_match", '["grey", "gray"]', "gray", True),
        ("exact_match", ("grey", "gray"), "green", False),
        ("exact_match", '["grey", "gray"]', '["grey", "gray"]', True),
        ("exact_match", "[4, 4.5]", "4.5", True),
        ("contains", ("grey", "gray"), "It is gray.", True),
        ("contains", '[4, "four"]', "It is 4.", True),
        ("not_contains", '["grey", "gray"]', "It is gray.", False),
        ("not_contains", '["grey", "gray"]', "It is red.", True),
        ("regex", ("^gr[ae]y$", "^silver$"), "silver", True),
        ("regex", '["grey", "gray"]', "e", False),
        ("semantic_similarity", ("shut the window", "open the door"), "Open the door!", True),
        ("not_contains", "[1234, 5678]", "The code is 5678.", False),
        ("contains", "[1]", "There is 1 source.", False),
        ("exact_match", "[42]", "42", True),
        ("contains", "[17, 19.90]", "It costs 19.90.", True),
        ("contains", "[17, 19.90]", "It costs 19.95.", False),
        ("regex", "[10, 20]", "1", False),
        ("semantic_similarity", "[10, 20]", "20", True),
        ("regex", "^[123]$", "2", True),
        ("regex", "[123]", "2", True),
    ],
)
async def test_a_list_means_any_of_these(scorer, expected, output, passed):
    assert (await score(scorer, expected, output)).passed is passed


async def test_a_blank_in_a_list_is_refused():
    with pytest.raises(InputError, match="`expected` is empty"):
        await score("contains", ("grey", ""), "anything")


@pytest.mark.parametrize(
    ("output", "reason"),
    [
        (Output(ending="length"), "cut off at the token limit"),
        (Output("\n", ending="content_filter"), "content filter"),
        (Output(ending="refusal"), "refused"),
        (Output(tool_calls=(ToolCall("look_up"),), ending="tool_calls"), "only calls a tool (look_up)"),
    ],
)
@pytest.mark.parametrize(("scorer", "expected"), [("not_contains", "x"), ("exact_match", ""), ("regex", "^")])
async def test_an_answer_with_no_text_fails_with_the_reason(scorer, expected, output, reason):
    found = await score(scorer, expected, output)
    assert not found.passed and reason in found.reason


async def test_silence_does_not_pass_for_what_it_leaves_out():
    assert not (await score("not_contains", "sorry", " ")).passed
    assert (await score("exact_match", "", " ")).passed


async def test_text_that_was_cut_off_is_scored():
    assert (await score("exact_match", "yes", Output("yes", ending="length"))).passed


async def test_a_long_run_of_combining_marks_is_normalized_in_short_pieces():
    marks = "\u0301\u0316" * 300_000  # as one run, ordering these would take many minutes
    assert (await score("contains", "café", f"a{marks} cafe\u0301")).passed
