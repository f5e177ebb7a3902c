"""Runs lined up case by case, by id. Summaries, gates and every report start from this."""

import unicodedata
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import compress, count, product
from operator import ne
from pathlib import PurePath

from abgate.compare.columns import Columns, examples, natural_order
from abgate.compare.scales import Kind, read_scale
from abgate.compare.sources import Roles, Source, find_roles, is_standard
from abgate.errors import InputError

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

    ids: Sequence[str]  # as the baseline has them
    order: Sequence[int]  # the places in `ids`, as they are shown: 2 before 10
    runs: Sequence[Run]
    scores: Mapping[str, Kind]
    varying: Collection[str]  # columns that seemed to describe the case, yet differ between the runs
    notes: Sequence[str]

    @property
    def shared(self) -> list[str]:
        """The columns about the case that are shown once, from the baseline."""
        return [key for key in self.runs[0].roles.case if key not in self.varying or is_standard(key)]


def align(sources: Sequence[Source], *, texts: bool = True) -> Comparison:
    """Line up runs by id, or refuse them.

    With `texts=False` inputs and answers are neither kept nor checked, which saves most of the memory:
    use it for the variants of one run. Only the combined sheet needs them.
    """
    roles = [find_roles(source) for source in sources]
    _require_same_scores(sources, roles)
    roles = [replace(each, scores=roles[0].scores) for each in roles]  # one spelling and order for all
    tables = [Columns(source, each, texts=texts) for source, each in zip(sources, roles, strict=True)]
    place = tables[0].read_first()
    for table in tables[1:]:
        table.read_beside(tables[0], place)
    ids = tables[0].cells["id"]
    varying, notes = _differences(ids, tables)

    scales = {
        score: read_scale(column, set().union(*(table.cells[column] for table in tables)))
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
    notes += [note for run in runs[1:] if texts and (note := _scored_differently(ids, runs[0], run))]
    kinds = {score: scale.kind for score, scale in scales.items()}
    return Comparison(ids, natural_order(ids), runs, kinds, varying, notes)


def _scored_differently(ids: Sequence[str], first: Run, other: Run) -> str | None:
    """One answer with two scores tells of the scorer, not of the prompt."""
    ours, theirs = first.cells["response"], other.cells["response"]
    places = {
        at
        for before, after in zip(first.values.values(), other.values.values(), strict=True)
        for at in compress(count(), map(ne, before, after))
        if ours[at] == theirs[at] and before[at] is not None and after[at] is not None
    }
    if not places:
        return None
    return (
        f"{other.name} gave the same answer as {first.name} but got another score, so the scorer has changed "
        f"or is unsteady. Ids: {examples([ids[at] for at in sorted(places)])}"
    )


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


def _differences(ids: Sequence[str], tables: Sequence[Columns]) -> tuple[list[str], list[str]]:
    """The columns about the case that differ between runs, with notes. A different input is refused."""
    first, varying, notes = tables[0], [], []
    for key, table in product(first.roles.case, tables[1:]):
        if not (differing := _differing(key, first, table)):
            continue
        if key not in varying:
            varying.append(key)
        ours, theirs = first.cells[key], table.cells[key]
        constant = len(ids) > 1 and len(set(ours)) == len(set(theirs)) == 1
        if constant and not is_standard(key):
            continue  # a setting of the run, such as `model`
        some, at = examples([ids[at] for at in differing]), differing[0]
        if key in first.roles.inputs:
            raise InputError(
                f"The same id has a different {key!r} in two inputs; run both on one dataset. "
                f"Examples: {some}\n"
                f"- {first.source.label}, id {ids[at]!r}: {ours[at][:200]!r}\n"
                f"- {table.source.label}, id {ids[at]!r}: {theirs[at][:200]!r}"
            )
        if key.startswith("expected") or first.roles.position[key] < first.roles.position["response"]:
            notes.append(
                f"{key} differs in {table.source.label}, so a change in score may not be the model's. "
                f"Ids: {some}"
            )
    return varying, notes


def _differing(key: str, first: Columns, other: Columns) -> list[int]:
    ours, theirs = first.cells.get(key), other.cells.get(key)
    if ours is None or theirs is None or ours is theirs:
        return []

    def lost(table: Columns, at: int) -> bool:  # a row that raised may have left nothing but its id
        return not any(table.cells[column][at] for column in (key, *table.roles.scores.values()))

    return [
        at
        for at, cell in enumerate(ours)
        if cell != theirs[at]
        and _words(cell) != _words(theirs[at])
        and not (lost(first, at) or lost(other, at))
    ]


def _distinct_names(tables: Sequence[Columns]) -> list[str]:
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


def _words(cell: str) -> list[str]:
    """A text, apart from what saving it on another system may change."""
    return unicodedata.normalize("NFC", cell).split()
