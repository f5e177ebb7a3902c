"""Finding the JSON in an answer that also holds reasoning, code fences or prose."""

import json
import re
from typing import Any

_TAG = "(?:think|thinking|thought|reasoning|reflection|scratchpad)"
_REASONING_END = re.compile(rf"</{_TAG}>", re.IGNORECASE)
_REASONING_START = re.compile(rf"\s*<{_TAG}>", re.IGNORECASE)
_START = re.compile(r'\{\s*["}]|\[')
_MOST_FALSE_STARTS = 100  # each costs a pass over the text


def json_values(output: str) -> list[Any]:
    """The answer's outermost JSON values, in order. Those in its reasoning are drafts, and left out."""
    if whole := _whole(output):
        return whole
    answer = _REASONING_END.split(output)[-1]
    if _REASONING_START.match(answer):  # cut off while it reasoned
        return []
    fenced = [value for block in answer.split("```")[1::2] for value in _whole(block.removeprefix("json"))]
    return _whole(answer) or fenced or embedded_values(answer)


def embedded_values(text: str) -> list[Any]:
    """Every outermost object and array, wherever it stands."""
    decode = json.JSONDecoder(strict=False).raw_decode
    values, position, false_starts = [], 0, 0
    while false_starts < _MOST_FALSE_STARTS and (start := _START.search(text, position)):
        try:
            value, position = decode(text, start.start())
            values.append(value)
        except json.JSONDecodeError as error:  # what lies inside a broken value is no answer either
            position = max(error.pos, start.start() + 1)
            false_starts += 1
        except (ValueError, RecursionError):
            break
    return values


def _whole(text: str) -> list[Any]:
    try:
        return [json.loads(text)]
    except (ValueError, RecursionError):
        return []
