import json

import pytest

from abgate.errors import InputError
from abgate.evals.planning import plan_job
from abgate.loading import load_catalog
from abgate.store.recipes import RunRequest
from abgate_hooks import Output, ToolCall
from tests.harness import make_config, write_config


@pytest.fixture
def job(tmp_path):
    async def make(content=None, file="cases.csv", **spec):
        if content is not None:
            (tmp_path / file).write_bytes(content if isinstance(content, bytes) else content.encode())
            spec["dataset"] = file
        config = make_config("http://127.0.0.1:9/v1", evals={"e": {"model": "small", **spec}})
        catalog = load_catalog(write_config(tmp_path / "abgate.yaml", config), read_datasets=True)
        return await plan_job(catalog, RunRequest())

    return make


def seen(job):
    return [
        (case_id, case.case.input, *(score.expected(case.case) for score in case.scores.values()))
        for _, case_id, case in job.numbered()
    ]


CLEAN = "id,input,expected\n007,é,N/A\n7,b,None\n8,c,0\n"
SAVED = {
    "clean.csv": CLEAN,
    "marked.csv": "\ufeff" + CLEAN,
    "excel.csv": ("My cases\r\n\r\n" + CLEAN.replace("id,input", "ID, Input ").replace(",", ";")).encode(
        "cp1252"
    ),
    "wide.tsv": CLEAN.replace(",", "\t").encode("utf-16"),
    "lines.jsonl": '\ufeff{"id": "007", "input": "é", "expected": "N/A"}\r\n\r\n{"ID": 7, "Input": "b", '
    '"expected": "None"}\n{"id": 8, "input": "c", "expected": 0}',
    "list.yaml": "- {id: 007, input: é, expected: N/A}\n- {id: 7, input: b, expected: None}\n"
    "- {id: 8, input: c, expected: 0}",
}


@pytest.mark.parametrize("file", SAVED)
async def test_every_cell_stays_text_however_the_file_was_saved(job, file):
    made = await job(SAVED[file], file)
    assert seen(made) == [("007", "é", "N/A"), ("7", "b", "None"), ("8", "c", "0")]
    assert made.revision == (await job(CLEAN)).revision


async def test_a_template_can_name_any_column(job):
    made = await job("Ticket (text),1st Label\nhi,x\n", input="> {{ticket_text}}", expected="{{_1st_label}}")
    assert seen(made)[0][1:] == ("> hi", "x")


async def test_ids_survive_sorting_a_new_template_and_a_new_scorer(job):
    rows = ["same,a", "other,b", "same,c", "same,c"]
    first = await job("\n".join(["input,expected", *rows]))
    backwards = await job("\n".join(["input,expected", *reversed(rows)]))
    reworded = await job("\n".join(["input,expected", *rows]), input="Q: {{input}}", scorer="contains")
    assert len({case[0] for case in seen(first)}) == 4
    assert sorted(seen(first)) == sorted(seen(backwards))
    assert [case[0] for case in seen(first)] == [case[0] for case in seen(reworded)]
    assert first.revision == backwards.revision != reworded.revision
    assert first.sequence != backwards.sequence


async def test_the_input_may_be_messages_from_a_template_or_from_a_cell(job):
    turns = [{"role": "assistant", "content": "Yes?"}, {"role": "user", "content": 'Say "hi"'}]
    template = [turns[0], {"role": "user", "content": "{{ask}}"}]
    for made in (
        await job('ask,expected\n"Say ""hi""",hi', input=template),
        await job(json.dumps({"messages": turns, "expected": "hi"}), "cases.jsonl"),
        await job(golden_set=[{"input": turns, "expected": "hi"}]),
    ):
        (case,) = made.cases
        assert (list(case.messages), case.case.input) == (turns, 'Say "hi"')


async def test_braces_in_a_case_are_not_a_template(job):
    made = await job(golden_set=[{"id": "a", "input": "{{x}}", "expected": "{{y}}"}])
    assert seen(made) == [("a", "{{x}}", "{{y}}")]


