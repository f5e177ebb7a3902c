"""The scorer of the tools that an answer calls."""

import json
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, NoReturn

from abgate.scoring.builtin.json_equality import comparable
from abgate.scoring.builtin.structured import as_text
from abgate.scoring.builtin.text import alternatives
from abgate.scoring.protocol import Case, Score, scorer
from abgate.template import variables
from abgate_hooks.output import Output, ToolCall

_NO_TOOL = ([""], ["none"], ["null"], ["[]"])


class _Call(NamedTuple):
    name: str
    arguments: Mapping[str, Any] | None  # None where they are not a JSON object

    def satisfies(self, wanted: "_Call") -> bool:
        given = self.arguments
        if self.name != wanted.name or given is None:
            return False
        pairs = (wanted.arguments or {}).items()
        return all(name in given and comparable(given[name]) == comparable(value) for name, value in pairs)


def _wanted_calls(expected: str | None, arguments: Any = None) -> list[_Call]:
    """One call for each name, or for each entry of `arguments`. Raises ValueError."""
    names = [name.strip() for name in alternatives(expected)]
    if isinstance(arguments, str):
        try:
            arguments = json.loads(arguments.strip() or "null")
        except ValueError:
            raise ValueError(f"`arguments` must be JSON, not {arguments!r:.80}") from None
    elif variables(as_text(arguments)):
        raise ValueError('no column is filled in within `arguments`; write `arguments: "{{column}}"`')
    if [name.lower() for name in names] in _NO_TOOL:
        if arguments:
            raise ValueError("`expected` names no tool, so there can be no `arguments`")
        return []
    each = arguments if isinstance(arguments, list | tuple) else [arguments or {}] * len(names)
    names = names * len(each) if len(names) == 1 else names
    if not each or len(each) != len(names) or not all(isinstance(given, dict) for given in each):
        raise ValueError("`arguments` must be a mapping, or a list with one for each expected call")
    return [_Call(*pair) for pair in zip(names, each, strict=True)]


@scorer("tool_call", needs_expected=True, check=_wanted_calls, inline=True)
def tool_call(case: Case, output: Output, *, arguments: Any = None) -> Score:
    wanted = _wanted_calls(case.expected, case.row.get("arguments") if arguments is None else arguments)
    calls = [_read(call) for call in output.tool_calls]
    predicted = "; ".join(f"{call.name}({call.arguments:.200})" for call in output.tool_calls) or "none"
    if not (calls or output.text.strip()):  # or a variant that says nothing would pass for calling no tool
        reason = "the answer is empty"
    elif not wanted:
        reason = f"expected no tool, got {predicted:.300}" if calls else ""
    elif (missing := _first_unmatched(wanted, calls)) is None:
        reason = ""
    elif _Call(missing.name, None) in calls:
        reason = f"the arguments of {missing.name} are not a JSON object"
    else:
        shown = f"{missing.name}({as_text(missing.arguments)})" if missing.arguments else missing.name
        reason = f"expected {shown:.300}, got {predicted if calls else 'no tool call':.300}"
    return Score(not reason, reason=reason, predicted=predicted)


def _read(call: ToolCall) -> _Call:
    def refuse(constant: str) -> NoReturn:
        raise ValueError(constant)

    try:
        arguments = json.loads(call.arguments, parse_constant=refuse)
    except (ValueError, RecursionError):
        arguments = None
    return _Call(call.name, arguments if isinstance(arguments, dict) else None)


def _first_unmatched(wanted: Sequence[_Call], calls: Sequence[_Call]) -> _Call | None:
    """Each wanted call needs one of its own, in any order: a bipartite matching, by augmenting paths."""
    taken: dict[int, _Call] = {}

    def place(want: _Call, tried: set[int]) -> bool:
        for index, call in enumerate(calls):
            if index not in tried and call.satisfies(want):
                tried.add(index)
                if index not in taken or place(taken[index], tried):
                    taken[index] = want
                    return True
        return False

    return next((want for want in wanted if not place(want, set())), None)
