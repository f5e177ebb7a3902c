"""A run's results as a table, from a file or from memory, and what each of its columns is for."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from abgate.datasets.layout import column_key
from abgate.datasets.sheets import read_sheet
from abgate.errors import InputError

_REQUIRED = ("id", "experiment_name", "response")
_OF_THE_RUN = {*_REQUIRED, "error", "reason", "latency_ms", "input_tokens", "output_tokens", "cost"}
_INPUT_NAMES = {"text", "input", "user_input", "question", "query"}


@dataclass(frozen=True, slots=True)
class Source:
    """One run's results. `rows` is read more than once: give a list or a `Sheet`, not a generator."""

    label: str  # names the run in messages: the file's path, or the like
    columns: Sequence[str]
    rows: Iterable[Sequence[str]]


@dataclass(frozen=True, slots=True)
class Roles:
    """A source's columns, each under its `column_key`."""

    position: Mapping[str, int]
    scores: Mapping[str, str]  # the column of each score, by the score's name
    case: Sequence[str]  # what describes the case, and so should be the same in every run
    inputs: Sequence[str]  # those of `case` that went to the model, as far as their names and places tell


def file_source(path: Path) -> Source:
    sheet = read_sheet(path, wanted=_REQUIRED)
    return Source(str(path), sheet.columns, sheet)


def find_roles(source: Source) -> Roles:
    position: dict[str, int] = {}
    for at, name in enumerate(source.columns):
        key = column_key(name)
        # `Response` in a dataset beside the run's own `response`: both stay, and the exact one wins.
        position[name if key in position or key in source.columns else key] = at
    for name in _REQUIRED:
        if name not in position:
            found = ", ".join(map(repr, source.columns[:12]))
            raise InputError(f"Missing {name!r} column in {source.label}, whose columns are {found}")
    scores = _scores(position)
    of_the_run = _OF_THE_RUN | {*scores.values()}
    for score, column in scores.items():
        of_the_run |= {f"{score}_reason", f"{column}_reason"}
    case = [
        key
        for key in position
        if key in _INPUT_NAMES
        or not (key in of_the_run or key.startswith("predicted_") or f"expected_{key}" in position)
    ]
    inputs = [key for key in case if key in _INPUT_NAMES] or [
        key for key in case if position[key] < position["response"] and not key.startswith("expected")
    ]
    # A score keeps its author's spelling, as `BLEU_score`, unless a spreadsheet restyled the heading.
    spelled = {
        heading.removesuffix("_score")
        if (heading := source.columns[position[key]]).endswith("_score")
        else name: key
        for name, key in scores.items()
    }
    return Roles(position, spelled, case, inputs)


def is_standard(key: str) -> bool:
    """Whether a column's name alone says that it describes the case."""
    return key in _INPUT_NAMES or key.startswith("expected")


def _scores(position: Mapping[str, int]) -> dict[str, str]:
    scores = {
        key.removesuffix("_score"): key
        for key in position
        if (key == "score" or key.endswith("_score")) and not key.startswith(("expected_", "predicted_"))
    }
    # `abgate run` copies the dataset's columns, and one of them may be a `credit_score`.
    own = {
        name: key
        for name, key in scores.items()
        if {f"{name}_reason", f"predicted_{name}", "latency_ms"} <= position.keys()
    }
    return own or scores