@pytest.mark.parametrize(
    ("rule", "names"),
    [({"scorer": "contains"}, ["s"]), ({"scorer": "not_contains", "expected": "sorry"}, ["s", "answer"])],
)
async def test_the_expected_answer_of_a_golden_case_is_checked_exactly_once(job, rule, names):
    case = {"input": "q", "expected": "a"}
    assert list((await job(golden_set=[case], scores={"s": rule})).score_names) == names
    assert list((await job(golden_set=[case | {"scores": {"s": rule}}])).score_names) == names


@pytest.mark.parametrize(
    ("content", "spec", "message"),
    [
        ("input,expected\n", {}, "has no cases"),
        ("a,expected\nx,y", {}, "or --input): a, expected"),
        ("input,b\nx,y", {}, "is the expected answer: input, b"),
        ("text,expected\nx,y", {"input": "{{txt}}"}, "no column 'txt'; did you mean 'text'"),
        ("text,expected\nx,y", {"input": "text"}, "write '{{text}}'"),
        ("meta,expected\nx,y", {"input": "Q: {{meta.city}}"}, "write '{{meta}}'"),
        ("a b,a.b,expected\nx,y,z", {"input": "{{a_b}}"}, "several columns could be 'a_b'"),
        ("id,input,expected\n1,x,y\n1,z,y", {}, "line 3: the id '1' is a duplicate"),
        ("input,expected\n,y", {}, "line 2: the input is empty"),
        ("input,expected\nx,y\n ,y", {"input": "Q: {{input}}"}, "line 3: the input is empty"),
        ("input,expected\nx,y\nz,", {"scorer": "contains"}, "line 3: contains: `expected` is empty"),
        ("input,expected\n" + "x,(\n" * 12, {"scorer": "regex"}, "and 2 more cases"),
        ("input,expected\nx,y\nx,y,z", {}, "line 3: 3 cells"),
        ('{"input": "x", "expected": NaN}', {"file": "cases.jsonl"}, "JSON has no NaN"),
        ("input: x\nexpected: y", {"file": "cases.yaml"}, "must be a list of cases"),
        (None, {"golden_set": []}, "golden_set"),
        (None, {"golden_set": [{"input": "q", "expcted": "a"}]}, "did you mean 'expected'"),
        (
            None,
            {"golden_set": [{"input": "q", "expected": "a", "scorrer": "regex"}]},
            "did you mean 'scorer'",
        ),
        (
            None,
            {"golden_set": [{"input": "q", "expected": "(", "scorer": "regex"}]},
            "not a regular expression",
        ),
        (None, {"golden_set": [{"input": [{"content": "q"}], "expected": "a"}]}, "role"),
    ],
)
async def test_mistakes_are_named_before_any_call(job, content, spec, message):
    with pytest.raises(InputError) as raised:
        await job(content, **spec)
    assert message in str(raised.value)


async def test_the_revision_follows_what_is_tested_and_not_how_it_is_run(job):
    base = (await job(CLEAN)).revision
    assert (await job(CLEAN, concurrency=2, retries=0, timeout=5, repeats=3)).revision == base
    others = [
        await job(CLEAN.replace("None", "Some")),
        await job(CLEAN, scorer="contains"),
        await job(CLEAN, prompt="greeting/v1"),
        await job(CLEAN, params={"temperature": 0}),
    ]
    assert len({base, *(other.revision for other in others)}) == 5


@pytest.mark.parametrize("column", ["user-name", "meta.city", "My Text", "नाम", "ชื่อ", "1st"])
async def test_a_column_of_any_name_fills_inputs_and_prompts(tmp_path, column):
    (tmp_path / "d.csv").write_text(f"{column},expected\nAsha,x\n", encoding="utf-8")
    (tmp_path / "p.txt").write_text("Greet {{%s}} as in {{ a.template }}." % column, encoding="utf-8")  # noqa: UP031
    request = RunRequest(
        model="small",
        dataset=str(tmp_path / "d.csv"),
        prompt_file=str(tmp_path / "p.txt"),
        input="I am {{" + column + "}}",
    )
    made = await plan_job(load_catalog(make_config("http://127.0.0.1:9/v1")), request)
    (case,) = made.cases
    assert (case.case.input, made.question(made.targets[0], case).prompt) == (
        "I am Asha",
        "Greet Asha as in {{ a.template }}.",
    )


