"""The code that splices and cuts bytes, against plain models of what it should do."""

import json
from itertools import pairwise

from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from abgate.testing import Scripted
from abgate.testing.wire import WRITERS, Content
from abgate_hooks import Answer, Document, Usage, rawjson
from abgate_hooks.dialects import CHAT, DIALECTS, MESSAGES, RESPONSES

seeded = settings(derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck))

TRICKY = ['"', "\\", "\n\n", "\r", "é", "😀", "\ud83d ", " \ude00", "\\ud83d", "[", "system", "\0", "\u2028"]
MARKS = ["data: [DONE]", '"error"', '_tokens"', "message_stop", "response.failed", '"usage"']
texts = st.lists(st.sampled_from(TRICKY + MARKS) | st.text(max_size=3), max_size=4).map("".join)
values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | texts,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(texts, inner, max_size=3),
    max_leaves=6,
)
roles = st.sampled_from(["system", "developer", "user", "assistant", "tool"])
turns = st.lists(st.fixed_dictionaries({"role": roles, "content": texts}, optional={"x": values}), max_size=4)
extras = st.dictionaries(texts.filter(lambda name: name != "system"), values, max_size=3)
layouts = st.fixed_dictionaries({"indent": st.sampled_from([None, 0, "\t"]), "ensure_ascii": st.booleans()})


def forwarded(dialect, body, layout, prompt, *, replace=False, joined=False):
    written = json.dumps(body, **layout).encode(errors="backslashreplace")  # half an emoji stays an escape
    document = Document(dialect, rawjson.fields(written))
    document.prepend_system(prompt, replace=replace)
    return json.loads(rawjson.encode(document.render("target", joined=joined)).decode())


@seeded
@given(extras, turns, layouts, texts.filter(bool), st.sampled_from(["plain", "replace", "joined"]))
def test_a_chat_request_keeps_its_value_but_for_the_prompt(extra, theirs, layout, prompt, mode):
    body = {**extra, "model": "alias", "messages": theirs}
    ours, kept = {"role": "system", "content": prompt}, theirs
    if mode == "replace":
        kept = [turn for turn in theirs if turn["role"] not in ("system", "developer")]
    elif mode == "joined" and (systems := [turn for turn in theirs if turn["role"] == "system"]):
        kept = [turn for turn in theirs if turn["role"] != "system"]
        ours = systems[0] | {"content": "\n\n".join([prompt, *filter(None, (s["content"] for s in systems))])}

    sent = forwarded(CHAT, body, layout, prompt, replace=mode == "replace", joined=mode == "joined")

    assert sent == body | {"model": "target", "messages": [ours, *kept]}


@seeded
@given(extras, turns, layouts, texts.filter(bool), texts.filter(bool))
def test_the_other_dialects_keep_their_value_but_for_the_prompt(extra, theirs, layout, prompt, mine):
    blocks = [{"type": "text", "text": mine, "cache_control": extra}]
    for dialect, field, before, after in [
        (RESPONSES, "instructions", mine, f"{prompt}\n\n{mine}"),
        (MESSAGES, "system", mine, f"{prompt}\n\n{mine}"),
        (MESSAGES, "system", blocks, [{"type": "text", "text": prompt}, *blocks]),
    ]:
        body = {**extra, "model": "alias", "messages": theirs, field: before}

        assert forwarded(dialect, body, layout, prompt) == body | {"model": "target", field: after}


def relayed(dialect, stream, cuts):
    answer = Answer(dialect)
    answer.keep = answer.hide_usage = True
    edges = sorted({0, len(stream), *(cut % (len(stream) + 1) for cut in cuts)})
    sent = b"".join(answer.read_chunk(stream[start:end]) for start, end in pairwise(edges))
    return sent + answer.read_end(), answer


cuttings = st.lists(st.integers(0, 5000), max_size=40) | st.integers(1, 9).map(lambda n: range(0, 5000, n))


scripts = st.builds(
    Scripted,
    text=texts,
    reasoning=texts,
    tool_calls=st.lists(st.tuples(st.just("find"), st.dictionaries(texts, values, max_size=2)), max_size=2),
    ending=st.sampled_from(["stop", "length", "content_filter", "refusal"]),
    id=st.just("answer-1"),
)


@seeded
@given(st.sampled_from(DIALECTS), scripts, st.sampled_from([b"\n", b"\r\n", b"\r"]), st.booleans(), cuttings)
def test_any_cutting_gives_the_bytes_and_usage_of_the_uncut_stream(
    dialect, script, newline, spare_lines, cuts
):
    def stream(asks_for_usage):
        request = {"model": "m", "stream_options": {"include_usage": asks_for_usage}}
        frames = WRITERS[dialect.path].frames(Content(request, script, Usage(11, 5)))
        return b"".join([b": ping\n\n\n" * spare_lines, *frames]).replace(b"\n", newline)

    sent, answer = relayed(dialect, stream(True), cuts)
    uncut_sent, uncut = relayed(dialect, stream(True), [])

    assert sent == uncut_sent == stream(False)
    assert answer.usage == uncut.usage == Usage(11, 5)
    assert answer.output == uncut.output
    assert (answer.output.text, answer.id, answer.failure) == (script.text, "answer-1", None)
    assert [call.arguments for call in answer.output.tool_calls] == [call.arguments for call in script.calls]


PIECES = [b"\n", b"\r", b"\r\n", b"\xff", b"data: ", b"{", b"[DONE]", b'{"error":{"a":1}}', b'"usage"']


@seeded
@given(st.sampled_from(DIALECTS), st.lists(st.sampled_from(PIECES), max_size=30).map(b"".join), cuttings)
def test_garbage_ends_as_whole_or_as_failed_however_it_is_cut(dialect, garbage, cuts):
    whole_sent, whole = relayed(dialect, garbage, [])
    cut_sent, cut = relayed(dialect, garbage, cuts)

    assert whole.finished or whole.failure
    assert (cut.finished, cut.failure, cut.usage) == (whole.finished, whole.failure, whole.usage)
    assert cut_sent.split() == whole_sent.split()
