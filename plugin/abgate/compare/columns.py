"""Reading each run's results into columns, in the baseline's order of cases.

The work is done a batch of rows and a column at a time, so that the loops run inside the interpreter.
"""

from collections import Counter, deque
from collections.abc import Iterator, Mapping, Sequence
from itertools import compress
from typing import Any, Literal, NamedTuple

from abgate.compare.headings import by_key
from abgate.compare.results import Results
from abgate.errors import InputError

_ABOUT_THE_CASE = ("id", "cell", "expected")  # usually the same in every run, and then held only once


class Column(NamedTuple):
    role: Literal["id", "response", "cost", "cut_off", "cell", "expected", "grade"]
    name: str = ""  # a cell's `column_key`, or a score's name


ID, RESPONSE, COST, CUT_OFF = Column("id"), Column("response"), Column("cost"), Column("cut_off")


class Columns:
    """What a comparison keeps of one run. `score_names` maps the comparison's names to the run's own."""

    def __init__(self, results: Results, score_names: Mapping[str, str]) -> None:
        self.results = results
        self.score_names = score_names
        self.headings = by_key([*results.columns, *results.extra_columns])
        self.data: dict[Column, list[Any]] = {}
        self.missing: list[int] = []  # the places of the baseline's cases that this run lacks
        self.extra_ids: list[str] = []  # of the cases that the baseline lacks

    def read_baseline(self) -> dict[str, int]:
        """Read the baseline's columns. Returns the index of each id."""
        for batch in self._batches():
            for column, cells in batch.items():
                self.data.setdefault(column, []).extend(_interned(cells))
        ids = self.data.get(ID, [])
        place = dict(zip(ids, range(len(ids)), strict=True))
        if len(place) < len(ids) or "" in place:
            raise self._wrong_ids()
        return place

    def read_beside(self, baseline: "Columns", place: Mapping[str, int]) -> None:
        seen: list[int] = []
        for batch in self._batches():
            try:
                places = list(map(place.__getitem__, batch[ID]))
            except KeyError:
                batch = self._without_extra_cases(batch, place)
                places = list(map(place.__getitem__, batch[ID]))
            seen += places
            for column, cells in batch.items():
                self._put(column, places, cells, baseline)
        distinct, extra = set(seen), set(self.extra_ids)
        if len(distinct) + len(extra) < len(seen) + len(self.extra_ids) or "" in extra:
            raise self._wrong_ids()
        if len(seen) < len(place):
            self.missing = [at for at in range(len(place)) if at not in distinct]

    def _put(self, column: Column, places: Sequence[int], cells: Sequence[Any], baseline: "Columns") -> None:
        common = baseline.data.get(column) if column.role in _ABOUT_THE_CASE else None
        if column not in self.data:
            self.data[column] = common or [None if column == COST else ""] * len(baseline.data[ID])
        held = self.data[column]
        if held is common:
            if column == ID or tuple(map(held.__getitem__, places)) == tuple(cells):
                return
            held = self.data[column] = held.copy()
        deque(map(held.__setitem__, places, _interned(cells)), maxlen=0)

    def _without_extra_cases(
        self, batch: Mapping[Column, Sequence[Any]], place: Mapping[str, int]
    ) -> dict[Column, Sequence[Any]]:
        self.extra_ids += [id_ for id_ in batch[ID] if id_ not in place]
        known = [id_ in place for id_ in batch[ID]]
        return {column: list(compress(cells, known)) for column, cells in batch.items()}

    def _batches(self) -> Iterator[dict[Column, Sequence[Any]]]:
        cells = [(Column("cell", key), heading) for key, heading in self.headings.items()]
        grades = [(Column("grade", score), own) for score, own in self.score_names.items()]
        expected = [(Column("expected", score), own) for score, own in self.score_names.items()]
        for batch in self.results.batches():
            columns: dict[Column, Sequence[Any]] = {ID: batch.ids, RESPONSE: batch.responses}
            columns |= {column: batch.cells[heading] for column, heading in cells}
            columns |= {column: batch.grades[own] for column, own in grades}
            columns |= {column: batch.expected[own] for column, own in expected if own in batch.expected}
            if batch.costs is not None:
                columns[COST] = batch.costs
            if batch.cut_off is not None:
                columns[CUT_OFF] = batch.cut_off
            yield columns

    def _wrong_ids(self) -> InputError:
        source, ids = self.results.source, [id_ for batch in self.results.batches() for id_ in batch.ids]
        if "" in ids:
            return InputError(f"{source}: row {ids.index('') + 1} under the header has no id; give it one")
        repeated = [id_ for id_, times in Counter(ids).items() if times > 1]
        return InputError(
            f"Input {source} contains duplicate id values; each case needs its own. "
            f"Examples: {quoted_examples(repeated)}"
        )


def examples(ids: Sequence[str], total: int | None = None) -> str:
    """The first few ids, for a sentence."""
    return ", ".join(id_[:60] for id_ in ids[:5]) + _and_more(total or len(ids))


def quoted_examples(ids: Sequence[str]) -> str:
    """Like `examples`, but quoted, so that an error shows a stray space in an id."""
    return str([id_[:60] for id_ in ids[:5]]) + _and_more(len(ids))


def _and_more(total: int) -> str:
    return f" and {total - 5:,} more" if total > 5 else ""


def _interned(cells: Sequence[Any]) -> Sequence[Any]:
    """The same cells, in which equal texts, such as a label down a column, are one object."""
    if not cells or not isinstance(cells[0], str) or len(set(cells[:32])) == 32:
        return cells
    seen: dict[str, str] = {}
    return list(map(seen.setdefault, cells, cells))
