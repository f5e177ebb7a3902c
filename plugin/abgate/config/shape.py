"""From a tree of text to settings: the schema says what is a number, and which keys exist."""

import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from os import PathLike
from typing import Any

import msgspec

from abgate.config.document import Scalar
from abgate.config.problems import Finding, Key
from abgate.config.schema import Schema, config_schema, resolve
from abgate.config.settings import Settings
from abgate.errors import suggest

_NUMBER = re.compile(r"[-+]?(\d[\d_]*\.?\d*|\.\d+)([eE][-+]?\d{1,2})?")
_JSON_NUMBER = re.compile(r"-?((0|[1-9]\d*)(\.\d+)?|\.\d+)([eE][-+]?\d{1,2})?")
_BOOLEANS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}
_JSON_WORDS = {"true": True, "false": False, "null": None, "~": None, "": None}
_MESSAGE_TEXT = ("content", "text")
_WORDS = {
    "string": "text",
    "object": "a mapping of keys to values",
    "array": "a list",
    "integer": "a whole number",
    "number": "a number",
    "boolean": "true or false",
}
_LIMITS = {
    "minimum": "must be at least {}",
    "maximum": "must be at most {}",
    "exclusiveMinimum": "must be above {}",
    "exclusiveMaximum": "must be below {}",
    "minLength": "must not be empty",
    "maxLength": "must be at most {} characters long",
    "minProperties": "must not be empty",
}


class Shaped:
    """The settings that a tree gives. A value that is wrong is reported, and takes its default."""

    def __init__(self, tree: object) -> None:
        self.findings: list[Finding] = []
        self.unknown: list[Finding] = []  # kept apart, since they may be a host's keys
        typed = self._typed(tree, config_schema(), ())
        try:
            self.settings = msgspec.convert(typed, Settings)
        except msgspec.ValidationError:  # it names one mistake; the schema's validator finds them all
            mistakes = list(_mistakes(typed))
            self.findings += mistakes
            for key, _ in mistakes:
                typed = _without(typed, config_schema(), key)
            self.settings = msgspec.convert(typed, Settings)

    def _typed(self, node: Any, schema: Schema, key: Key) -> Any:
        schema = resolve(schema)
        wanted = schema.get("type", "string" if "enum" in schema else None)
        if wanted is None:
            return _free(node)
        if wanted in ("object", "array") and _is_null(node):
            node = {} if wanted == "object" else []
        if isinstance(node, Mapping):
            if "properties" in schema:
                return self._section(node, schema, key)
            if "additionalProperties" not in schema:
                return _free(node)
            each = schema["additionalProperties"]
            return {str(name): self._typed(value, each, (*key, str(name))) for name, value in node.items()}
        if isinstance(node, list | tuple):
            return [self._typed(item, schema.get("items", {}), (*key, at)) for at, item in enumerate(node)]
        return _scalar(node, wanted)

    def _section(self, node: Mapping[Any, Any], schema: Schema, key: Key) -> dict[str, Any]:
        known, section = schema["properties"], {}
        options = {}
        for spelled, value in node.items():
            name = str(spelled)
            if name in known:
                if not _is_left_out(name, value, resolve(known[name])):
                    section[name] = self._typed(value, known[name], (*key, name))
            elif schema["additionalProperties"]:
                options[name] = _free(value)
            else:
                hint = suggest(name.lower(), known)
                self.unknown.append(((*key, name), f"abgate does not implement this key; {hint}"))
        whose = f" from {str(section['name'])!r}" if "name" in section else ""
        self.findings += [((*key, n), f"is missing{whose}") for n in schema["required"] if n not in section]
        return {**section, "options": options} if options else section


def _is_null(node: object) -> bool:
    return node is None or (isinstance(node, Scalar) and node.plain and node in ("", "~", "null"))


def _is_left_out(name: str, node: object, schema: Schema) -> bool:
    """A bare `auto_promotion:` turns it on with its defaults, and `expected: null` is a text to expect."""
    if isinstance(node, Scalar) and (name == "expected" or (node == "" and schema.get("type") == "object")):
        return False
    return _is_null(node)


def _scalar(node: object, wanted: object) -> object:
    if isinstance(node, Scalar):
        if wanted == "boolean":
            return _BOOLEANS.get(node.lower(), str(node))
        if wanted in ("number", "integer") and _NUMBER.fullmatch(node):
            with suppress(ValueError):
                number = float(node)
                return int(number) if number.is_integer() else number
        return str(node)
    if wanted == "integer" and isinstance(node, float) and node.is_integer():
        return int(node)
    is_name = type(node) is int or isinstance(node, PathLike)  # a host's mapping may hold either
    return str(node) if wanted == "string" and is_name else node


def _free(node: Any) -> Any:
    """A value that the schema leaves open. Only what JSON itself would take for a number or a word is one."""
    if isinstance(node, Mapping):
        return {
            str(name): str(value) if name in _MESSAGE_TEXT and _is_text(value) else _free(value)
            for name, value in node.items()
        }
    if isinstance(node, list | tuple):
        return [_free(item) for item in node]
    if not isinstance(node, Scalar):
        return node
    if node.plain and node.lower() in _JSON_WORDS:
        return _JSON_WORDS[node.lower()]
    if node.plain and len(node) < 100 and _JSON_NUMBER.fullmatch(node):
        return int(node) if node.lstrip("-").isdigit() else float(node)
    return str(node)


def _is_text(node: object) -> bool:
    return isinstance(node, Scalar) and not _is_null(node)


def _mistakes(typed: object) -> Iterator[Finding]:
    from jsonschema import Draft202012Validator  # slow to import, and needed only to explain

    for error in Draft202012Validator(config_schema()).iter_errors(typed):
        key, rule, limit = tuple(error.absolute_path), str(error.validator), error.validator_value
        if rule == "type":
            wanted = " or ".join(_WORDS[kind] for kind in (limit if isinstance(limit, list) else [limit]))
            given = f", not {str(error.instance)[:40]!r}" if limit in ("integer", "number", "boolean") else ""
            yield key, f"must be {wanted}{given}"
        elif rule == "enum" and isinstance(limit, list):
            given = str(error.instance)[:40]
            yield key, f"{given!r} is not known; {suggest(given.lower(), limit)}"
        elif rule in _LIMITS:
            yield key, _LIMITS[rule].format(limit)


def _without(node: Any, schema: Schema, key: Key) -> Any:
    """Drop one wrong value. An entry of a list or a map gives way to a blank, to keep its place."""
    schema = resolve(schema)
    if not key:
        return "?" if schema.get("type") == "string" else {}
    step, rest = key[0], key[1:]
    if "properties" not in schema:
        node[step] = _without(node[step], schema.get("items") or schema["additionalProperties"], rest)
    elif not rest:
        node.pop(step, None)
    elif step in node:
        node[step] = _without(node[step], schema["properties"][step], rest)
    return node
