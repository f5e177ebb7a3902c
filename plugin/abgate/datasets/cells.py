"""Cells as people type them, and values as cells."""

import json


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
