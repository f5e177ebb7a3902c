"""Tables under a header, from CSV files and workbooks, and the one CSV writer. Every cell is text."""

import csv
import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from operator import itemgetter
from pathlib import Path
from typing import Protocol

from abgate.datasets.fences import refuse_fence
from abgate.datasets.layout import (
    SAMPLE_ROWS,
    Layout,
    column_key,
    count_wanted,
    find_layout,
    header_position,
    is_blank,
)
from abgate.errors import InputError
from abgate.files import TextFile, write_atomically
from abgate.numbers import count

WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")

_LONGEST_CELL = 1 << 27  # characters; the csv module stops at 131,072 unless told otherwise
_HEAD = 1 << 18  # characters in which to look for the header
_BATCH = 256  # rows written at once
_EMPTY = "the file is empty; it needs a header and at least one row"

# What a spreadsheet would run (OWASP, "CSV Injection"), unless it is a plain number. Leading
# apostrophes match too, so that a cell which already has one comes back with it.
_FORMULA = re.compile(r"'*+(?![+-](?:\d++\.?\d*+|\.\d++)(?:[eE][+-]?\d++)?\Z)(?:[\t\r]|\s*+[=+\-@＝＋－＠])")
_MAY_HOLD_FORMULA = re.compile(r"\0['\s=+\-@＝＋－＠]")  # in cells that each follow a NUL


class Sheet(Protocol):
    """A table that can be read any number of times. Each row has a cell for each column; none is empty."""

    columns: tuple[str, ...]

    def numbered(self) -> Iterator[tuple[int, list[str]]]:
        """Each row with its number in a workbook, or that of the line on which it starts."""

    def __iter__(self) -> Iterator[list[str]]:
        return map(itemgetter(1), self.numbered())


@dataclass
class _WorkbookSheet(Sheet):
    _rows: Iterable[tuple[int, list[str]]]
    _header_number: int
    _named: Sequence[int]  # the positions that have a heading
    columns: tuple[str, ...]

    def numbered(self) -> Iterator[tuple[int, list[str]]]:
        for number, row in self._rows:
            if number > self._header_number and not is_blank(cells := [row[at] for at in self._named]):
                yield number, list(map(_unescaped, cells))


@dataclass
class _CsvSheet(Sheet):
    """Each pass reads the file again, so memory does not grow with it."""

    _file: TextFile
    columns: tuple[str, ...]
    _layout: Layout
    _newline: str | None

    def numbered(self) -> Iterator[tuple[int, list[str]]]:
        layout, width = self._layout, len(self.columns)
        named = [at for at, name in enumerate(layout.header) if name.strip()]
        plain = width if named[-1] == width - 1 else None  # the width of a row that needs no trimming
        end = layout.line
        with self._file.open(newline=self._newline) as file:
            lines = islice(file, layout.line, None)
            reader = csv.reader(
                lines, delimiter=layout.separator, skipinitialspace=layout.padded, strict=True
            )
            try:
                for row in reader:
                    line, end = end + 1, layout.line + reader.line_num
                    if not (row and row[0].strip()) and is_blank(row):
                        continue
                    if len(row) != plain:
                        row = self._trimmed(row, named, line)
                    text = "\0".join(row)  # one search of the row is far cheaper than one of each cell
                    if "'" in text and (text[0] == "'" or "\0'" in text):
                        row = [_unescaped(cell) for cell in row]
                    yield line, row
            except csv.Error as error:
                raise InputError(f"{self._file.path}, line {end + 1}: {_explain(error)}") from None

    def _trimmed(self, row: list[str], named: Sequence[int], line: int) -> list[str]:
        """A row without the cells that have no heading, such as a spreadsheet's empty margins."""
        header, sample = self._layout.header, self._layout.sample
        width = named[-1] + 1
        # A stray separator also makes a row longer, so a margin must be the header's or every row's.
        usual = len(row) in (width, len(header)) or (
            len(sample) > 1 and all(len(other) == len(row) for other in sample)
        )
        if len(row) < width or not usual or not is_blank(row[width:]):
            advice = (
                f"put quotes around a cell that contains {self._layout.separator!r}"
                if len(row) > width
                else "add the missing cells, or remove the line"
            )
            cells = count(len(row), "cell")
            raise InputError(f"{self._file.path}, line {line}: {cells}, but the header has {width}; {advice}")
        return [row[at] for at in named]


