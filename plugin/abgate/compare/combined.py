"""The one sheet that shows the runs of a comparison side by side."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from operator import attrgetter, itemgetter

from abgate.compare.columns import RESPONSE, Column
from abgate.compare.comparison import ComparedRun, Comparison
from abgate.compare.headings import by_key, is_standard, score_heading
from abgate.compare.marks import change_marks
from abgate.datasets.cells import as_cell

_BATCH = 256  # rows

_Columns = list[tuple[str, Sequence[str]]]  # each with its heading


def combined_sheet(comparison: Comparison) -> tuple[list[str], Iterator[tuple[str, ...]]]:
    """The headings and rows, for `write_sheet`."""
    baseline, runs = comparison.runs[0], comparison.runs
    headings = _headings(baseline)
    inputs = [Column("cell", key) for key in comparison.inputs]
    leading = [column for column in inputs if column not in comparison.varying]
    leading += [column for column, name in headings.items() if name.startswith("expected")]
    leading = list(dict.fromkeys(leading))

    columns: _Columns = [("id", comparison.ids)]
    columns += [(headings[column], baseline.texts[column]) for column in leading]
    for run in runs:
        columns += _answers(comparison, run)
    for run in runs[1:]:
        for score in comparison.scores:
            columns.append((f"{run.name}_{score}_change", change_marks(comparison, run, score)))
    for column, heading in headings.items():
        if column not in leading and column not in comparison.varying:
            columns.append((heading, baseline.texts[column]))
    for column in comparison.varying:
        columns += [
            (f"{run.name}_{headings[column]}", run.texts[column]) for run in runs if column in run.texts
        ]
    rows = chain.from_iterable(_in_order([cells for _, cells in columns], comparison.order))
    return [heading for heading, _ in columns], rows


def _headings(run: ComparedRun) -> dict[Column, str]:
    """The headings of the dataset's columns. Standard names get their usual spelling."""
    headings = {
        Column("cell", key): key if is_standard(key) and not name.startswith("expected") else name
        for key, name in by_key([*run.results.columns, *run.results.extra_columns]).items()
    }
    return headings | {column: f"expected_{column.name}" for column in run.texts if column.role == "expected"}


def _answers(comparison: Comparison, run: ComparedRun) -> _Columns:
    columns: _Columns = [(f"{run.name}_response", run.texts[RESPONSE])]
    for score, grades in run.grades.items():
        columns.append((f"{run.name}_{score_heading(score)}", list(map(attrgetter("cell"), grades))))
        if score in comparison.measured:
            columns.append((f"{run.name}_{score}_value", [as_cell(grade.value) for grade in grades]))
    return columns


def _in_order(columns: Sequence[Sequence[str]], order: Sequence[int]) -> Iterator[Iterable[tuple[str, ...]]]:
    # One itemgetter fetches scattered cells far faster than a loop does. Its extra 0 keeps the
    # result a tuple when the batch has only one case.
    for start in range(0, len(order), _BATCH):
        pick = itemgetter(*order[start : start + _BATCH], 0)
        yield zip(*(pick(cells)[:-1] for cells in columns), strict=True)
