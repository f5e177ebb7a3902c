"""Cells as people type them, and values as cells."""

import json
import re
from typing import Any

PASS_FAIL_WORDS = {
    **dict.fromkeys(("correct", "pass", "passed", "true", "yes"), True),
    **dict.fromkeys(("incorrect", "fail", "failed", "false", "no"), False),
}
AMBIGUOUS_COMMA = re.compile(r"[-+]?[1-9]\d{0,2},\d{3}")  # 1,234 is a thousand or so, or a little over 1


def as_cell(value: object) -> str:
    """Text as it is, nothing for None, and the JSON of any other value."""
    if value is None or isinstance(value, str):
        return value or ""
    return json.dumps(value, ensure_ascii=False, default=str)


def read_number(cell: str) -> float | None:
    """A finite number, written with a decimal point or comma, or as a percentage."""
    try:
        number = float(cell)
    except ValueError:
        text = cell.strip().replace(",", ".").replace("\u2212", "-")
        try:
            number = float(f"{text[:-1].rstrip()}e-2" if text.endswith("%") else text)
        except ValueError:
            return None
    return number if abs(number) < 1e150 else None  # not NaN, and so small that sums stay finite


def read_list(cell: str) -> list[Any] | None:
    """The items of a cell that holds a JSON list. None for any other text."""
    try:
        return list(json.loads(cell)) if cell.startswith("[") else None
    except (ValueError, RecursionError):
        return None
