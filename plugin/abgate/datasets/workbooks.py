"""The cells of a spreadsheet's own files, as the text that saving them as CSV would give."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import date, time
from pathlib import Path

from python_calamine import (
    CalamineError,
    CalamineSheet,
    CalamineWorkbook,
    CellError,
    SheetTypeEnum,
    SheetVisibleEnum,
)

from abgate.errors import InputError
from abgate.files import open_bytes


@dataclass(frozen=True)
class Worksheet:
    _sheet: CalamineSheet

    def __iter__(self) -> Iterator[tuple[int, list[str]]]:
        """Each row that is not empty, with its number."""
        rows: Iterator[Sequence[object]] = self._sheet.iter_rows(preserve_errors=True)
        for number, values in enumerate(rows, 1):
            if "".join(cells := list(map(_text, values))).strip():
                yield number, cells


def worksheets(path: Path) -> Iterator[Worksheet]:
    """The visible sheets that hold anything. Each is read into memory when its turn comes."""
    try:
        with open_bytes(path) as file, CalamineWorkbook.from_filelike(file) as workbook:
            for about in workbook.sheets_metadata:
                if about.typ == SheetTypeEnum.WorkSheet and about.visible == SheetVisibleEnum.Visible:
                    sheet = workbook.get_sheet_by_name(about.name, load_merged_cells=False)
                    if sheet.start is not None:
                        yield Worksheet(sheet)
    except CalamineError as error:
        raise InputError(f"{path}: not a workbook that can be read ({error}); save it as CSV") from None


def _text(value: object) -> str:
    match value:
        case bool():
            return "true" if value else "false"
        case float():  # every number is one, 17 too, and a spreadsheet shows 15 digits
            return str(int(value)) if value.is_integer() and abs(value) < 1e16 else f"{value:.15g}"
        case date() | time():
            return value.isoformat()
        case CellError():
            return value.value
    return str(value)
