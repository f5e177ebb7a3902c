"""From a tree of text to settings: the schema says which keys exist, and what each must hold."""

import re
from collections.abc import Iterable, Mapping
from difflib import get_close_matches
from typing import Any, TypeVar

import msgspec

from abgate.config import values
from abgate.config.document import Plain
from abgate.config.problems import Findings, Key
from abgate.config.schema import Schema, config_schema, resolve
from abgate.config.settings import EXPERIMENTS, Experiments, Section, Settings
from abgate.config.values import UnusableError, is_null
from abgate.errors import suggest

S = TypeVar("S", bound=Section)

_RUN_TOGETHER = re.compile(r"(\w+)(:|=| +\S)")  # what follows is the value, which may be a credential


def shape(tree: object, findings: Findings, *, embedded: bool) -> Settings:
    """The settings that a tree gives. A value that is wrong is reported, and leaves a blank."""
    return msgspec.convert(_Shaper(findings, embedded).entry(tree, config_schema(), ()), Settings)


def shape_section(tree: object, kind: type[S], findings: Findings) -> S:
    """The same for one section on its own. The findings' keys start inside it."""
    schema = config_schema()["$defs"][kind.__name__]
    return msgspec.convert(_Shaper(findings, embedded=False).entry(tree, schema, ()), kind)


class _Shaper:
    def __init__(self, findings: Findings, embedded: bool) -> None:
        self._findings = findings
        self._embedded = embedded

    def entry(self, node: object, schema: Schema, key: Key) -> object:
        """A blank entry keeps its place in its list, or its name in its map."""
        try:
            return self._value(node, resolve(schema), key)
        except UnusableError as error:
            self._findings.reject(key, str(error))
            return "?" if schema.get("type") == "string" else {}

    def _value(self, node: object, schema: Schema, key: Key) -> object:
        if choices := schema.get("anyOf"):  # a single value or a section
            schema = resolve(next(each for each in choices if ("$ref" in each) == isinstance(node, Mapping)))
        types = values.types_of(schema)
        if is_null(node) and types in (["object"], ["array"]):
            node = {} if types == ["object"] else []
        if isinstance(node, Mapping) and "object" in types:
            if "properties" in schema:
                return self._section(node, schema, key)
            return self._map(node, schema, key) if "additionalProperties" in schema else values.free(node)
        if isinstance(node, list | tuple) and "array" in types:
            return [self.entry(item, schema["items"], (*key, index)) for index, item in enumerate(node)]
        return values.scalar(node, schema)

    def _map(self, node: Mapping[object, object], schema: Schema, key: Key) -> dict[str, object]:
        entries = {}
        for spelled, value in node.items():
            try:
                name = str(values.scalar(spelled, schema["propertyNames"]))
            except UnusableError as error:
                self._findings.add((*key, spelled) if isinstance(spelled, str) else key, f"a name {error}")
            else:
                entries[name] = self.entry(value, schema["additionalProperties"], (*key, name))
        if len(entries) < schema.get("minProperties", 0):
            raise UnusableError("needs at least one entry")
        return entries

    def _section(self, node: Mapping[object, object], schema: Schema, key: Key) -> dict[str, Any]:
        known, takes_options = schema["properties"], schema["additionalProperties"]
        is_shared = self._embedded and key[:2] != EXPERIMENTS
        section: dict[str, Any] = {}
        for spelled, value in node.items():
            name = spelled if isinstance(spelled, str) else f"<{type(spelled).__name__}>"
            try:
                if name in known:
                    if not _is_left_out(name, value, field := resolve(known[name])):
                        section[name] = self._value(value, field, (*key, name))
                elif takes_options and not _is_misspelt(name, known.keys() - node.keys()):
                    section.setdefault("options", {})[_option_name(name)] = values.option(name, value)
                elif not is_shared:
                    self._unknown(name, value, known.keys() - node.keys() or known.keys(), key)
            except UnusableError as error:
                self._findings.reject((*key, name), str(error))
        whose = f" from {section['name']!r}" if "name" in section else ""
        for name in schema["required"]:
            if name not in section:
                self._findings.reject((*key, name), f"is missing{whose}")
        return section

    def _unknown(self, name: str, value: object, absent: Iterable[str], key: Key) -> None:
        if joined := _RUN_TOGETHER.match(name):
            name, message = joined[1], "needs ':' and a plain space before its value; or quote the text"
        elif name in Experiments.__struct_fields__ and key != EXPERIMENTS:
            message = "belongs directly under ai.experiments; check its indentation"
        elif value == "" and not get_close_matches(name[:100].lower(), absent):
            message = "is not a key of abgate's; between { and }, put text that holds a comma in quotes"
        else:
            message = f"abgate does not implement this key; {suggest(name[:100].lower(), absent)}"
        self._findings.add((*key, name), message)
        for meant in get_close_matches(name[:100].lower(), absent, n=1):
            self._findings.leave_blank((*key, meant))


def _is_left_out(name: str, node: object, schema: Schema) -> bool:
    """A bare `auto_promotion:` turns it on with its defaults, and `expected: null` is a text to expect."""
    if isinstance(node, Plain) and (name == "expected" or (node == "" and schema.get("type") == "object")):
        return False
    return is_null(node)


def _is_misspelt(name: str, absent: Iterable[str]) -> bool:
    """`sampel` is a slip, even beside a scorer that takes any option; `expected_id` is an option."""
    return "_" not in name and bool(get_close_matches(name[:100].lower(), absent, n=1, cutoff=0.8))


def _option_name(name: str) -> str:
    if not name.isidentifier():
        raise UnusableError("is neither a key nor an option; between brackets, quote text with commas")
    return name
