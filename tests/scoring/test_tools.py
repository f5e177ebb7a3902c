import pytest

from abgate import Output, ToolCall
from abgate.errors import InputError
from tests.scoring.rules import score

ORDER = ("lookup", '{"number": 17, "rush": true, "to": {"city": "Oslo", "zip": "0150"}}')
OTHER_ORDER, REFUND = ("lookup", '{"number": 18}'), ("refund", "{}")


def calling(*calls):
    return Output.parse("" if calls else "Hello.", [ToolCall(*call) for call in calls])


@pytest.mark.parametrize(
    ("expected", "arguments", "calls", "passed"),
    [
        ("lookup", None, [ORDER], True),
        ("lookup", None, [REFUND], False),
        ("lookup", None, [], False),
        ("lookup", {"number": 17.0}, [ORDER], True),
        ("lookup", '{"number": 17}', [ORDER], True),
        ("lookup", {"number": "17"}, [ORDER], False),
        ("lookup", {"rush": 1}, [ORDER], False),
        ("lookup", {"note": None}, [ORDER], False),
        ("lookup", {"to": {"zip": "0150", "city": "Oslo"}}, [ORDER], True),
        ("lookup", {"to": {"city": "Oslo"}}, [ORDER], False),
        ("lookup", {"number": 18}, [REFUND, ORDER, OTHER_ORDER], True),
        ("lookup", {"number": 18, "rush": True}, [ORDER, OTHER_ORDER], False),
        (("refund", "lookup"), None, [ORDER, REFUND], True),
        (("refund", "lookup"), None, [ORDER], False),
        (("lookup", "lookup"), None, [ORDER], False),
        ("lookup", [{}, {"number": 17}], [ORDER, OTHER_ORDER], True),
        ("lookup", [{"rush": True}, {"number": 17}], [ORDER, OTHER_ORDER], False),
        ("none", None, [], True),
        ("", None, [], True),
        ("none", None, [REFUND], False),
    ],
)
async def test_the_named_tools_must_be_called_with_the_given_arguments(expected, arguments, calls, passed):
    found = await score("tool_call", expected, calling(*calls), arguments=arguments)
    assert found.passed is passed and bool(found.reason) is not passed


@pytest.mark.parametrize("written", ['{"number": 17', "{'number': 17}", '{"number": NaN}', "[17]"])
async def test_arguments_that_are_not_json_fail(written):
    found = await score("tool_call", "lookup", calling(("lookup", written)))
    assert (found.passed, found.reason) == (False, "the arguments of lookup are not a JSON object")


async def test_a_column_named_arguments_needs_no_option():
    row = {"arguments": '{"number": 18}'}
    assert not (await score("tool_call", "lookup", calling(ORDER), row)).passed
    assert (await score("tool_call", "lookup", calling(OTHER_ORDER), row)).passed


@pytest.mark.parametrize("ending", ["length", "stop"])
async def test_an_empty_answer_does_not_pass_for_calling_no_tool(ending):
    assert not (await score("tool_call", "none", Output(ending=ending))).passed


@pytest.mark.parametrize(
    ("expected", "arguments", "message"),
    [
        ("lookup", "number: 17", "must be JSON"),
        ("lookup", 17, "must be a mapping"),
        (("a", "b"), [{}], "one for each"),
        ("none", {"number": 17}, "names no tool"),
        ("lookup", {"number": "{{order}}"}, "no column is filled in"),
    ],
)
async def test_a_rule_that_nothing_could_pass_is_refused(expected, arguments, message):
    with pytest.raises(InputError, match=message):
        await score("tool_call", expected, calling(ORDER), arguments=arguments)