def read_sheet(path: Path, *, wanted: Collection[str] = ()) -> Sheet:
    """Find the table in a CSV file or a workbook, however it was saved.

    `wanted` names the columns that the caller expects. They help to find the header under a title,
    and `Sheet.columns` spells them as the caller does. It is for the caller to refuse a missing one.
    """
    return _read_workbook(path, wanted) if path.suffix.lower() in WORKBOOKS else _read_csv(path, wanted)


def _read_workbook(path: Path, wanted: Collection[str]) -> Sheet:
    """The first of the sheets that have the most of the wanted columns, so that notes may come before it."""
    from abgate.datasets.workbooks import worksheets

    keys, found = set(map(column_key, wanted)), []
    for rows in worksheets(path):
        if sample := list(islice(rows, SAMPLE_ROWS)):
            number, header = sample[header_position([row for _, row in sample], keys)]
            found.append((rows, number, header))
    if not found:
        raise InputError(f"{path}: {_EMPTY}")
    rows, number, header = max(found, key=lambda sheet: count_wanted(sheet[2], keys))
    named = [at for at, name in enumerate(header) if name.strip()]
    return _WorkbookSheet(rows, number, named, _columns(header, wanted, f"{path}, row {number}"))


def _read_csv(path: Path, wanted: Collection[str]) -> Sheet:
    csv.field_size_limit(max(csv.field_size_limit(), _LONGEST_CELL))
    refuse_fence(path)
    text = TextFile(path)
    with text.open(newline="") as file:
        lines = file.readlines(_HEAD)
    try:
        layout = find_layout(lines, wanted)
    except csv.Error as error:
        raise InputError(f"{path}: {_explain(error)}") from None
    if layout is None:
        raise InputError(f"{path}: {_EMPTY}")
    where = f"{path}, line {layout.line}"
    if any("\0" in name for name in layout.header):
        raise InputError(f"{where}: not CSV text; save the file as CSV in UTF-8")
    # Where Windows rewrote the line endings, it rewrote those inside the cells too.
    newline = None if lines[layout.line - 1].endswith(("\r\n", "\r")) else ""
    if layout.line == len(lines) and any(name.endswith("\n") for name in layout.header):
        raise InputError(f"{path}: a quote in the header is never closed")
    return _CsvSheet(text, _columns(layout.header, wanted, where), layout, newline)


def write_sheet(path: Path, columns: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    """Write a CSV file, whole or not at all, in which no cell is a formula."""
    with write_atomically(path) as file:
        file.writelines(sheet_text(columns, rows))


def sheet_text(columns: Sequence[str], rows: Iterable[Sequence[str]]) -> Iterator[str]:
    """What `write_sheet` writes, piece by piece: join it, or stream it as a download."""
    yield ",".join(_escaped(columns)) + "\n"
    remaining = iter(rows)
    while batch := list(islice(remaining, _BATCH)):
        written = map(_escaped, zip(*batch, strict=True))
        yield "\n".join(map(",".join, zip(*written, strict=True))) + "\n"


def _columns(header: Sequence[str], wanted: Collection[str], where: str) -> tuple[str, ...]:
    names = [_unescaped(name).strip() for name in header if name.strip()]
    spellings = {column_key(name): name for name in wanted if name not in names}
    columns = tuple(name if name in wanted else spellings.get(column_key(name), name) for name in names)
    name, times = Counter(columns).most_common(1)[0]
    if times > 1:
        raise InputError(f"{where}: {times} columns are named {name!r}; rename or remove all but one")
    return columns


def _explain(error: csv.Error) -> str:
    if "field limit" in str(error):
        return f"a cell is longer than {_LONGEST_CELL:,} characters; is a quote left open?"
    return 'a quote is not closed where its cell ends; inside a quoted cell, write each " as ""'


def _unescaped(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell) else cell


def _escaped(cells: Sequence[str]) -> Sequence[str]:
    """Cells as they stand in a file. A column at a time is several times faster than `csv.writer`."""
    text = "\0" + "\0".join(cells)
    if _MAY_HOLD_FORMULA.search(text):
        cells = [f"'{cell}" if _FORMULA.match(cell) else cell for cell in cells]
    if not any(mark in text for mark in '",;\n\r\t'):
        return cells
    # Spreadsheets in many locales also split at a semicolon or a tab, and a formula could start there.
    quote, doubled = '"', '""'
    return [
        f'"{cell.replace(quote, doubled)}"'
        if '"' in cell or "," in cell or ";" in cell or "\n" in cell or "\r" in cell or "\t" in cell
        else cell
        for cell in cells
    ]
