"""Runs lined up case by case, by id. Summaries, gates and every report start from this.

The results are held a column at a time, so that the loops over cases run inside the interpreter.
"""

import math
import re
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import PurePath

from abgate.errors import InputError
from abgate.evals.scales import Kind, read_number, read_scale
from abgate.evals.sources import Roles, Source, find_roles

_BATCH = 128  # rows; so few stay in the processor's cache and never wake the garbage collector
_DIGITS = re.compile(r"0*([0-9]+)")

Values = Sequence[float | None]  # one for each case: see `Scale.values`


@dataclass(frozen=True, slots=True)
class Run:
    name: str  # unlike that of any other run in the comparison
    source: Source
    roles: Roles
    cells: Mapping[str, Sequence[str]]  # by column, in the order of `Comparison.ids`
    values: Mapping[str, Values]  # by score
    cost: float | None  # of the cases that have one
    priced: int  # how many do


@dataclass(frozen=True, slots=True)
class Comparison:
    """One or more runs over the same cases. The first is the baseline."""

    ids: Sequence[str]
    runs: Sequence[Run]
    scores: Mapping[str, Kind]
    varying: Collection[str]  # columns that seemed to describe the case, yet differ between the runs
    notes: Sequence[str]


def align(sources: Sequence[Source], *, texts: bool = True) -> Comparison:
    """Line up runs by id, or refuse them.

    With `texts=False` inputs and answers are neither kept nor checked, which saves most of the memory:
    use it for the variants of one run. Only the combined sheet needs them.
    """
    roles = [find_roles(source) for source in sources]
    _require_same_scores(sources, roles)
    first = _Table(sources[0], roles[0], texts=texts)
    ids = _in_natural_order(first.ids)
    place = dict(zip(ids, range(len(ids)), strict=True))
    first.arrange(place, sources[0].label)
    tables = [first]
    for source, its_roles in zip(sources[1:], roles[1:], strict=True):
        tables.append(_Table(source, its_roles, texts=texts, known=(place, first.cells)))
        tables[-1].arrange(place, sources[0].label)
    varying, notes = _differences(ids, tables)

    scales = {
        score: read_scale(column, set().union(*(table.cells[table.roles.scores[score]] for table in tables)))
        for score, column in roles[0].scores.items()
    }
    notes += [scale.note for scale in scales.values() if scale.note]
    runs = []
    for name, table in zip(_distinct_names(tables), tables, strict=True):
        values = {
            score: tuple(map(scale.values.__getitem__, table.cells[table.roles.scores[score]]))
            for score, scale in scales.items()
        }
        cost = table.cost if table.priced else None
        runs.append(Run(name, table.source, table.roles, table.cells, values, cost, table.priced))
    return Comparison(ids, runs, {score: scale.kind for score, scale in scales.items()}, varying, notes)


class _Table:
    """The columns of one source that a comparison keeps, read in one pass."""

    def __init__(
        self,
        source: Source,
        roles: Roles,
        *,
        texts: bool,
        known: tuple[Mapping[str, int], Mapping[str, list[str]]] | None = None,
    ) -> None:
        self.source, self.roles = source, roles
        self.name = ""
        self.cost, self.priced = 0.0, 0
        self.ids: list[str] = []
        kept = [*roles.case, "response"] if texts else []
        self.cells: dict[str, list[str]] = {key: [] for key in (*kept, *roles.scores.values())}
        rows = iter(source.rows)
        while batch := list(islice(rows, _BATCH)):
            self._add(list(zip(*batch, strict=True)), known)
        if not self.ids:
            raise InputError(f"{source.label} has a header but no rows")

    def _add(
        self,
        batch: Sequence[Sequence[str]],
        known: tuple[Mapping[str, int], Mapping[str, list[str]]] | None,
    ) -> None:
        position = self.roles.position
        ids = batch[position["id"]]
        self.ids += ids
        self.name = self.name or next(filter(None, map(str.strip, batch[position["experiment_name"]])), "")
        places = [known[0].get(id_, 0) for id_ in ids] if known else []
        for key, column in self.cells.items():
            cells = batch[position[key]]
            # Equal texts share one object: a case's input across runs, and `correct` down a column.
            if known and key in known[1] and key in self.roles.case:
                theirs = tuple(map(known[1][key].__getitem__, places))
                if theirs == cells:
                    column += theirs
                    continue
            column += map({}.setdefault, cells, cells)
        if "cost" in position:
            costs = [
                cost for cell in batch[position["cost"]] if cell and (cost := read_number(cell)) is not None
            ]
            self.cost += math.fsum(costs)
            self.priced += len(costs)

    def arrange(self, place: Mapping[str, int], baseline: str) -> None:
        """Put the cases in the order of `place`, which must hold each of their ids."""
        row_of = dict(zip(self.ids, range(len(self.ids)), strict=True))
        label = self.source.label
        if "" in row_of:
            raise InputError(f"{label}: row {self.ids.index('') + 1} under the header has no id; give it one")
        if len(row_of) < len(self.ids):
            repeated = [id_ for id_, count in Counter(self.ids).items() if count > 1]
            raise InputError(
                f"Input {label} contains duplicate id values; each case needs its own. "
                f"Examples: {_examples(repeated)}"
            )
        if row_of.keys() != place.keys():
            raise InputError(
                f"Inputs do not contain the same set of IDs; run both on one dataset. Against {baseline}:\n"
                f"- Missing in {label}: {_examples([id_ for id_ in place if id_ not in row_of])}\n"
                f"- Extra in {label}: {_examples([id_ for id_ in row_of if id_ not in place])}"
            )
        order = list(map(row_of.__getitem__, place))
        self.ids = []
        for key, column in self.cells.items():
            self.cells[key] = list(map(column.__getitem__, order))


