"""One value of a file or of a host's mapping, as the type that is wanted of it."""

import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from math import isfinite
from os import PathLike
from typing import Any

import msgspec

from abgate.config.document import MAX_DEPTH, MAX_VALUES, Plain
from abgate.config.type_errors import explain

_NUMBER = re.compile(r"[-+]?([0-9]+(_[0-9]+)*(\.[0-9]*)?|\.[0-9]+)([eE][-+]?[0-9]{1,3})?")
_JSON_NUMBER = re.compile(r"-?((0|[1-9][0-9]{0,99})(\.[0-9]+)?|\.[0-9]+)([eE][-+]?[0-9]{1,2})?")
_SURROGATE = re.compile("[\ud800-\udfff]")
_BOOLEANS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}
_JSON_WORDS = {"true": True, "false": False, "null": None, "~": None, "": None}
_MESSAGE_TEXT = ("content", "text")
_LARGEST = 10**100


class UnusableError(Exception):
    """Says what a value must be. It shows no text that could be a credential."""


def is_null(node: object) -> bool:
    return node is None or (isinstance(node, Plain) and node in ("", "~", "null", "Null", "NULL"))


def scalar(node: object, annotation: Any) -> Any:
    """Convert `node` by the first interpretation that fits the type. Raises UnusableError."""
    for reading in _interpretations(node):
        with suppress(msgspec.ValidationError):
            return msgspec.convert(reading, annotation)
    is_number = any(type(reading) in (int, float) for reading in _interpretations(node))
    raise UnusableError(explain(node, annotation, with_bounds=is_number))


def json_value(node: object) -> Any:
    """Free-form JSON. Unquoted text is a number, a boolean or null only if JSON spells it so."""
    return _json_value(node, 0, iter(range(MAX_VALUES)))


def option(name: str, node: object) -> Any:
    """A scorer's option. One that holds an expected answer stays as typed: 1.10 is not 1.1."""
    value = json_value(node)
    if name.startswith("expected") and isinstance(value, float) and str(value) != str(node):
        return str(node)
    return value


def _json_value(node: object, depth: int, allowance: Iterator[int]) -> Any:
    if depth > MAX_DEPTH or next(allowance, None) is None:  # a host's mapping may even hold itself
        raise UnusableError(f"must have at most {MAX_DEPTH} levels and {MAX_VALUES:,} values")
    if isinstance(node, Mapping):
        return {
            scalar(name, str): str(value)
            if name in _MESSAGE_TEXT and isinstance(value, Plain) and not is_null(value)
            else _json_value(value, depth + 1, allowance)
            for name, value in node.items()
        }
    if isinstance(node, list | tuple):
        return [_json_value(item, depth + 1, allowance) for item in node]
    if isinstance(node, Plain) and node.lower() in _JSON_WORDS:
        return _JSON_WORDS[node.lower()]
    if isinstance(node, Plain) and _JSON_NUMBER.fullmatch(node):
        return int(node) if node.lstrip("-").isdigit() else float(node)
    if isinstance(node, str):
        return _text(str(node))
    if node is None or isinstance(node, bool) or (isinstance(node, int | float) and _is_number(node)):
        return node
    raise UnusableError(f"holds a {type(node).__name__} that JSON cannot carry")


def _is_number(number: float) -> bool:
    return not isinstance(number, bool) and abs(number) < _LARGEST and isfinite(number)


def _interpretations(node: object) -> Iterator[object]:
    """The values that a scalar's text could mean: a boolean, a number or a string."""
    if isinstance(node, str | bool) and str(node).lower() in _BOOLEANS:
        yield _BOOLEANS[str(node).lower()]
    number = float(node) if isinstance(node, str) and _NUMBER.fullmatch(node) else node
    if isinstance(number, int | float) and _is_number(number):
        yield int(number) if number == int(number) else number
    if isinstance(node, str | PathLike) or (type(node) is int and _is_number(node)):
        yield _text(str(node))


def _text(text: str) -> str:
    if _SURROGATE.search(text):
        raise UnusableError("holds half of a surrogate pair, which is not text")
    return text
