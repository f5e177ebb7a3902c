"""Comparing results files, for the command line and the Python API."""

import os
from collections.abc import Sequence
from datetime import datetime, timedelta
from pathlib import Path

from abgate.compare.alignment import align
from abgate.compare.combined import combined_sheet
from abgate.compare.comparison import Comparison
from abgate.compare.results_file import FileResults
from abgate.compare.summary import summarize
from abgate.datasets.sheets import write_sheet
from abgate.errors import InputError
from abgate.files import StrPath, refuse_overwriting
from abgate.reports.terminal import print_summary


def compare_inputs_to_output(inputs: Sequence[StrPath], output_path: StrPath | None = None) -> str:
    """Line up results files by id, write them side by side, and print how they differ.

    Returns the full path of the file written: by default `experiments/<timestamp>-comparison.csv`.
    Raises ValueError for fewer than two inputs, a missing column, or ids that repeat or do not match.
    """
    comparison = compare_files(inputs)
    path = choose_output(output_path)
    refuse_overwriting([path], inputs)
    write_sheet(path, *combined_sheet(comparison))
    print_summary(summarize(comparison))
    return str(path)


def compare_files(inputs: Sequence[StrPath], *, common_only: bool = False) -> Comparison:
    if not inputs or isinstance(inputs, str | os.PathLike) or len(inputs) < 2:
        raise InputError(
            "At least two input CSV files are required for comparison: the baseline, then another"
        )
    return align([FileResults(Path(path)) for path in inputs], common_only=common_only)


def choose_output(given: StrPath | None) -> Path:
    if given is not None and str(given).strip():
        return Path(os.path.abspath(given))  # noqa: PTH100 (resolve() would follow /dev/stdout)
    moment = datetime.now()
    while (path := Path.cwd() / "experiments" / f"{moment:%Y%m%d-%H%M%S}-comparison.csv").exists():
        moment += timedelta(seconds=1)
    return path
