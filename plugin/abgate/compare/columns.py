"""Reading a run's results into columns, each in the baseline's order of cases.

The work is done a batch of rows and a column at a time, so that the loops run inside the interpreter.
"""

import math
import re
from collections import Counter, deque
from collections.abc import Iterator, Mapping, Sequence
from itertools import islice

from abgate.compare.scales import read_number
from abgate.compare.sources import Roles, Source
from abgate.errors import InputError

_BATCH = 128  # rows; so few stay in the processor's cache and never wake the garbage collector
_DIGITS = re.compile(r"0*([0-9]+)")


class Columns:
    """What a comparison keeps of one source: its ids and scores, and with `texts` its cases and answers."""

    def __init__(self, source: Source, roles: Roles, *, texts: bool) -> None:
        self.source, self.roles = source, roles
        self.name = ""
        self.cost, self.priced = 0.0, 0
        kept = ("id", *([*roles.case, "response"] if texts else []), *roles.scores.values())
        self.cells: dict[str, list[str]] = {key: [] for key in kept}

    def read_first(self) -> dict[str, int]:
        """Read the baseline, and give the place of each id."""
        for batch in self._batches():
            for key, column in self.cells.items():
                column += _shared(batch[key])
        ids = self.cells["id"]
        place = dict(zip(ids, range(len(ids)), strict=True))
        if len(place) < len(ids) or "" in place:
            raise self._wrong_ids(place, self.source)
        return place

    def read_beside(self, first: "Columns", place: Mapping[str, int]) -> None:
        """Read a later run. What it has in common with the baseline is held only once."""
        common = {key for key in ("id", *self.roles.case) if key in first.cells}
        self.cells = {key: first.cells[key] if key in common else [""] * len(place) for key in self.cells}
        seen: list[int] = []
        for batch in self._batches():
            try:
                places = list(map(place.__getitem__, batch["id"]))
            except KeyError:
                raise self._wrong_ids(place, first.source) from None
            seen += places
            for key, column in self.cells.items():
                if key in common:
                    if key == "id" or tuple(map(column.__getitem__, places)) == batch[key]:
                        continue
                    common.remove(key)
                    column = self.cells[key] = column.copy()
                deque(map(column.__setitem__, places, _shared(batch[key])), maxlen=0)
        if not len(place) == len(seen) == len(set(seen)):
            raise self._wrong_ids(place, first.source)

    def _batches(self) -> Iterator[Mapping[str, Sequence[str]]]:
        rows, position = iter(self.source.rows), self.roles.position
        batch = None
        while some := list(islice(rows, _BATCH)):
            columns = list(zip(*some, strict=True))
            batch = {key: columns[at] for key, at in position.items()}
            self.name = self.name or next(filter(None, map(str.strip, batch["experiment_name"])), "")
            costs = [
                cost for cost in map(read_number, filter(None, batch.get("cost", ()))) if cost is not None
            ]
            self.cost += math.fsum(costs)
            self.priced += len(costs)
            yield batch
        if batch is None:
            raise InputError(f"{self.source.label} has a header but no rows")

    def _wrong_ids(self, expected: Mapping[str, int], baseline: Source) -> InputError:
        label, ids = self.source.label, [id_ for batch in self._batches() for id_ in batch["id"]]
        count = Counter(ids)
        if "" in count:
            return InputError(f"{label}: row {ids.index('') + 1} under the header has no id; give it one")
        if repeated := [id_ for id_, times in count.items() if times > 1]:
            return InputError(
                f"Input {label} contains duplicate id values; each case needs its own. "
                f"Examples: {examples(repeated)}"
            )
        return InputError(
            f"Inputs do not contain the same set of IDs; run both on one dataset. Against {baseline.label}:\n"
            f"- Missing in {label}: {examples([id_ for id_ in expected if id_ not in count])}\n"
            f"- Extra in {label}: {examples([id_ for id_ in count if id_ not in expected])}"
        )


def natural_order(ids: Sequence[str]) -> list[int]:
    """The places of the ids, sorted as people expect: 2 before 10, and case-2 before case-10."""
    keys: Sequence[int] | Sequence[str]
    if "".join(ids).isdecimal() and max(map(len, ids)) < 100:
        keys = list(map(int, ids))
    else:
        keys = [_DIGITS.sub(_by_length, id_.casefold()) for id_ in ids]
    return sorted(range(len(ids)), key=keys.__getitem__)


def examples(ids: Sequence[str]) -> str:
    shown = [id_[:60] for id_ in ids[:5]]
    return f"{shown} and {len(ids) - 5:,} more" if len(ids) > 5 else str(shown)


def _by_length(digits: re.Match[str]) -> str:
    return f"{len(digits[1]):04}{digits[1]}"


def _shared(cells: Sequence[str]) -> Sequence[str]:
    """The same cells, in which equal texts, such as `correct` down a column, are one object."""
    if len(set(cells[:32])) == 32:
        return cells
    seen: dict[str, str] = {}
    return list(map(seen.setdefault, cells, cells))
