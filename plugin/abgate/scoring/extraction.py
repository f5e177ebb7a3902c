"""Finding the JSON in an answer that also holds code fences or prose."""

import json
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

_START = re.compile(r'\{\s*["}]|\[')
_MAX_FALSE_STARTS = 100  # each costs a pass over the text


class Embedded(NamedTuple):
    value: Any
    start: int
    end: int


def json_values(answer: str) -> list[Any]:
    """The answer's outermost JSON values, in order."""
    if whole := _whole(answer):
        return whole
    fenced = [value for block in answer.split("```")[1::2] for value in _whole(block.removeprefix("json"))]
    return fenced or [each.value for each in embedded_values(answer)]


def embedded_values(text: str) -> Iterator[Embedded]:
    """Every outermost object and array, wherever it stands."""
    decode = json.JSONDecoder(strict=False).raw_decode
    position = false_starts = 0
    while false_starts < _MAX_FALSE_STARTS and (start := _START.search(text, position)):
        try:
            value, position = decode(text, start.start())
        except json.JSONDecodeError as error:  # what lies inside a broken value is no answer either
            position = max(error.pos, start.start() + 1)
            false_starts += 1
        except (ValueError, RecursionError):
            return
        else:
            yield Embedded(value, start.start(), position)


def _whole(text: str) -> list[Any]:
    try:
        return [json.loads(text)]
    except (ValueError, RecursionError):
        return []
