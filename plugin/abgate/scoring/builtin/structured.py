"""Scorers that read the answer as JSON. An answer that holds none has failed; that is no error."""

import json
from collections.abc import Iterator
from functools import lru_cache
from typing import Any

from abgate.scoring.builtin.extraction import json_values
from abgate.scoring.builtin.text import SEARCH_TIMEOUT, compiled
from abgate.scoring.protocol import Case, Score, scorer


@scorer("json_field", needs_expected=True, inline=True)
def json_field(case: Case, output: str, *, field: str) -> Score:
    try:
        value = _field(output, field)
    except LookupError as missing:
        return Score(False, reason=str(missing))
    expected = (case.expected or "").strip()
    passed = _equal(value, expected)
    return Score(
        passed, reason="" if passed else f"expected {expected}, got {_text(value)}", predicted=_text(value)
    )


@scorer("json_set", needs_expected=True, inline=True)
def json_set(case: Case, output: str, *, field: str = "", separator: str = ";") -> Score:
    try:
        given = _members(_field(output, field), separator)
    except LookupError as missing:
        return Score(False, reason=str(missing))
    wanted = _members(case.expected, separator)
    differences = {"missing": wanted - given, "unexpected": given - wanted}
    reason = "; ".join(f"{kind} {', '.join(sorted(names))}" for kind, names in differences.items() if names)
    return Score(given == wanted, reason=reason, predicted=separator.join(sorted(given)))


def _check_schema(expected: str | None, schema: Any = None) -> None:
    if schema is None and not expected:
        raise ValueError("give a JSON Schema as `schema`")
    _validator(_text(expected if schema is None else schema))


@scorer("json_schema", check=_check_schema)
def json_schema(case: Case, output: str, *, schema: Any = None) -> Score:
    from jsonschema.exceptions import best_match

    try:
        value = _field(output, "")
    except LookupError as missing:
        return Score(False, reason=str(missing))
    error = best_match(_validator(_text(case.expected if schema is None else schema)).iter_errors(value))
    return Score(True) if error is None else Score(False, reason=f"{error.json_path}: {error.message:.300}")


@lru_cache(maxsize=64)
def _validator(text: str) -> Any:
    from jsonschema import Draft202012Validator, SchemaError, ValidationError, validators
    from referencing import Registry

    def pattern(validator: Any, wanted: str, instance: Any, schema: Any) -> Iterator[ValidationError]:
        # The library's own search has no time-out, and holds the interpreter's lock while it runs.
        if isinstance(instance, str) and not compiled(wanted).search(instance, timeout=SEARCH_TIMEOUT):
            yield ValidationError(f"{instance!r} does not match {wanted!r}")

    try:
        schema = json.loads(text)
        draft = validators.validator_for(schema, Draft202012Validator)
        draft.check_schema(schema)
    except (ValueError, TypeError, SchemaError) as error:
        raise ValueError(f"not a JSON Schema: {getattr(error, 'message', error)}") from None
    if isinstance(schema, dict):
        schema.pop("$schema", None)  # or a reference to the root would bring back the library's search
    guarded = validators.extend(draft, {"pattern": pattern})  # type: ignore[no-untyped-call]
    return guarded(schema, registry=Registry())  # an empty registry fetches no `$ref` from the network


def _field(output: str, path: str) -> Any:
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
        return _text(value) == (expected.lower() or "null")
    try:
        wanted = json.loads(expected)
    except ValueError:
        return False
    return not isinstance(wanted, bool) and bool(value == wanted)


def _members(value: Any, separator: str) -> set[str]:
    if isinstance(value, str):
        try:  # a list in a JSON Lines or YAML dataset arrives as its JSON
            value = json.loads(value) if value.lstrip().startswith("[") else value.split(separator)
        except ValueError:
            value = value.split(separator)
    members = value if isinstance(value, list) else [value]
    return {_text(member).strip() for member in members if member is not None} - {""}


def _text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
