"""An answer is read as its provider meant it, in each dialect, whole and streamed."""

import json

import pytest

from abgate.config.settings import Price
from abgate.models.pricing import cost_of
from abgate.testing import Scripted
from abgate.testing.wire import WRITERS, Content
from abgate_hooks import Answer, Output, ToolCall, Usage, rawjson
from abgate_hooks.dialects import CHAT, DIALECTS, MESSAGES, RESPONSES
from tests.hooks.wires import BODIES, DONE, frame, head, row_of

each_dialect = pytest.mark.parametrize("dialect", DIALECTS, ids=lambda dialect: dialect.name)
whole_and_streamed = pytest.mark.parametrize("stream", [False, True], ids=["whole", "streamed"])


def read(dialect, written):
    """`written` is a whole answer, or a list of frames."""
    answer = Answer(dialect)
    answer.keep = True
    if isinstance(written, dict):
        answer.read_whole(json.dumps(written).encode())
    else:
        answer.read_chunk(b"".join(written))
        answer.read_end()
    return answer


def played(dialect, stream, script):
    content = Content({"model": "m", "stream_options": {"include_usage": True}}, script, script.usage or {})
    writer = WRITERS[dialect.path]
    return read(dialect, list(writer.frames(content)) if stream else writer.whole(content))


@each_dialect
@whole_and_streamed
@pytest.mark.parametrize(
    ("script", "output"),
    [
        (Scripted("Bergen", reasoning="Maybe Oslo."), Output("Bergen")),
        (Scripted("<think>Maybe Oslo. No.</think>Bergen"), Output("Bergen")),
        (Scripted(reasoning="Hm", ending="length"), Output(ending="length")),
        (Scripted("<think>Oslo, or", ending="length"), Output(ending="length")),
        (Scripted("Ber", ending="length"), Output("Ber", ending="length")),
        (Scripted(ending="content_filter"), Output(ending="content_filter")),
        (Scripted("half", ending="error"), None),
        (Scripted("", usage=Usage(30, 2, 10, None)), Output(usage=Usage(30, 2, 10))),
    ],
)
def test_each_ending_is_told_apart(dialect, stream, script, output):
    answer = played(dialect, stream, script)

    assert answer.output == output
    assert bool(answer.failure) == (script.ending == "error")


@each_dialect
@whole_and_streamed
def test_parallel_calls_keep_their_order_and_broken_arguments(dialect, stream):
    script = Scripted(
        "Looking.", tool_calls=[("find", {"number": 17, "of": "a b"}), ("ping", {}), ("bad", "{1")]
    )

    output = played(dialect, stream, script).output

    assert (output.text, output.ending, output.cut_off) == ("Looking.", "tool_calls", None)
    assert [call.name for call in output.tool_calls] == ["find", "ping", "bad"]
    assert [json.loads(call.arguments) for call in output.tool_calls[:2]] == [{"number": 17, "of": "a b"}, {}]
    assert output.tool_calls[2].arguments == "{1"
    assert len({call.id for call in output.tool_calls}) == 3


@pytest.mark.parametrize("dialect", [CHAT, RESPONSES])
@whole_and_streamed
def test_a_refusal_is_its_text(dialect, stream):
    assert played(dialect, stream, Scripted("I cannot.", ending="refusal")).output == Output(
        "I cannot.", ending="refusal"
    )


def test_a_queued_response_is_no_answer_and_no_failure():
    answer = played(RESPONSES, False, Scripted(ending="queued"))

    assert (answer.finished, answer.failure, answer.output) == (True, None, None)


@each_dialect
@whole_and_streamed
def test_the_bodys_id_is_known_without_keeping_the_answer(dialect, stream):
    assert played(dialect, stream, Scripted(tool_call=("find", {}), id="answer-7")).id == "answer-7"


@pytest.mark.parametrize(
    ("written", "text"),
    [
        ("\n<think>\nOslo?\n</think>\n\nBergen", "Bergen"),
        ("Oslo?\n</think>\n\nBergen", "Bergen"),
        ("Maybe Oslo. </think> Bergen", "Bergen"),
        ("End it with </think> alone.", None),
        ("<think>a</think><thinking>b</thinking> Bergen ", "Bergen "),
        ("[THINK]Oslo?[/THINK]Bergen", "Bergen"),
        ("Write <think>this</think> first.", None),
        ("Close it with `</think>`.", None),
        ("  Bergen\n", None),
    ],
)
def test_reasoning_is_what_comes_before_the_answer(written, text):
    assert Output.parse(written).text == (text or written)


