"""The results files of one run as a comparison, in a few bytes a case.

`align` must index every id, since its files may be in any order. These are in the dataset's.
"""

from array import array
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from abgate.compare.alignment import Comparison, Run
from abgate.compare.sources import file_source, find_roles
from abgate.evals.result_sheet import WORDS

_VALUES = {WORDS[True]: 1.0, WORDS[False]: 0.0}


def read_back(files: dict[str, Path]) -> Comparison:
    """`files` are by their `experiment_name`, the control's first."""
    ids = _Packed()
    runs = [_run(name, path, None if place else ids) for place, (name, path) in enumerate(files.items())]
    return Comparison(ids, range(len(ids)), runs, dict.fromkeys(runs[0].values, "pass_fail"), (), [])


def _run(name: str, path: Path, ids: "_Packed | None") -> Run:
    source = file_source(path)
    roles = find_roles(source)
    at = roles.position
    values: dict[str, list[float | None]] = {score: [] for score in roles.scores}
    cost, priced = 0.0, 0
    for row in source.rows:
        if ids is not None:
            ids.append(row[at["id"]])
        for score, column in roles.scores.items():
            values[score].append(_VALUES.get(row[at[column]]))
        if cell := row[at["cost"]]:
            cost, priced = cost + float(cell), priced + 1
    return Run(name, source, roles, {}, values, cost if priced else None, priced)


class _Packed(Sequence[str]):
    """Texts end to end, without the sixty bytes that each takes as an object."""

    def __init__(self) -> None:
        self._bytes, self._ends = bytearray(), array("Q", [0])

    def append(self, text: str) -> None:
        self._bytes += text.encode()
        self._ends.append(len(self._bytes))

    def __len__(self) -> int:
        return len(self._ends) - 1

    def __getitem__(self, place: Any) -> Any:
        return self._bytes[self._ends[place] : self._ends[place + 1]].decode()
