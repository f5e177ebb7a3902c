"""A run's results as the table that `abgate run` writes and `abgate compare` reads."""

import shutil
from collections.abc import Sequence
from datetime import datetime
from itertools import count
from pathlib import Path

from abgate.datasets.layout import column_key
from abgate.errors import InputError
from abgate.evals.cases import DEFAULT_SCORE
from abgate.evals.results import Mark, Result

WORDS = {True: "correct", False: "incorrect", None: ""}
_LAST = ("error", "latency_ms", "input_tokens", "output_tokens", "cost")


class ResultSheet:
    """Where the cases do not all have the same scores, one score stands for all of a case's."""

    def __init__(self, name: str, cells: Sequence[str], score_names: Sequence[str] | None) -> None:
        self._name = name
        self._cells = [cell for cell in cells if cell != "id"]
        self._score_names = score_names
        ours = ["response", "experiment_name"]
        for score in score_names or [DEFAULT_SCORE]:
            ours += [f"expected_{score}", f"predicted_{score}", f"{score}_score", f"{score}_reason"]
        taken = {column_key(column) for column in (*ours, *_LAST)}
        theirs = []
        for cell in self._cells:
            # Where the dataset is an earlier results file, its scores must not pass for this run's.
            while column_key(cell) in taken or column_key(cell).startswith("predicted_"):
                cell = f"dataset_{cell}"
            taken.add(column_key(cell))
            theirs.append(cell)
        self.columns = ["id", *theirs, *ours, *_LAST]

    def row(self, result: Result) -> list[str]:
        row = [
            result.case_id,
            *(result.cells.get(cell, "") for cell in self._cells),
            result.actual or "",
            self._name,
        ]
        marks = (
            [result.scores[name] for name in self._score_names] if self._score_names else [_overall(result)]
        )
        for mark in marks:
            reason = f"Unsteady across repeats. {mark.reason}".strip() if result.unsteady else mark.reason
            row += [mark.expected or "", mark.predicted or "", WORDS[mark.passed], reason]
        latency = None if result.latency_ms is None else round(result.latency_ms, 1)
        cost = None if result.cost is None else f"{result.cost:.10f}".rstrip("0").rstrip(".")
        figures = result.error, latency, result.input_tokens, result.output_tokens, cost
        return row + ["" if figure is None else str(figure) for figure in figures]


def results_path(root: Path, name: str) -> Path:
    if not name.strip(". ") or not name.isprintable() or any(mark in name for mark in "/\\"):
        raise InputError(f"{name!r} cannot name a file in experiments/; choose another name")
    return root / "experiments" / f"{name}.csv"


def keep_earlier(path: Path) -> None:
    """The newest run takes the name, so the file that has it is first copied to a dated one."""
    if path.is_file():
        stem = f"{path.stem}-{datetime.fromtimestamp(path.stat().st_mtime):%Y%m%d-%H%M%S}"
        names = (path.with_stem(f"{stem}-{number}" if number > 1 else stem) for number in count(1))
        shutil.copy2(path, next(name for name in names if not name.exists()))


def _overall(result: Result) -> Mark:
    reasons = (
        f"{name}: {mark.reason or 'failed'}" for name, mark in result.scores.items() if not mark.passed
    )
    return Mark(result.scorer, result.expected, result.passed, reason="; ".join(reasons))