def test_calls_that_share_an_index_or_repeat_their_name_are_told_apart():
    def piece(call_id, name, arguments):
        call = {"index": 0, "id": call_id, "function": {"name": name, "arguments": arguments}}
        return frame(choices=[{"delta": {"tool_calls": [call]}}])

    frames = [
        piece("", "a", "{}"),
        piece("", "a", "{}"),
        piece("x", "b", '{"n"'),
        piece("x", "b", ":1}"),
        DONE,
    ]

    assert read(CHAT, frames).output.tool_calls == (
        ToolCall("a"),
        ToolCall("a"),
        ToolCall("b", '{"n":1}', "x"),
    )


@each_dialect
@pytest.mark.parametrize(
    "junk", [None, 1, "x", [None], [[]], {"a": []}, [{"type": [], "message": 1, "content": 2}]]
)
def test_an_answer_of_the_wrong_shape_raises_nothing(dialect, junk):
    keys = ("id", "choices", "content", "output", "status", "stop_reason", "usage", "delta", "response")
    body = dict.fromkeys(keys, junk)

    for written in (body, [b"data: %b\n\n" % rawjson.encode(body), DONE]):
        output = read(dialect, written).output
        assert output is None or output.text == ""


@pytest.mark.parametrize("path", BODIES)
@whole_and_streamed
async def test_an_ending_to_discard_is_an_error_that_reaches_the_caller(gateway, provider, path, stream):
    provider.respond = lambda request: Scripted("half", ending="error")

    response = await gateway.request("POST", path, json=BODIES[path] | {"stream": stream})

    assert response.status == 200 and b"half" in response.content_read
    assert (await row_of(gateway, response))["outcome"] == "error"


@pytest.mark.parametrize(("indexes", "outcome"), [([0], "error"), ([1, 1], "error"), ([1, 0], "ok")])
async def test_a_stream_is_whole_when_each_choice_has_ended(before_raw, raw, indexes, outcome):
    raw.answer = head() + b"".join(frame(choices=[{"index": at, "finish_reason": "stop"}]) for at in indexes)

    response = await before_raw.chat(stream=True, n=2)

    assert (b"event: error" in response.content_read) == (outcome == "error")
    assert (await row_of(before_raw, response))["outcome"] == outcome


WRITTEN = {"input_tokens": 0, "output_tokens": 0, "cache_creation_input_tokens": 10_000}


@pytest.mark.parametrize(
    ("dialect", "reported", "write_price", "millionths"),
    [
        (CHAT, {"prompt_tokens": 100, "completion_tokens": 10, "total_tokens": 2110}, None, 200 + 20_100),
        (RESPONSES, {"input_tokens": 100, "output_tokens": 10, "total_tokens": 2110}, None, 200 + 20_100),
        (CHAT, {"prompt_tokens": 100, "completion_tokens": 10, "total_tokens": 0}, None, 200 + 100),
        (MESSAGES, WRITTEN, None, 25_000),
        (MESSAGES, WRITTEN | {"cache_creation": {"ephemeral_1h_input_tokens": 4000}}, None, 15_000 + 16_000),
        (MESSAGES, WRITTEN | {"input_tokens": 5, "cache_read_input_tokens": 100}, 3, 10 + 20 + 30_000),
        (
            CHAT,
            {"prompt_tokens": 10_000, "completion_tokens": 0, "cache_creation_input_tokens": 10_000},
            None,
            25_000,
        ),
        (
            RESPONSES,
            {"input_tokens": 9, "output_tokens": 0, "input_tokens_details": {"cache_write_tokens": 4}},
            3,
            22,
        ),
    ],
)
def test_usage_is_priced_as_it_is_billed(dialect, reported, write_price, millionths):
    price = Price(
        input_per_million=2,
        output_per_million=10,
        cached_input_per_million=0.2,
        cache_write_per_million=write_price,
    )

    assert cost_of(dialect.usage(reported), price) == pytest.approx(millionths / 1e6)


def test_absurd_counts_are_unknown():
    assert CHAT.usage({"prompt_tokens": -1, "completion_tokens": 1 << 70}) == Usage()
