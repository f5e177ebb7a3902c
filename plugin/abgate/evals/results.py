"""What came of one case for one target."""

from collections.abc import Sequence

from msgspec import Struct


class Attempt(Struct, frozen=True, array_like=True):
    """One answer of the model under test. Waiting for a retry is no part of its latency."""

    text: str
    latency_ms: float
    input_tokens: int | None
    output_tokens: int | None
    cost: float | None


class Mark(Struct, frozen=True):
    """One score of an answer. `passed` is None where the model, the judge or the scorer erred."""

    scorer: str
    expected: str | None
    passed: bool | None
    value: float | None = None
    predicted: str | None = None
    reason: str = ""


class Result(Struct, frozen=True):
    """With repeats, `actual` and `scores` are those of an answer that came out as the case did."""

    case_index: int
    case_id: str
    variant: str | None
    model: str
    prompt_version: str | None
    input: str
    expected: str | None
    actual: str | None
    passed: bool | None
    unsteady: bool  # some of its repeats passed and some failed
    scorer: str
    error: str | None
    latency_ms: float | None
    input_tokens: int | None
    output_tokens: int | None
    cost: float | None
    scores: dict[str, Mark]
    cells: dict[str, str]
    attempts: list[Attempt | None]


def majority(outcomes: Sequence[bool | None]) -> bool | None:
    """A case passes when most of its repeats do. It errs where its errors could have tipped it."""
    if 2 * outcomes.count(True) > len(outcomes):
        return True
    return False if 2 * outcomes.count(False) >= len(outcomes) else None