def _require_same_scores(sources: Sequence[Source], roles: Sequence[Roles]) -> None:
    homes = {
        column: source for source, each in zip(sources, roles, strict=True) for column in each.scores.values()
    }
    if not homes:
        raise InputError(f"{sources[0].label} has no score: no column's name ends in '_score'")
    for source, each in zip(sources, roles, strict=True):
        for column, home in homes.items():
            if column not in each.scores.values():
                raise InputError(
                    f"Column {column!r} not found in {source.label}, though {home.label} has it; "
                    "run both with the same scores"
                )


def _differences(ids: Sequence[str], tables: Sequence[_Table]) -> tuple[list[str], list[str]]:
    """The columns about the case that differ between runs, and notes on them. A different input is refused."""
    first, varying, notes = tables[0], [], []
    for key in first.roles.case:
        for table in tables[1:]:
            ours, theirs = first.cells.get(key), table.cells.get(key)
            if ours is None or theirs is None or ours == theirs:
                continue
            differing = [at for at, cell in enumerate(ours) if cell.split() != theirs[at].split()]
            if not differing:
                continue
            examples = _examples([ids[at] for at in differing])
            a_setting = len(ids) > 1 and len(set(ours)) == len(set(theirs)) == 1  # such as `model`
            if key in first.roles.inputs and not a_setting:
                at = differing[0]
                raise InputError(
                    f"The same id has a different {key!r} in two inputs; run both on one dataset. "
                    f"Examples: {examples}\n"
                    f"- {first.source.label}, id {ids[at]!r}: {ours[at][:200]!r}\n"
                    f"- {table.source.label}, id {ids[at]!r}: {theirs[at][:200]!r}"
                )
            if key.startswith("expected"):
                notes.append(
                    f"{key} differs in {table.source.label}, so a change in score may not be the model's. "
                    f"Ids: {examples}"
                )
            if key not in varying:
                varying.append(key)
    return varying, notes


def _distinct_names(tables: Sequence[_Table]) -> list[str]:
    """Each run's `experiment_name`; where two share one, the file's name, its path, or at last its number."""
    paths = [PurePath(table.source.label) for table in tables]
    names = [table.name or path.stem for table, path in zip(tables, paths, strict=True)]
    for instead in (
        [path.stem for path in paths],
        [f"{path.parent.name}/{path.stem}".lstrip("/") for path in paths],
        [f"{path.stem}-{number}" for number, path in enumerate(paths, 1)],
    ):
        names = [other if names.count(name) > 1 else name for name, other in zip(names, instead, strict=True)]
    return names


def _in_natural_order(ids: Iterable[str]) -> list[str]:
    """2 before 10, and case-2 before case-10."""
    ordered = sorted(ids)  # settles ties, as of 007 and 7
    if all(map(str.isdecimal, ordered)) and max(map(len, ordered)) < 100:
        ordered.sort(key=int)
    else:
        ordered.sort(key=lambda id_: _DIGITS.sub(_by_length, id_.casefold()))
    return ordered


def _by_length(digits: re.Match[str]) -> str:
    return f"{len(digits[1]):04}{digits[1]}"


def _examples(ids: Sequence[str]) -> str:
    shown = [id_[:60] for id_ in ids[:5]]
    return f"{shown} and {len(ids) - 5:,} more" if len(ids) > 5 else str(shown)
