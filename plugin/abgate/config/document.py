"""YAML as it was typed: every scalar is text until the schema says otherwise, and every key has a line."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import yaml

from abgate.config.problems import ConfigError, Key, Problem
from abgate.files import read_text

MAX_DEPTH = 64
MAX_VALUES = 1_000_000  # that aliases may add to a file

_CHARACTERS_PER_VALUE = 50  # a long text counts as many values
_Loader = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
_WORDS = re.compile(r"[^\W\d][\w ,.!?/-]*")
_LINES = re.compile(r"([^\n\x85\u2028\u2029]*\n)+[^\n\x85\u2028\u2029]+\n?")  # broken by newlines alone
_HINTS = {  # by what the parser says
    "nesting depth": f"nest at most {MAX_DEPTH} levels deep",
    "any token": "indent with spaces, not tabs, and quote text that starts with a symbol",
    "tab character": "indent with spaces, not tabs",
    "mapping values": "quote text that holds ': ', and check the indentation",
    "flow ": "between brackets, quote text that holds a comma, a bracket or ${...}",
    "escape": "put text with backslashes in single quotes",
    "block ": "check the indentation and the quotes",
}


class Plain(str):
    """Text without quotes, which may stand for a number, a boolean or null."""

    __slots__ = ()


class _Mapping(dict[str, Any]):
    __slots__ = ("lines",)
    lines: dict[str, int]


class _Sequence(list[Any]):
    __slots__ = ("lines",)
    lines: dict[int, int]


class _Dumper(yaml.SafeDumper):
    def represent_plain(self, text: Plain) -> yaml.ScalarNode:
        tag = self.resolve(yaml.ScalarNode, text, (True, False))
        return self.represent_scalar(tag, str(text))

    def represent_text(self, text: str) -> yaml.ScalarNode:
        """Quoted wherever abgate could read it as anything but this text."""
        is_words = _WORDS.fullmatch(text) and text.lower() not in ("true", "false", "null")
        style = None if is_words else "|" if _LINES.fullmatch(text) else '"'
        return self.represent_scalar("tag:yaml.org,2002:str", text, style)


_Dumper.add_representer(Plain, _Dumper.represent_plain)
_Dumper.add_representer(str, _Dumper.represent_text)


def read_document(path: Path) -> tuple[Any, list[Problem]]:
    """The file's tree of dicts, lists and texts, and the problems that did not stop its reading."""
    text = read_text(path)
    builder = _Builder(str(path), yaml.parse(text, Loader=_Loader))
    try:
        return builder.document(), builder.problems
    except yaml.MarkedYAMLError as error:
        mark = error.problem_mark or error.context_mark
        line = mark.line + 1 if mark else None
        message = ", ".join(filter(None, (error.context, error.problem)))
        if error.context_mark and error.context_mark.line + 1 != line:
            message = f"{error.context} that starts on line {error.context_mark.line + 1}, {error.problem}"
        message += _hint(message, "".join(text.split("\n")[(line or 1) - 1 : line]))
    except yaml.reader.ReaderError as error:
        found = yaml.reader.Reader.NON_PRINTABLE.search(text)
        line, message = text.count("\n", 0, found.start()) + 1 if found else None, error.reason
    raise ConfigError([Problem(str(path), line, (), f"not valid YAML: {message}")])


def dump_document(tree: Any) -> str:
    """YAML that `read_document` reads back as the same tree."""
    return yaml.dump(tree, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=110)


def line_of(tree: Any, key: Key) -> int | None:
    """The line of `key` or, where it is missing, of the nearest thing that holds it."""
    line = None
    for step in key:
        if step not in getattr(tree, "lines", ()):
            break
        line, tree = tree.lines[step], tree[step]
    return line


def _hint(said: str, line: str) -> str:
    if line.startswith("```"):
        return "; remove the ``` lines of Markdown"
    if "\xa0" in line:
        return "; replace the line's no-break spaces with plain ones"
    return next((f"; {hint}" for words, hint in _HINTS.items() if words in said), "")


