"""A dataset's rows, from CSV, JSON Lines or YAML. Every cell is text; a list or a mapping is its JSON."""

import json
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from abgate.config.document import read_texts
from abgate.datasets.sheets import read_sheet, write_sheet
from abgate.errors import InputError
from abgate.files import open_text, write_atomically
from abgate.pacing import paced
from abgate_hooks import rawjson

Row = dict[str, str]
Placed = tuple[str, Row]  # with its place in the file, for messages

_JSON_LINES, _YAML = (".jsonl", ".ndjson"), (".yaml", ".yml", ".json")


@dataclass(frozen=True)
class Table:
    """Each call of `rows` reads the file again, so that memory does not grow with it. YAML is read once."""

    columns: Sequence[str]
    rows: Callable[[], Iterator[Placed]]


def read_table(path: Path, wanted: Collection[str] = ()) -> Table:
    """A column with the same `variable_name` as one of `wanted` is spelled as it is there."""
    suffix = path.suffix.lower()
    if suffix in _JSON_LINES:
        return _of_records(path, lambda: _json_lines(path), wanted)
    if suffix in _YAML:
        records = _yaml_records(path)
        return _of_records(path, lambda: records, wanted)
    sheet = read_sheet(path, wanted=wanted)
    columns = _spelled(sheet.columns, wanted)

    def rows() -> Iterator[Placed]:
        return ((f"line {line}", dict(zip(columns, cells, strict=True))) for line, cells in sheet.numbered())

    if len(set(columns)) < len(columns):
        twice = max(columns, key=columns.count)
        raise InputError(f"{path}: several columns could be {twice!r}; rename all but one")
    return Table(columns, rows)


def variable_name(column: str) -> str:
    """How a template can name a column: `Ticket (text)` is `ticket_text`, and `1st try` is `_1st_try`."""
    name = "_".join(re.findall(r"\w+", column.casefold()))
    return name if name[:1].isidentifier() else f"_{name}"


def write_table(path: Path, records: Sequence[Mapping[str, object]]) -> None:
    """Write what `read_table` reads, in the format that the file's name asks for."""
    suffix = path.suffix.lower()
    if suffix not in (*_JSON_LINES, *_YAML):
        columns = list({name: None for record in records for name in record})
        write_sheet(path, columns, ([as_cell(record.get(name)) for name in columns] for record in records))
        return
    with write_atomically(path) as file:
        if suffix in _JSON_LINES:
            file.writelines(f"{rawjson.encode(record).decode()}\n" for record in records)
        elif suffix == ".json":
            json.dump(records, file, ensure_ascii=False, indent=2)
        else:
            import yaml

            yaml.safe_dump(records, file, allow_unicode=True, sort_keys=False)


def as_cell(value: object) -> str:
    if value is None or isinstance(value, str):
        return value or ""
    return json.dumps(value, ensure_ascii=False, default=str)


def _spelled(columns: Sequence[str], wanted: Collection[str]) -> list[str]:
    spellings = {variable_name(name): name for name in wanted}
    return [name if name in wanted else spellings.get(variable_name(name), name.strip()) for name in columns]


def _of_records(path: Path, records: Callable[[], Iterable[Placed]], wanted: Collection[str]) -> Table:
    keys = list({key: None for _, record in paced(records()) for key in record})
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


def _json_lines(path: Path) -> Iterator[Placed]:
    with open_text(path) as file:
        for number, line in enumerate(file, 1):
            if not line.strip():
                continue
            try:
                fields = rawjson.fields(line.encode())
            except ValueError as error:
                cause = error.msg if isinstance(error, json.JSONDecodeError) else error
                advice = "each line must be one JSON object"
                if re.search(
                    r"[:,\[]\s*-?(NaN|Infinity)\s*[,}\]]", line
                ):  # as Python writes a missing number
                    advice = "JSON has no NaN or Infinity, so write null"
                raise InputError(f"{path}, line {number}: {cause}; {advice}") from None
            # A number keeps its spelling, as in a CSV file: 1.10 is not 1.1.
            yield (
                f"line {number}",
                {
                    key: as_cell(rawjson.value(raw))
                    if rawjson.opens_with(raw, b'"n[{')
                    else bytes(raw).decode()
                    for key, raw in fields.items()
                },
            )


def _yaml_records(path: Path) -> list[Placed]:
    items = read_texts(path) or []
    if isinstance(items, dict) and len(items) == 1:  # under a heading, such as `cases:`
        (items,) = items.values()
    if not isinstance(items, list) or not all(isinstance(item, dict) for item in items if item):
        raise InputError(f"{path}: must be a list of cases, each a mapping such as `- input: Hello`")
    return [
        (f"case {number}", {key: as_cell(value) for key, value in item.items()})
        for number, item in enumerate(paced(items), 1)
        if item
    ]
