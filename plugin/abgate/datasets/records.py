"""Files in which each row names its own columns: JSON Lines, JSON and YAML."""

import json
import re
from collections.abc import Iterator
from itertools import count
from pathlib import Path
from typing import TextIO

from abgate.config.document import read_document
from abgate.config.problems import ConfigError
from abgate.config.values import UnusableError, json_value
from abgate.datasets.cells import as_cell
from abgate.errors import InputError
from abgate.files import TextFile
from abgate_hooks import rawjson

Row = dict[str, str]
Placed = tuple[str, Row]  # with its place in the file, for messages

_CHUNK = 1 << 16  # characters
_LONGEST_ITEM = 1 << 27
_LIST_START = re.compile(r'\s*(\{\s*"[^"]*"\s*:\s*)?\[\s*')  # perhaps under a heading, such as "cases"
_AFTER_ITEM = re.compile(r"\s*(,\s*(?=\S)|\])")
_NOT_A_NUMBER = re.compile(r"[:,\[]\s*-?(NaN|Infinity)\s*[,}\]]")  # as Python writes a missing number


def json_lines(file: TextFile) -> Iterator[Placed]:
    with file.open() as lines:
        for number, line in enumerate(lines, 1):
            if line.strip():
                yield _json_row(file.path, f"line {number}", line, "each line must be one JSON object")


def json_list(file: TextFile) -> Iterator[Placed]:
    with file.open() as text:
        for number, item in enumerate(_JsonList(file.path, text), 1):
            yield _json_row(file.path, f"item {number}", item, "each item must be one JSON object")


def yaml_list(path: Path) -> list[Placed]:
    items, problems = read_document(path)
    if problems:
        raise ConfigError(problems)
    if isinstance(items, dict) and len(items) == 1:  # under a heading, such as `cases:`
        (items,) = items.values()
    if items and not (isinstance(items, list) and all(isinstance(item, dict) for item in items if item)):
        raise InputError(f"{path}: must be a list of cases, each a mapping such as `- input: Hello`")
    try:
        return [
            (f"item {number}", {key: _yaml_cell(value) for key, value in item.items()})
            for number, item in enumerate(items, 1)
            if item
        ]
    except UnusableError as error:
        raise InputError(f"{path}: a value {error}") from None


def _yaml_cell(value: object) -> str:
    """Text stays as it was typed, also in a list of texts. Inside a mapping, 17 is a number as in JSON."""
    if isinstance(value, list):
        return as_cell([item if isinstance(item, str) else json_value(item) for item in value])
    return str(value) if isinstance(value, str) else as_cell(json_value(value))


def _json_row(path: Path, place: str, text: str, advice: str) -> Placed:
    try:
        fields = rawjson.fields(text.encode())
        # A number keeps its spelling, as in a CSV file: 1.10 is not 1.1.
        return place, {
            key: as_cell(rawjson.value(raw)) if rawjson.opens_with(raw, b'"n[{') else bytes(raw).decode()
            for key, raw in fields.items()
        }
    except ValueError as error:
        cause = error.msg if isinstance(error, json.JSONDecodeError) else error
        if _NOT_A_NUMBER.search(text):
            advice = "JSON has no NaN or Infinity, so write null"
        raise InputError(f"{path}, {place}: {cause}; {advice}") from None


class _JsonList:
    """The text of each item of a JSON list, with only a chunk of the file in memory."""

    def __init__(self, path: Path, file: TextIO) -> None:
        self._path, self._file = path, file
        self._text, self._at = file.read(_CHUNK), 0
        self._decode = json.JSONDecoder().raw_decode

    def __iter__(self) -> Iterator[str]:
        if not (start := _LIST_START.match(self._text)):
            raise InputError(
                f"{self._path}: must be a JSON list of objects; for one object on each line, name it .jsonl"
            )
        self._at = start.end()
        is_done = self._text.startswith("]", self._at)
        if is_done:
            self._at += 1
        numbers = count(1)
        while not is_done:
            item, is_done = self._next_item(next(numbers))
            yield item
        if (self._text[self._at :] + self._file.read(_CHUNK)).strip() != ("}" if start[1] else ""):
            raise InputError(
                f"{self._path}: must hold one list alone; for one object on each line, name it .jsonl"
            )

    def _next_item(self, number: int) -> tuple[str, bool]:
        """An item, and whether it is the last. Until the file ends, a broken one may only be incomplete."""
        while True:
            cause = "a comma or the closing ] is missing after it"
            try:
                _, end = self._decode(self._text, self._at)
                if after := _AFTER_ITEM.match(self._text, end):
                    item, self._at = self._text[self._at : end], after.end()
                    return item, after[1] == "]"
            except (ValueError, RecursionError) as error:
                cause = error.msg if isinstance(error, json.JSONDecodeError) else str(error)
            rest = self._text[self._at :]
            if rest.startswith("]"):
                cause = "remove the comma before the closing ]"
            more = self._file.read(max(_CHUNK, len(rest))) if len(rest) < _LONGEST_ITEM else ""
            if not more:
                raise InputError(f"{self._path}, item {number}: not valid JSON: {cause}")
            self._text, self._at = rest + more, 0
