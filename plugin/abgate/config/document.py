"""YAML as it was typed: every scalar is text that knows its line, until the schema says otherwise."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import yaml

from abgate.config.problems import ConfigError, Key, Problem
from abgate.files import read_text

MAX_DEPTH = 64
MAX_ALIAS_EXPANSION = 10_000_000  # characters and values that aliases may add to a file

_Loader = getattr(yaml, "CSafeLoader", yaml.SafeLoader)


class Scalar(str):
    line: int
    plain: bool  # written without quotes, so it may stand for a number, a boolean or null


def read_document(path: Path) -> tuple[Any, list[Problem]]:
    """The file's tree of dicts, lists and Scalars, and the keys that it gives twice."""
    builder = _Builder(str(path), yaml.parse(read_text(path), Loader=_Loader))
    try:
        return builder.document(), builder.duplicates
    except yaml.MarkedYAMLError as error:
        mark = error.problem_mark or error.context_mark
        message = f"not valid YAML: {' '.join(filter(None, (error.context, error.problem)))}"
        if "any token" in message or "tab" in message:
            message += "; indent with spaces, not tabs, and quote text that starts with a symbol"
        raise ConfigError([Problem(str(path), mark.line + 1 if mark else None, (), message)]) from None
    except yaml.reader.ReaderError as error:
        raise ConfigError([Problem(str(path), None, (), f"not valid YAML: {error.reason}")]) from None


def read_texts(path: Path) -> Any:
    """The file's tree, with every scalar as plain text."""
    tree, duplicates = read_document(path)
    if duplicates:
        raise ConfigError(duplicates)
    return _texts(tree)


def line_of(tree: Any, key: Key) -> int | None:
    """The line of `key` or, where it is missing, of the nearest thing that holds it."""
    line = None
    for step in key:
        if isinstance(tree, dict) and step in tree:
            marker, tree = next(name for name in tree if name == step), tree[step]
        elif isinstance(tree, list) and isinstance(step, int) and step < len(tree):
            tree = tree[step]
            marker = next(iter(tree), None) if isinstance(tree, dict) else tree
        else:
            break
        line = getattr(marker, "line", line)
    return line


def _texts(tree: Any) -> Any:
    if isinstance(tree, dict):
        return {str(name): _texts(value) for name, value in tree.items()}
    return [_texts(item) for item in tree] if isinstance(tree, list) else str(tree)


class _Builder:
    """Builds from the parser's events, which is the one way to bound depth and aliases as they come."""

    def __init__(self, file: str, events: Iterator[Any]) -> None:
        self.duplicates: list[Problem] = []
        self._file = file
        self._events = events
        self._anchors: dict[str, tuple[Any, int, int]] = {}  # a value, its size and its height
        self._size = self._expansion = self._deepest = 0

    def document(self) -> Any:
        tree: Any = {}
        for count, start in enumerate(e for e in self._events if isinstance(e, yaml.DocumentStartEvent)):
            if not count:
                tree = self._value(next(self._events), ())
            elif self._value(next(self._events), ()):
                raise self._error(start, (), "a second YAML document starts here; remove the '---'")
        return tree

    def _value(self, event: Any, key: Key) -> Any:
        if isinstance(event, yaml.AliasEvent):
            return self._alias(event, key)
        size_before, deepest_outside, self._deepest = self._size, self._deepest, 0
        self._reach(event, len(key))
        value: Any
        if isinstance(event, yaml.ScalarEvent):
            value = Scalar(event.value)
            value.line, value.plain = _line(event), event.implicit[0]
            self._size += len(value)
        elif isinstance(event, yaml.SequenceStartEvent):
            value = [self._value(item, (*key, index)) for index, item in enumerate(self._members())]
        else:
            value = self._mapping(key)
        self._size += 1
        if event.anchor:
            self._anchors[event.anchor] = value, self._size - size_before, self._deepest - len(key)
        self._deepest = max(self._deepest, deepest_outside)
        return value

    def _alias(self, event: Any, key: Key) -> Any:
        if event.anchor not in self._anchors:
            raise self._error(event, key, f"*{event.anchor} names no anchor that ends before it")
        value, size, height = self._anchors[event.anchor]
        self._reach(event, len(key) + height)
        self._size += size
        self._expansion += size
        if self._expansion > MAX_ALIAS_EXPANSION:
            raise self._error(event, (), f"aliases add more than {MAX_ALIAS_EXPANSION:,} characters")
        return value

    def _mapping(self, key: Key) -> dict[Scalar, Any]:
        own: dict[Scalar, Any] = {}
        merged: dict[Scalar, Any] = {}
        for event in self._members():
            name = self._value(event, (*key, ""))
            if not isinstance(name, Scalar):
                raise self._error(event, key, "put text that starts with '{{' in quotes")
            value = self._value(next(self._events), (*key, str(name)))
            if name == "<<" and name.plain:
                for source in value if isinstance(value, list) else [value]:
                    if not isinstance(source, dict):
                        raise self._error(event, key, "'<<' takes a mapping, or a list of them")
                    merged = {**source, **merged}
            elif name in own:
                self.duplicates.append(Problem(self._file, name.line, (*key, str(name)), "is given twice"))
            else:
                own[name] = value
        return {name: value for name, value in merged.items() if name not in own} | own

    def _members(self) -> Iterator[Any]:
        while not isinstance(event := next(self._events), yaml.CollectionEndEvent):
            yield event

    def _reach(self, event: Any, depth: int) -> None:
        self._deepest = max(self._deepest, depth)
        if depth > MAX_DEPTH:
            raise self._error(event, (), f"nested more than {MAX_DEPTH} levels deep")

    def _error(self, event: Any, key: Key, message: str) -> ConfigError:
        return ConfigError([Problem(self._file, _line(event), key, message)])


def _line(event: Any) -> int:
    return int(event.start_mark.line) + 1
