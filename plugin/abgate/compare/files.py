"""Comparing results files, and the one sheet that shows them side by side."""

import os
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime, timedelta
from itertools import chain
from operator import itemgetter
from pathlib import Path

from abgate.compare.alignment import Comparison, align
from abgate.compare.marks import change_marks
from abgate.compare.sources import file_source, is_standard
from abgate.compare.summary import summarize
from abgate.datasets.sheets import write_sheet
from abgate.errors import InputError
from abgate.reports.terminal import print_summary

StrPath = str | os.PathLike[str]

_BATCH = 256  # rows


def compare_inputs_to_output(inputs: Sequence[StrPath], output_path: StrPath | None = None) -> str:
    """Line up results files by id, write them side by side, and print how they differ.

    Returns the full path of the file written: by default `experiments/<timestamp>-comparison.csv`.
    Raises ValueError for fewer than two inputs, a missing column, or ids that repeat or do not match.
    """
    comparison = compare_files(inputs)
    path = choose_output(output_path, inputs)
    write_sheet(path, *combined_sheet(comparison))
    print_summary(summarize(comparison))
    return str(path)


def compare_files(inputs: Sequence[StrPath]) -> Comparison:
    if not inputs or isinstance(inputs, str | os.PathLike) or len(inputs) < 2:
        raise InputError(
            "At least two input CSV files are required for comparison: the baseline, then another"
        )
    return align([file_source(Path(path)) for path in inputs])


def choose_output(given: StrPath | None, inputs: Sequence[StrPath]) -> Path:
    if given is not None and str(given).strip():
        refuse_overwriting(Path(given), inputs)
        return Path(os.path.abspath(given))  # noqa: PTH100 (resolve() would follow /dev/stdout)
    moment = datetime.now()
    while (path := Path.cwd() / "experiments" / f"{moment:%Y%m%d-%H%M%S}-comparison.csv").exists():
        moment += timedelta(seconds=1)
    return path


def refuse_overwriting(output: Path, inputs: Sequence[StrPath]) -> None:
    if output.exists() and any(output.samefile(path) for path in inputs):
        raise InputError(f"{output} is one of the inputs; choose another file to write")


def combined_sheet(comparison: Comparison) -> tuple[list[str], Iterator[tuple[str, ...]]]:
    """The columns and rows of the side-by-side sheet, for `write_sheet` or `sheet_text`."""
    first, runs = comparison.runs[0], comparison.runs

    def heading(key: str) -> str:
        name = first.source.columns[first.roles.position[key]]
        return key if is_standard(key) and not name.startswith("expected") else name

    scores = {"score" if key == "score" else f"{name}_score": key for name, key in first.roles.scores.items()}
    columns: list[tuple[str, Sequence[str]]] = [("id", comparison.ids)]
    inputs = [key for key in comparison.shared if key in first.roles.inputs]
    leading = inputs + [key for key in comparison.shared if key.startswith("expected")]
    columns += [(heading(key), first.cells[key]) for key in leading]
    for run in runs:
        columns.append((f"{run.name}_response", run.cells["response"]))
        columns += [(f"{run.name}_{name}", run.cells[key]) for name, key in scores.items()]
    for run in runs[1:]:
        columns += [
            (f"{run.name}_{score}_change", change_marks(comparison, run, score))
            for score in comparison.scores
        ]
    columns += [(heading(key), first.cells[key]) for key in comparison.shared if key not in leading]
    for key in comparison.varying:
        columns += [(f"{run.name}_{key}", run.cells[key]) for run in runs if key in run.cells]
    rows = chain.from_iterable(_in_order([cells for _, cells in columns], comparison.order))
    return [name for name, _ in columns], rows


def _in_order(columns: Sequence[Sequence[str]], order: Sequence[int]) -> Iterator[Iterable[tuple[str, ...]]]:
    # One itemgetter fetches scattered cells far faster than a loop does. Its extra 0 keeps the
    # result a tuple when the batch has only one case.
    for start in range(0, len(order), _BATCH):
        pick = itemgetter(*order[start : start + _BATCH], 0)
        yield zip(*(pick(cells)[:-1] for cells in columns), strict=True)
