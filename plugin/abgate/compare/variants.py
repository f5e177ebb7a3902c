"""The variants of one finished run as a comparison, in a few bytes a case.

`align` must index every id and check every input. These have the same cases, in the dataset's order.
"""

from array import array
from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import Any

from abgate.compare.comparison import ComparedRun, Comparison
from abgate.compare.headings import by_key
from abgate.compare.results import Grade, Results

_VALUES = {True: 1.0, False: 0.0, None: None}


def align_variants(variants: Sequence[Results]) -> Comparison:
    """The control is first."""
    control = variants[0]
    ids, input_hashes = _PackedTexts(), array("q")
    for batch in control.batches():
        ids.extend(batch.ids)
        input_hashes.extend(
            map(hash, zip(*(batch.cells[name] for name in control.input_columns), strict=True))
        )
    has_copies = len(variants) > 1 and len(set(input_hashes)) < len(input_hashes)
    runs = [_run(results) for results in variants]
    return Comparison(
        ids=ids,
        order=range(len(ids)),
        runs=runs,
        scores=dict.fromkeys(control.score_names, "pass_fail"),
        inputs=[key for key, name in by_key(control.columns).items() if name in control.input_columns],
        measured={
            score
            for run in runs
            for score in run.grades
            if any(each.is_measured for each in run.grades[score])
        },
        input_hashes=input_hashes if has_copies else None,
    )


def _run(results: Results) -> ComparedRun:
    grades: dict[str, list[Grade]] = {score: [] for score in results.score_names}
    costs, interned = array("d"), lru_cache(256)(lambda grade: grade)
    cut_off = 0
    for batch in results.batches():
        cut_off += sum(batch.cut_off or ())
        for score, column in grades.items():
            column += map(interned, batch.grades[score])
        costs.extend(cost for cost in batch.costs or () if cost is not None)
    return ComparedRun(
        name=results.name,
        results=results,
        score_names={score: score for score in grades},
        grades=grades,
        values={score: [_VALUES[grade.passed] for grade in column] for score, column in grades.items()},
        costs=costs,
        cut_off=cut_off,
    )


class _PackedTexts(Sequence[str]):
    """Texts end to end, without the sixty bytes that each takes as an object."""

    def __init__(self) -> None:
        self._bytes, self._ends = bytearray(), array("Q", [0])

    def extend(self, texts: Iterable[str]) -> None:
        for text in texts:
            self._bytes += text.encode()
            self._ends.append(len(self._bytes))

    def __len__(self) -> int:
        return len(self._ends) - 1

    def __getitem__(self, place: Any) -> Any:
        return self._bytes[self._ends[place] : self._ends[place + 1]].decode()
