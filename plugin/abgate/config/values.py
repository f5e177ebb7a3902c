"""One value of a file or of a host's mapping, as the type that is wanted of it."""

import operator
import re
from collections.abc import Iterator, Mapping
from math import isfinite
from os import PathLike
from typing import Any

import msgspec

from abgate.config.document import MAX_DEPTH, MAX_VALUES, Plain
from abgate.config.schema import Schema
from abgate.config.settings import Name
from abgate.errors import suggest

_NUMBER = re.compile(r"[-+]?([0-9]+(_[0-9]+)*(\.[0-9]*)?|\.[0-9]+)([eE][-+]?[0-9]{1,3})?")
_JSON_NUMBER = re.compile(r"-?((0|[1-9][0-9]{0,99})(\.[0-9]+)?|\.[0-9]+)([eE][-+]?[0-9]{1,2})?")
_SURROGATE = re.compile("[\ud800-\udfff]")
_BOOLEANS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}
_JSON_WORDS = {"true": True, "false": False, "null": None, "~": None, "": None}
_MESSAGE_TEXT = ("content", "text")
_LARGEST = 10**100
_WORDS = {
    "string": "text",
    "object": "a mapping of keys to values",
    "array": "a list",
    "integer": "a whole number",
    "number": "a number",
    "boolean": "true or false",
}
_BOUNDS = {
    "minimum": (operator.ge, "at least"),
    "maximum": (operator.le, "at most"),
    "exclusiveMinimum": (operator.gt, "above"),
    "exclusiveMaximum": (operator.lt, "below"),
}


class UnusableError(Exception):
    """Says what a value must be. It shows no text that could be a credential."""


def is_null(node: object) -> bool:
    return node is None or (isinstance(node, Plain) and node in ("", "~", "null", "Null", "NULL"))


def types_of(schema: Schema) -> list[str]:
    wanted = schema.get("type", "string")  # a choice among words has no type
    return wanted if isinstance(wanted, list) else [wanted]


def scalar(node: object, schema: Schema) -> object:
    """Raises UnusableError, as do the others."""
    types = types_of(schema)
    if "string" in types and (isinstance(node, str | PathLike) or (type(node) is int and _is_number(node))):
        return _text(str(node), schema)
    if "boolean" in types and isinstance(node, str | bool) and str(node).lower() in _BOOLEANS:
        return _BOOLEANS[str(node).lower()]
    number = float(node) if isinstance(node, str) and _NUMBER.fullmatch(node) else node
    if isinstance(number, int | float) and _is_number(number):
        if "integer" in types and number == int(number):
            return _bounded(int(number), schema)
        if "number" in types:
            return _bounded(float(number), schema)
    message = f"must be {' or '.join(_WORDS[each] for each in types)}"
    if isinstance(node, str) and types[0] not in ("object", "array"):
        message += f", not {node[:40]!r}"
    elif isinstance(node, Plain) and ":" in node:
        message += "; put a plain space, not a no-break one or none, after each ':'"
    elif "string" in types and isinstance(node, bool | float):
        message += "; put it in quotes"
    raise UnusableError(message)


def name(node: object) -> str:
    """The name of a prompt, a version, a test or an alias."""
    return str(scalar(node, msgspec.json.schema(Name)))


def free(node: object) -> Any:
    """A value that the schema leaves open. Only what JSON itself would take for a number or a word is one."""
    return _free(node, 0, iter(range(MAX_VALUES)))


def option(name: str, node: object) -> Any:
    """A scorer's option. One that holds an expected answer stays as typed: 1.10 is not 1.1."""
    value = free(node)
    if name.startswith("expected") and isinstance(value, float) and str(value) != str(node):
        return str(node)
    return value


def _free(node: object, depth: int, allowance: Iterator[int]) -> Any:
    if depth > MAX_DEPTH or next(allowance, None) is None:  # a host's mapping may even hold itself
        raise UnusableError(f"must have at most {MAX_DEPTH} levels and {MAX_VALUES:,} values")
    if isinstance(node, Mapping):
        return {
            str(scalar(name, {})): str(value)
            if name in _MESSAGE_TEXT and isinstance(value, Plain) and not is_null(value)
            else _free(value, depth + 1, allowance)
            for name, value in node.items()
        }
    if isinstance(node, list | tuple):
        return [_free(item, depth + 1, allowance) for item in node]
    if isinstance(node, Plain) and node.lower() in _JSON_WORDS:
        return _JSON_WORDS[node.lower()]
    if isinstance(node, Plain) and _JSON_NUMBER.fullmatch(node):
        return int(node) if node.lstrip("-").isdigit() else float(node)
    if isinstance(node, str):
        return _text(str(node), {})
    if node is None or isinstance(node, bool) or (isinstance(node, int | float) and _is_number(node)):
        return node
    raise UnusableError(f"holds a {type(node).__name__} that JSON cannot carry")


def _is_number(number: float) -> bool:
    return not isinstance(number, bool) and abs(number) < _LARGEST and isfinite(number)


def _bounded(number: float, schema: Schema) -> float:
    for rule, (holds, words) in _BOUNDS.items():
        if rule in schema and not holds(number, schema[rule]):
            raise UnusableError(f"must be {words} {schema[rule]:,}")
    return number


def _text(text: str, schema: Schema) -> str:
    if "enum" in schema and text not in schema["enum"]:
        raise UnusableError(f"{text[:40]!r} is not known; {suggest(text[:40].lower(), schema['enum'])}")
    if len(text) < schema.get("minLength", 0):
        raise UnusableError("must not be empty")
    if len(text) > schema.get("maxLength", len(text)):
        raise UnusableError(f"must be at most {schema['maxLength']:,} characters long")
    if "pattern" in schema and not re.fullmatch(schema["pattern"], text):
        raise UnusableError("must not hold a line break or another control character")
    if _SURROGATE.search(text):
        raise UnusableError("holds half of a surrogate pair, which is not text")
    return text
