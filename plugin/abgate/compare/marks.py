"""One word for each case: how it came out in a run, and how a score of it changed from the baseline."""

from collections.abc import Sequence
from functools import lru_cache, partial

from abgate.compare.comparison import ComparedRun, Comparison
from abgate.compare.scales import Kind


def outcomes(comparison: Comparison, run: ComparedRun) -> list[str]:
    """`passed`, `failed` or `erred`; `scored` where no score passes or fails."""
    cached = lru_cache(256)(partial(outcome, list(comparison.scores.values())))
    columns = [  # of a number, it only matters whether there is one
        [value and 1.0 for value in run.values[score]] if kind == "number" else run.values[score]
        for score, kind in comparison.scores.items()
    ]
    return list(map(cached, *columns))


def outcome(kinds: Sequence[Kind], *values: float | None) -> str:
    if None in values:
        return "erred"
    passes = [value for kind, value in zip(kinds, values, strict=True) if kind == "pass_fail"]
    return "scored" if not passes else "passed" if all(passes) else "failed"


def change_marks(comparison: Comparison, run: ComparedRun, score: str) -> list[str]:
    """`fixed` or `broken`; for a number `higher` or `lower`; for a label `changed`; `erred`; else empty."""
    baseline, kind = comparison.runs[0], comparison.scores[score]
    up, down = ("fixed", "broken") if kind == "pass_fail" else ("higher", "lower")
    marks = [
        "erred" if old is None or new is None else "" if old == new else up if new > old else down
        for old, new in zip(baseline.values[score], run.values[score], strict=True)
    ]
    if kind != "label":
        return marks
    return [
        mark or ("" if old.label == new.label else "changed")
        for mark, old, new in zip(marks, baseline.grades[score], run.grades[score], strict=True)
    ]
