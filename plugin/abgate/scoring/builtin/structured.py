"""Scorers that read the answer as JSON. An answer that holds none has failed; that is no error."""

import json
from typing import Any

from abgate.scoring.builtin.json_equality import comparable
from abgate.scoring.extraction import json_values
from abgate.scoring.protocol import Case, Score, scorer


@scorer("json_field", needs_expected=True, inline=True)
def json_field(case: Case, output: str, *, field: str) -> Score:
    try:
        value = field_of(output, field)
    except LookupError as missing:
        return Score(False, reason=str(missing))
    expected = (case.expected or "").strip()
    passed = _equal(value, expected)
    return Score(
        passed,
        reason="" if passed else f"expected {expected}, got {as_text(value)}",
        predicted=as_text(value),
    )


@scorer("json_set", needs_expected=True, inline=True)
def json_set(case: Case, output: str, *, field: str = "", separator: str = ";") -> Score:
    try:
        given = _members(field_of(output, field), separator)
    except LookupError as missing:
        return Score(False, reason=str(missing))
    wanted = _members(case.expected, separator)
    differences = {"missing": wanted - given, "unexpected": given - wanted}
    reason = "; ".join(f"{kind} {', '.join(sorted(names))}" for kind, names in differences.items() if names)
    return Score(given == wanted, reason=reason, predicted=separator.join(sorted(given)))


def field_of(output: str, path: str) -> Any:
    """The value at a path like `ticket.labels.0`, in the last JSON of the answer that has it."""
    values = json_values(output)
    if not values:
        raise LookupError("the answer holds no valid JSON")
    # An array beside an object is more often prose, like the citation [1].
    for value in reversed([value for value in values if isinstance(value, dict)] or values):
        if isinstance(value, dict) and path in value:
            return value[path]
        try:
            for step in path.split(".") if path else ():
                value = value[int(step)] if isinstance(value, list) else value[step]
        except (LookupError, TypeError, ValueError):
            continue
        return value
    raise LookupError(f"the answer has no field {path!r}")


def _equal(value: Any, expected: str) -> bool:
    if isinstance(value, str):
        return value.strip() == expected
    if value is None or isinstance(value, bool):  # spreadsheets write TRUE, and leave null blank
        return as_text(value) == (expected.lower() or "null")
    try:
        wanted = json.loads(expected)
    except ValueError:
        return False
    return comparable(value) == comparable(wanted)


def _members(value: Any, separator: str) -> set[str]:
    if isinstance(value, str):
        try:  # a list in a JSON Lines or YAML dataset arrives as its JSON
            value = json.loads(value) if value.lstrip().startswith("[") else value.split(separator)
        except ValueError:
            value = value.split(separator)
    members = value if isinstance(value, list) else [value]
    return {as_text(member).strip() for member in members if member is not None} - {""}


def as_text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
