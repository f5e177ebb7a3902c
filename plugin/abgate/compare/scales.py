"""How a score's grades compare: as passes and fails, as numbers, or only as labels."""

import re
import unicodedata
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from typing import Literal

from abgate.compare.results import Grade
from abgate.datasets.cells import AMBIGUOUS_COMMA, PASS_FAIL_WORDS, read_number
from abgate.errors import InputError

Kind = Literal["pass_fail", "number", "label"]

_UNSCORED = {"", "-", "error", "nan", "none", "null", "na", "n/a", "#n/a"}
_RAGAS_RESULT = re.compile(r"MetricResult\(value=([^,)]*)")  # a result that was saved without `.value`


@dataclass(frozen=True, slots=True)
class Scale:
    kind: Kind
    values: Mapping[Grade, float | None]  # 1 passes, 0 fails, None erred. Every label is 0.
    note: str | None = None


def read_grade(cell: str) -> Grade:
    """A score's cell, however it was typed."""
    if (number := read_number(cell)) is not None:  # the usual number needs no tidying
        return Grade(value=number, cell=cell)
    result = _RAGAS_RESULT.match(cell)
    text = unicodedata.normalize("NFKC", result[1] if result else cell).strip().casefold().removesuffix(".")
    if text in _UNSCORED:
        return Grade(cell=cell)
    if text in PASS_FAIL_WORDS:
        return Grade(passed=PASS_FAIL_WORDS[text], cell=cell)
    if (number := read_number(text)) is not None:
        return Grade(value=number, cell=cell)
    return Grade(label=text, cell=cell)


def grade_text(grade: Grade) -> str:
    """The cell that `read_grade` reads."""
    return grade.cell or {True: "correct", False: "incorrect", None: ""}[grade.passed]


def find_scale(score: str, grades: Collection[Grade]) -> Scale:
    """The scale that fits the distinct grades of a score, over all the runs."""
    values: dict[Grade, float | None] = {grade: grade.value for grade in grades}
    passes = {grade: 1.0 if grade.passed else 0.0 for grade in grades if grade.passed is not None}
    numbers = [grade for grade in grades if grade.passed is None and grade.value is not None]
    labels = dict.fromkeys((grade for grade in grades if grade.label), 0.0)
    examples = ", ".join(repr(cell[:40]) for cell in sorted(grade.cell for grade in labels)[:3])
    fractions = [grade for grade in numbers if grade.value not in (0, 1)]
    if passes and fractions:
        word, number = (min(map(grade_text, some)) for some in (passes, fractions))
        raise InputError(
            f"the score {score} holds both {word!r} and {number!r}; use one scale in all the inputs"
        )
    if passes:
        note = f"{score}: {examples} is not a pass, and counts as a fail." if labels else None
        return Scale("pass_fail", values | labels | passes, note)
    if numbers or not labels:
        _refuse_ambiguous_commas(score, numbers)
        note = f"{score}: {examples} is not a number, and counts as an error." if labels else None
        return Scale("number" if fractions else "pass_fail", values, note)
    note = f"{score}: labels such as {examples} have no order, so only their changes are counted."
    return Scale("label", values | labels, note)


def _refuse_ambiguous_commas(score: str, numbers: Iterable[Grade]) -> None:
    commas = [grade.cell.strip() for grade in numbers if "," in grade.cell]
    if commas and all(map(AMBIGUOUS_COMMA.fullmatch, commas)):
        raise InputError(
            f"the score {score}: the comma in {min(commas)!r} could mark decimals or thousands; "
            "write it with a decimal point and no other separator"
        )
