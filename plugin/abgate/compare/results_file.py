"""Results as a CSV file: the one that `abgate run` writes, and any that `abgate compare` reads."""

from collections.abc import Container, Iterator, Sequence
from itertools import islice
from pathlib import Path

from msgspec.structs import replace

from abgate.compare.headings import FIGURES, REQUIRED, SENT, ScoreColumns, find_columns
from abgate.compare.results import Batch, CaseResult, Grade, RecordedResults, Results, ScoreResult
from abgate.compare.scales import grade_text, read_grade
from abgate.datasets.cells import as_cell, read_list, read_number
from abgate.datasets.layout import column_key
from abgate.datasets.sheets import read_sheet, sheet_text
from abgate.errors import InputError
from abgate.files import write_atomically

_BATCH = 128  # rows; so few stay in the processor's cache and never wake the garbage collector


class _GradesByCell(dict[str, Grade]):
    """Each distinct cell is read once, and equal grades are one object."""

    def __missing__(self, cell: str) -> Grade:
        grade = self[cell] = read_grade(cell)
        return grade


class FileResults(Results):
    def __init__(self, path: Path) -> None:
        self.source = str(path)
        self._sheet = read_sheet(path, wanted=REQUIRED)
        self._positions = positions = find_columns(self._sheet.columns, self.source)
        self._read_grade = _GradesByCell().__getitem__
        first = next(iter(self._sheet), None)
        if first is None:
            raise InputError(f"{path} has a header but no rows")
        names = (self._fixed(row, "experiment_name").strip() for row in self._sheet)
        self.name = next(filter(None, names), path.stem)
        self.score_names = list(positions.scores)
        self.columns = list(positions.dataset)
        self.extra_columns = list(positions.extra)
        inputs = {column_key(str(name)) for name in read_list(self._fixed(first, "input_columns")) or ()}
        self.input_columns = [name for name in self.columns if column_key(name) in inputs]

    def batches(self) -> Iterator[Batch]:
        rows, positions = iter(self._sheet), self._positions
        while some := list(islice(rows, _BATCH)):
            columns = list(zip(*some, strict=True))
            fixed = {name: columns[at] for name, at in positions.fixed.items()}
            responses = fixed["response"]
            if any(calls := fixed.get("tool_calls", ())):
                responses = tuple(text or call for text, call in zip(responses, calls, strict=True))
            yield Batch(
                ids=fixed["id"],
                responses=responses,
                cells={
                    name: columns[at] for name, at in (*positions.dataset.items(), *positions.extra.items())
                },
                grades={name: self._grades(columns, score) for name, score in positions.scores.items()},
                expected={
                    name: columns[score.expected]
                    for name, score in positions.scores.items()
                    if score.expected is not None
                },
                costs=[read_number(cell) if cell else None for cell in fixed["cost"]]
                if "cost" in fixed
                else None,
                cut_off=list(map(_is_true, fixed["cut_off"])) if "cut_off" in fixed else None,
            )

    def cases(self, ids: Container[str]) -> Iterator[CaseResult]:
        return (self._case(row) for row in self._sheet if self._fixed(row, "id") in ids)

    def _grades(self, columns: Sequence[Sequence[str]], score: ScoreColumns) -> list[Grade]:
        grades = list(map(self._read_grade, columns[score.grade]))
        if score.value is None or not any(columns[score.value]):
            return grades
        return list(map(_with_value, grades, columns[score.value]))

    def _case(self, row: Sequence[str]) -> CaseResult:
        positions = self._positions
        scores = {
            name: ScoreResult(
                _with_value(self._read_grade(row[score.grade]), _cell(row, score.value)),
                reason=_cell(row, score.reason),
                expected=_cell(row, score.expected),
                predicted=_cell(row, score.predicted),
            )
            for name, score in positions.scores.items()
        }
        return CaseResult(
            id=self._fixed(row, "id"),
            input=self._fixed(row, "sent_input"),
            response=self._fixed(row, "response"),
            scores=scores,
            cells={name: row[at] for name, at in (*positions.dataset.items(), *positions.extra.items())},
            tool_calls=self._fixed(row, "tool_calls"),
            cut_off=_is_true(self._fixed(row, "cut_off")),
            error=self._fixed(row, "error"),
            latency_ms=read_number(self._fixed(row, "latency_ms")),
            cost=read_number(self._fixed(row, "cost")),
        )

    def _fixed(self, row: Sequence[str], name: str) -> str:
        return _cell(row, self._positions.fixed.get(name))


def results_path(root: Path, name: str) -> Path:
    if not name.strip(". ") or not name.isprintable() or any(mark in name for mark in "/\\"):
        raise InputError(f"{name!r} cannot name a file in experiments/; choose another name")
    return root / "experiments" / f"{name}.csv"


def write_results(path: Path, results: RecordedResults) -> None:
    with write_atomically(path) as file:
        file.writelines(results_text(results))


def results_text(results: RecordedResults) -> Iterator[str]:
    """The results file, piece by piece."""
    own = ["response", "experiment_name"]
    for score in results.score_names:
        own += [f"expected_{score}", f"predicted_{score}", f"{score}_score", f"{score}_reason"]
    own += [*FIGURES, *(f"{score}_value" for score in results.score_names), *SENT]
    headings = _dataset_headings(results.columns, own)
    inputs = as_cell([headings[column] for column in results.input_columns] or None)
    return sheet_text(["id", *headings.values(), *own], (_row(results, case, inputs) for case in results))


def _dataset_headings(columns: Sequence[str], own: Sequence[str]) -> dict[str, str]:
    """Where the dataset is an earlier results file, its columns must not pass for this run's."""
    taken = set(map(column_key, own))
    headings = {}
    for column in columns:
        heading = column
        while column_key(heading) in taken or column_key(heading).startswith("predicted_"):
            heading = f"dataset_{heading}"
        taken.add(column_key(heading))
        headings[column] = heading
    return headings


def _row(results: RecordedResults, case: CaseResult, input_columns: str) -> list[str]:
    scores = [case.scores[name] for name in results.score_names]
    row = [case.id, *(case.cells.get(column, "") for column in results.columns), case.response, results.name]
    for score in scores:
        row += [score.expected, score.predicted, grade_text(score.grade), score.reason]
    latency = None if case.latency_ms is None else round(case.latency_ms, 1)
    cost = None if case.cost is None else f"{case.cost:.10f}".rstrip("0").rstrip(".")
    figures = [latency, case.input_tokens, case.output_tokens, cost, *(score.grade.value for score in scores)]
    row += [case.error, *("" if figure is None else str(figure) for figure in figures)]
    return [*row, case.tool_calls, "true" if case.cut_off else "", case.input, input_columns]


def _cell(row: Sequence[str], position: int | None) -> str:
    return "" if position is None else row[position]


def _is_true(cell: str) -> bool:
    return cell.casefold() == "true"


def _with_value(grade: Grade, cell: str) -> Grade:
    return replace(grade, value=read_number(cell)) if cell and grade.passed is not None else grade
