"""What the cells of a score's column mean: a pass or a fail, a number, or only a label."""

import math
import re
import unicodedata
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Literal

from abgate.errors import InputError

Kind = Literal["pass_fail", "number", "label"]

_WORDS = {
    **dict.fromkeys(("correct", "pass", "passed", "true", "yes"), 1.0),
    **dict.fromkeys(("incorrect", "fail", "failed", "false", "no"), 0.0),
}
_UNSCORED = {"", "-", "error", "nan", "none", "null", "na", "n/a", "#n/a"}
_RAGAS_RESULT = re.compile(r"MetricResult\(value=([^,)]*)")  # a result that was saved without `.value`
_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2},\d{3}")


@dataclass(frozen=True, slots=True)
class Scale:
    kind: Kind
    values: Mapping[str, float | None]  # of each cell: 1 passes, 0 fails, None erred. Every label is 0.
    note: str | None = None


def read_scale(column: str, cells: Collection[str]) -> Scale:
    """The scale that fits the distinct cells of a score's column, over all the runs."""
    scored = {cell: text for cell in cells if (text := score_text(cell)) not in _UNSCORED}
    values: dict[str, float | None] = dict.fromkeys(cells)
    words = {cell: _WORDS[text] for cell, text in scored.items() if text in _WORDS}
    numbers = {cell: number for cell, text in scored.items() if (number := read_number(text)) is not None}
    others = sorted(scored.keys() - words.keys() - numbers.keys())
    examples = ", ".join(repr(cell[:40]) for cell in others[:3])
    graded = sorted(cell for cell, number in numbers.items() if number not in (0, 1))
    if words and graded:
        raise InputError(
            f"{column} holds both {min(words)!r} and {graded[0]!r}; use one scale in all the inputs"
        )
    if words:
        note = f"{column}: {examples} is not a pass, and counts as a fail." if others else None
        return Scale("pass_fail", values | dict.fromkeys(others, 0.0) | words | numbers, note)
    if numbers or not others:
        _refuse_ambiguous_commas(column, numbers)
        note = f"{column}: {examples} is not a number, and counts as an error." if others else None
        return Scale("number" if graded else "pass_fail", values | numbers, note)
    note = f"{column}: labels such as {examples} have no order, so only their changes are counted."
    return Scale("label", values | dict.fromkeys(others, 0.0), note)


def score_text(cell: str) -> str:
    """A score's cell, apart from how it was typed."""
    if result := _RAGAS_RESULT.match(cell):
        cell = result[1]
    return unicodedata.normalize("NFKC", cell).strip().casefold().removesuffix(".")


def read_number(cell: str) -> float | None:
    """A finite number, written with a decimal point or comma, or as a percentage."""
    text = cell.strip().replace(",", ".").replace("\u2212", "-")
    try:
        number = float(f"{text[:-1].rstrip()}e-2" if text.endswith("%") else text)
    except ValueError:
        return None
    return number if math.isfinite(number) and abs(number) < 1e150 else None  # sums must stay finite


def _refuse_ambiguous_commas(column: str, numbers: Collection[str]) -> None:
    commas = [cell.strip() for cell in numbers if "," in cell]
    if commas and all(map(_THOUSANDS.fullmatch, commas)):
        raise InputError(
            f"{column}: the comma in {min(commas)!r} could mark decimals or thousands; "
            "write it with a decimal point and no other separator"
        )
