"""Finding the table in a sheet: its header under any title, and in a CSV file its separator."""

import csv
import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from itertools import islice

_SEPARATORS = ",;\t|"
SAMPLE_ROWS = 40
_EXCEL_HINT = re.compile(r'"?sep=(.)"?\s*', re.IGNORECASE)


@dataclass(frozen=True, slots=True)
class Layout:
    separator: str
    padded: bool  # typed by hand, with a space after each separator
    header: Sequence[str]
    line: int  # on which the header ends
    sample: Sequence[Sequence[str]]  # the first rows under it


def column_key(name: str) -> str:
    """What the spellings of one column's name have in common: `Experiment Name`, `experiment_name`."""
    return "_".join(name.casefold().replace("-", " ").replace("\ufeff", "").split())


def is_blank(row: Sequence[str]) -> bool:
    return not "".join(row).strip()


def find_layout(lines: Sequence[str], wanted: Collection[str]) -> Layout | None:
    """The likeliest reading of a file's first lines, or None where they hold no cell."""
    keys = {column_key(name) for name in wanted}
    separators = _SEPARATORS
    if lines and (hint := _EXCEL_HINT.fullmatch(lines[0])):
        separators, lines = hint[1], ["\n", *lines[1:]]
    layouts = [layout for separator in separators if (layout := _layout(lines, separator, keys))]

    def likelihood(layout: Layout) -> tuple[int, bool, bool, int]:
        width, even = _filled(layout.header), _is_even([layout.header, *layout.sample])
        return count_wanted(layout.header, keys), width > 1 and even, width > 1 or even, width

    return max(layouts, key=likelihood, default=None)


def _layout(lines: Sequence[str], separator: str, keys: set[str], *, padded: bool = False) -> Layout | None:
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=padded)
    found = list(islice(((reader.line_num, row) for row in reader if not is_blank(row)), SAMPLE_ROWS))
    if not found:
        return None
    rows = [row for _, row in found]
    at = header_position(rows, keys)
    if not padded and _is_padded(rows[at : at + 1]) and _is_padded(rows[at + 1 :]):
        return _layout(lines, separator, keys, padded=True)
    return Layout(separator, padded, rows[at], found[at][0], rows[at + 1 :])


def header_position(rows: Sequence[Sequence[str]], keys: set[str]) -> int:
    hits = [count_wanted(row, keys) for row in rows]
    best = hits.index(max(hits))
    # One name alone may be a value, such as the label `question`, under a header that is as wide.
    is_value = hits[best] == 1 and any(1 < _filled(rows[best]) <= _filled(row) for row in rows[:best])
    if hits[best] and not is_value:
        return best
    # With no name to go by, a title is a lone cell above an even table.
    first_wide = next((at for at, row in enumerate(rows) if _filled(row) > 1), 0)
    table = rows[first_wide:]
    return first_wide if len(table) > 1 and _is_even(table) else 0


def count_wanted(row: Sequence[str], keys: set[str]) -> int:
    """How many of a row's cells are among these `column_key`s."""
    return len(keys.intersection(map(column_key, row)))


def _filled(row: Sequence[str]) -> int:
    return sum(1 for cell in row if cell.strip())


def _is_padded(rows: Sequence[Sequence[str]]) -> bool:
    spaced = [cell.startswith(" ") for row in rows for cell in row[1:] if cell]
    return 2 * sum(spaced) > len(spaced)


def _is_even(rows: Sequence[Sequence[str]]) -> bool:
    """Whether the rows are of one width. The last of many may have been cut short by the sampling."""
    return len({len(row) for row in (rows[:-1] if len(rows) > 3 else rows)}) == 1
