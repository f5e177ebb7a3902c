"""How a score and people judged the same answers."""

from collections.abc import Iterable
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import astuple

_CELLS = {
    (True, True): "true_passes",
    (True, False): "false_passes",
    (False, True): "false_failures",
    (False, False): "true_failures",
}


class RatedScore(NamedTuple):
    """An online score of an answer that has a thumb. Each flag is 1 or 0."""

    id: int
    unit: str
    variant: str
    score: str
    score_revision: str
    passed: int
    thumb: float
    counted_thumb: float | None


class ConfusionMatrix(Struct, array_like=True):
    """A false pass is an answer that the score passed and a person did not. The order is stored."""

    true_passes: int = 0
    false_passes: int = 0
    false_failures: int = 0
    true_failures: int = 0

    def add(self, *, passed: bool, approved: bool, count: int = 1) -> None:
        cell = _CELLS[passed, approved]
        setattr(self, cell, getattr(self, cell) + count)

    @classmethod
    def total(cls, parts: Iterable["ConfusionMatrix"]) -> "ConfusionMatrix":
        return cls(*map(sum, zip(*map(astuple, parts), strict=True)))