class _Builder:
    """Builds the tree from parser events, so that depth and alias expansion are limited while parsing."""

    def __init__(self, file: str, events: Iterator[Any]) -> None:
        self.problems: list[Problem] = []
        self._file = file
        self._events = events
        self._anchors: dict[str, tuple[Any, int, int]] = {}  # a value, its size and its height
        self._size = self._expansion = self._deepest = 0

    def document(self) -> Any:
        tree: Any = {}
        for start in (event for event in self._events if isinstance(event, yaml.DocumentStartEvent)):
            if value := self._value(next(self._events), ()):
                if tree:
                    raise self._error(start, (), "a second YAML document starts here; remove the '---'")
                tree = value
            elif value == []:
                tree = tree or value
        return tree

    def _value(self, event: Any, key: Key) -> Any:
        if isinstance(event, yaml.AliasEvent):
            return self._alias(event, key)
        size_before, deepest_outside, self._deepest = self._size, self._deepest, 0
        self._reach(event, len(key))
        if event.tag and not event.tag.startswith("tag:yaml.org,"):
            self._note(event, key, "abgate knows no YAML tags; quote text that starts with '!'")
        value: Any
        if isinstance(event, yaml.ScalarEvent):
            value = Plain(event.value) if event.implicit[0] else event.value
            self._size += len(value) // _CHARACTERS_PER_VALUE
        elif isinstance(event, yaml.SequenceStartEvent):
            value = self._sequence(key)
        else:
            value = self._mapping(key)
        self._size += 1
        if event.anchor:
            self._anchors[event.anchor] = value, self._size - size_before, self._deepest - len(key)
        self._deepest = max(self._deepest, deepest_outside)
        return value

    def _alias(self, event: Any, key: Key) -> Any:
        if event.anchor not in self._anchors:
            message = "names no anchor that ends before it; quote text that starts with '*'"
            raise self._error(event, key, message)
        value, size, height = self._anchors[event.anchor]
        self._reach(event, len(key) + height)
        self._size += size
        self._expansion += size
        if self._expansion > MAX_VALUES:
            raise self._error(event, (), f"YAML aliases add more than {MAX_VALUES:,} values")
        return value

    def _sequence(self, key: Key) -> _Sequence:
        sequence = _Sequence()
        sequence.lines = {}
        for index, event in enumerate(self._members()):
            sequence.append(self._value(event, (*key, index)))
            sequence.lines[index] = _line(event)
        return sequence

    def _mapping(self, key: Key) -> _Mapping:
        mapping = _Mapping()
        mapping.lines = {}
        own: set[str] = set()
        for event in self._members():
            spelled = self._value(event, (*key, ""))
            if not isinstance(spelled, str):
                raise self._error(event, key, "put text that starts with '{{' in quotes")
            name = str(spelled)
            value = self._value(next(self._events), (*key, name))
            if name == "<<" and isinstance(spelled, Plain):
                for source in value if isinstance(value, list) else [value]:
                    if not isinstance(source, _Mapping):
                        raise self._error(event, key, "'<<' takes a mapping, or a list of them")
                    for merged in source:
                        if merged not in mapping:
                            mapping[merged], mapping.lines[merged] = source[merged], source.lines[merged]
            elif name in own:
                self._note(event, (*key, name), f"is given twice, first on line {mapping.lines[name]}")
            else:
                own.add(name)
                mapping[name], mapping.lines[name] = value, _line(event)
        return mapping

    def _members(self) -> Iterator[Any]:
        while not isinstance(event := next(self._events), yaml.CollectionEndEvent):
            yield event

    def _reach(self, event: Any, depth: int) -> None:
        self._deepest = max(self._deepest, depth)
        if depth > MAX_DEPTH:
            raise self._error(event, (), f"nested more than {MAX_DEPTH} levels deep")

    def _note(self, event: Any, key: Key, message: str) -> None:
        self.problems.append(Problem(self._file, _line(event), key, message))

    def _error(self, event: Any, key: Key, message: str) -> ConfigError:
        return ConfigError([*self.problems, Problem(self._file, _line(event), key, message)])


def _line(event: Any) -> int:
    return int(event.start_mark.line) + 1