async def test_the_expected_answer_may_be_called_ideal_or_be_the_last_turn(job):
    question, answer = {"role": "user", "content": "2+2?"}, {"role": "assistant", "content": "4"}
    for record in ({"input": [question], "ideal": "4"}, {"messages": [question, answer]}):
        made = await job(json.dumps(record), "cases.jsonl")
        assert [list(case.messages) for case in made.cases] == [[question]] and seen(made)[0][2] == "4"
    (prefilled,) = (await job(json.dumps({"messages": [question, answer], "expected": "2"}), "a.jsonl")).cases
    assert list(prefilled.messages) == [question, answer]
    lines = [json.dumps({"messages": turns}) for turns in ([question, answer], [question])]
    with pytest.raises(InputError, match="line 2: the conversation does not end"):
        await job("\n".join(lines), "cases.jsonl")


def calling(*numbers):
    calls = [{"function": {"name": "lookup", "arguments": {"number": number}}} for number in numbers]
    return {"role": "assistant", "content": "Let me see.", "tool_calls": calls}


@pytest.mark.parametrize(
    ("in_file", "scorer"), [(True, None), (True, "contains"), (True, "tool_call"), (False, None)]
)
async def test_a_last_tool_call_is_the_expected_one(job, in_file, scorer):
    question = {"role": "user", "content": "Where is it?"}
    endings = [calling(17), calling(17, 18), {"role": "assistant", "content": "Here."}]
    cases = [{"input": [question, last]} for last in endings]
    source = {"content": json.dumps(cases), "file": "cases.json"} if in_file else {"golden_set": cases}
    made = await job(**source, **({"scorer": scorer} if scorer else {}))

    async def passes(text, *numbers):
        output = Output(text, tuple(ToolCall("lookup", json.dumps({"number": n}), "c") for n in numbers))
        return [(await case.scores["answer"].score(case.case, output, None)).passed for case in made.cases]

    assert [list(case.messages) for case in made.cases] == [[question]] * 3
    assert await passes("", 17) == [True, False, False]
    assert await passes("", 18, 17) == [True, True, False]
    assert await passes("", 19) == [False, False, False]
    assert await passes("Here.") == [False, False, True]


async def test_a_cases_own_tools_take_the_place_of_the_evals(job):
    lines = [
        json.dumps({"input": "q", "expected": "a", "tools": tools}) for tools in ([{"name": "own"}], "a saw")
    ]
    made = await job("\n".join(lines), "cases.jsonl", tools=[{"name": "shared"}])
    assert [made.question(made.targets[0], case).tools[0]["name"] for case in made.cases] == ["own", "shared"]
    assert made.revision != (await job("\n".join(lines), "cases.jsonl")).revision


@pytest.mark.parametrize("example", ['{{"labels": [...]}}', "{{labels: ...}}", "{{#labels}}", "{{ }}"])
async def test_an_example_in_double_braces_is_not_taken_for_a_column(job, example):
    made = await job("#,text,labels\n1,q,secret\n", input="{{text}} " + example, expected="{{labels}}")
    assert seen(made)[0][1:] == (f"q {example}", "secret")


async def test_an_input_whose_placeholders_name_no_column_is_refused(job):
    with pytest.raises(InputError, match="has no column 'usr-name'"):
        await job("user-name,expected\nAsha,x\n", input="I am {{usr-name}}")


@pytest.mark.parametrize("result", [{"status": "shipped"}, [{"type": "book"}], 17])
async def test_earlier_arguments_and_results_may_be_written_as_values(job, result):
    call = {"id": "c", "type": "function", "function": {"name": "lookup", "arguments": {"number": 17}}}
    turns = [
        {"role": "user", "content": "Where is 17?"},
        {"role": "assistant", "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "c", "content": result},
    ]
    made = await job(json.dumps({"input": turns, "expected": ""}), "cases.jsonl", scorer="tool_call")
    ((_, called, told),) = [case.messages for case in made.cases]
    assert called["tool_calls"][0]["function"]["arguments"] == '{"number": 17}'
    assert told["content"] == json.dumps(result)
    assert made.notes == ["1 of the cases name no tool, and so expect no call."]
