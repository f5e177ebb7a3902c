"""The rows of any file that a user brings or gets, in the format that its name asks for.

Every cell that is read is text; a list or a mapping is its JSON.
"""

import json
import re
from collections.abc import (
    AsyncIterable,
    AsyncIterator,
    Callable,
    Collection,
    Iterable,
    Iterator,
    Mapping,
    Sequence,
)
from dataclasses import dataclass
from functools import partial
from itertools import islice
from pathlib import Path

from abgate.datasets.cells import as_cell
from abgate.datasets.fences import refuse_fence
from abgate.datasets.records import Placed, json_lines, json_list, yaml_list
from abgate.datasets.sheets import WORKBOOKS, read_sheet, sheet_text
from abgate.datasets.spool import Spool
from abgate.errors import InputError
from abgate.files import TextFile, write_atomically
from abgate.pacing import off_loop
from abgate_hooks import rawjson

Record = Mapping[str, object]

_JSON_LINES, _YAML = (".jsonl", ".ndjson"), (".yaml", ".yml")


@dataclass(frozen=True)
class Table:
    """Each call of `rows` reads the file again, so that memory does not grow with it.

    Only YAML and workbooks are held in memory.
    """

    columns: Sequence[str]
    rows: Callable[[], Iterator[Placed]]


def read_table(path: Path, wanted: Collection[str] = ()) -> Table:
    """A column with the same `variable_name` as one of `wanted` is spelled as it is there."""
    suffix = path.suffix.lower()
    if suffix in (*_JSON_LINES, ".json"):
        refuse_fence(path)
        return _of_records(
            path, partial(json_list if suffix == ".json" else json_lines, TextFile(path)), wanted
        )
    if suffix in _YAML:
        refuse_fence(path)
        records = yaml_list(path)
        return _of_records(path, lambda: records, wanted)
    sheet = read_sheet(path, wanted=wanted)
    columns, unit = _spelled(sheet.columns, wanted), "row" if suffix in WORKBOOKS else "line"

    def rows() -> Iterator[Placed]:
        for number, cells in sheet.numbered():
            yield f"{unit} {number}", dict(zip(columns, cells, strict=True))

    if len(set(columns)) < len(columns):
        twice = max(columns, key=columns.count)
        raise InputError(f"{path}: several columns could be {twice!r}; rename all but one")
    return Table(columns, rows)


def variable_name(column: str) -> str:
    """How a template can name a column: `Ticket (text)` is `ticket_text`, and `1st try` is `_1st_try`."""
    name = "_".join(re.findall(r"\w+", column.casefold()))
    return name if name[:1].isidentifier() else f"_{name}"


def write_table(path: Path, records: Iterable[Record], columns: Sequence[str] | None = None) -> None:
    """Write what `read_table` reads, whole or not at all. A CSV file has `columns`, or else every key."""
    pieces = table_text(path.name, records, columns)
    with write_atomically(path) as file:
        file.writelines(pieces)


def table_text(
    file_name: str, records: Iterable[Record], columns: Sequence[str] | None = None
) -> Iterator[str]:
    """What `write_table` writes, piece by piece."""
    suffix = Path(file_name).suffix.lower()
    if suffix in WORKBOOKS:
        raise InputError(
            f"{file_name}: abgate writes no workbooks; name a .csv file, which spreadsheets open"
        )
    if suffix in _JSON_LINES:
        return (f"{rawjson.encode(record).decode()}\n" for record in records)
    if suffix == ".json":
        return _json_text(records)
    if suffix in _YAML:
        import yaml

        return (yaml.safe_dump([record], allow_unicode=True, sort_keys=False) for record in records)
    if columns is None:
        records = records if isinstance(records, Collection | Spool) else Spool(records)
        columns = list({name: None for record in records for name in record})
    return sheet_text(columns, ([as_cell(record.get(name)) for name in columns] for record in records))


async def table_chunks(
    file_name: str, batches: AsyncIterable[Sequence[Record]], columns: Sequence[str] = ()
) -> AsyncIterator[str]:
    """Like `table_text`, for batches from the store, in a format that can be streamed."""
    if Path(file_name).suffix.lower() not in (".csv", *_JSON_LINES):
        raise InputError(f"{file_name}: name a .csv file, or a .jsonl file for one JSON object on each line")
    header = list(table_text(file_name, [], columns))
    yield "".join(header)
    async for batch in batches:
        yield await off_loop("".join, islice(table_text(file_name, batch, columns), len(header), None))


def _json_text(records: Iterable[Record]) -> Iterator[str]:
    yield "["
    for position, record in enumerate(records):
        yield ("," if position else "") + json.dumps([record], ensure_ascii=False, indent=2)[1:-2]
    yield "\n]\n"


def _spelled(columns: Sequence[str], wanted: Collection[str]) -> list[str]:
    spellings = {variable_name(name): name for name in wanted}
    return [name if name in wanted else spellings.get(variable_name(name), name.strip()) for name in columns]


def _of_records(path: Path, records: Callable[[], Iterable[Placed]], wanted: Collection[str]) -> Table:
    keys = list({key: None for _, record in records() for key in record})
    names = dict(zip(keys, _spelled(keys, wanted), strict=True))
    blank = dict.fromkeys(names.values(), "")

    def rows() -> Iterator[Placed]:
        for place, record in records():
            if not record:
                continue
            row = {names.get(key, key): cell for key, cell in record.items()}
            if len(row) < len(record):
                raise InputError(f"{path}, {place}: two keys differ only in case or spaces; remove one")
            yield place, blank | row

    return Table(list(blank), rows)
