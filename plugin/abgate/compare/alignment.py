"""Lining up runs by the ids of their cases, and refusing those that are not of the same cases."""

import re
import unicodedata
from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import chain, compress, count
from operator import ne
from pathlib import PurePath

from abgate.compare.columns import COST, CUT_OFF, ID, RESPONSE, Column, Columns, examples, quoted_examples
from abgate.compare.comparison import ComparedRun, Comparison, LeftOut, is_derived_id
from abgate.compare.headings import USUAL_INPUTS, by_key, is_standard, score_heading
from abgate.compare.results import Grade, Results
from abgate.compare.scales import Scale, find_scale
from abgate.errors import InputError

_DIGITS = re.compile(r"0*([0-9]+)")
_IDS_LISTED = 100


def align(results: Sequence[Results], *, common_only: bool = False) -> Comparison:
    """The first is the baseline. With `common_only`, the cases that are not in every run are left out."""
    tables = [Columns(each, names) for each, names in zip(results, _same_scores(results), strict=True)]
    baseline = tables[0]
    place = baseline.read_baseline()
    if not place:
        raise InputError(f"{results[0].source} has no case to compare")
    for table in tables[1:]:
        table.read_beside(baseline, place)
    del place
    stated = _stated_inputs(tables)
    inputs = stated or _likely_inputs(baseline)
    left_out = _keep_common_cases(tables, inputs) if common_only else []
    if not baseline.data[ID]:
        raise InputError(f"{' and '.join(each.source for each in results)} share no case to compare")
    if not common_only:
        for table in tables[1:]:
            _require_same_cases(baseline, table, inputs)

    ids = baseline.data[ID]
    scales = {
        score: find_scale(
            score, dict.fromkeys(chain(*(table.data[Column("grade", score)] for table in tables)))
        )
        for score in baseline.score_names
    }
    runs = [_run(name, table, scales) for name, table in zip(_distinct_names(results), tables, strict=True)]
    varying, notes = _varying_columns(tables)
    notes += [scale.note for scale in scales.values() if scale.note]
    notes += [note for run in runs[1:] if (note := _scored_differently(ids, runs[0], run))]
    return Comparison(
        ids=ids,
        order=_order(ids),
        runs=runs,
        scores={score: scale.kind for score, scale in scales.items()},
        inputs=inputs,
        measured=[score for score, scale in scales.items() if any(each.is_measured for each in scale.values)],
        input_hashes=_input_hashes(baseline, stated),
        varying=varying,
        notes=notes,
        left_out=left_out,
    )


def _same_scores(results: Sequence[Results]) -> list[dict[str, str]]:
    """For each run, its own spelling of each of the baseline's scores."""
    spellings = [by_key(each.score_names) for each in results]
    if not any(spellings):
        raise InputError(f"{results[0].source} has no score: no column's name ends in '_score'")
    for owner, theirs in zip(results, spellings, strict=True):
        for each, own in zip(results, spellings, strict=True):
            if lacking := [name for key, name in theirs.items() if key not in own]:
                raise InputError(
                    f"Column {score_heading(lacking[0])!r} not found in {each.source}, "
                    f"though {owner.source} has it; run both with the same scores"
                )
    return [{name: own[key] for key, name in spellings[0].items()} for own in spellings]


def _stated_inputs(tables: Sequence[Columns]) -> list[str]:
    """The baseline's columns that some run says it sent."""
    sent = {
        key for table in tables for key, name in table.headings.items() if name in table.results.input_columns
    }
    return [key for key in tables[0].headings if key in sent]


def _likely_inputs(table: Columns) -> list[str]:
    keys = [key for key, name in table.headings.items() if name in table.results.columns]
    return [key for key in keys if key in USUAL_INPUTS] or [key for key in keys if not is_standard(key)]


def _input_hashes(baseline: Columns, inputs: Sequence[str]) -> list[int] | None:
    hashes = list(map(hash, zip(*(baseline.data[Column("cell", key)] for key in inputs), strict=True)))
    return hashes if len(set(hashes)) < len(hashes) else None


def _require_same_cases(baseline: Columns, other: Columns, inputs: Sequence[str]) -> None:
    ids, ours, theirs = baseline.data[ID], baseline.results.source, other.results.source
    if other.missing or other.extra_ids:
        raise InputError(
            "Inputs do not contain the same set of IDs; run both on one dataset, or give --common-only. "
            f"Against {ours}:\n"
            f"- Missing in {theirs}: {quoted_examples([ids[at] for at in other.missing])}\n"
            f"- Extra in {theirs}: {quoted_examples(other.extra_ids)}"
        )
    for column, places in _other_inputs(baseline, other, inputs):
        first = places[0]
        raise InputError(
            f"The same id has a different {column.name!r} in two inputs; run both on one dataset. "
            f"Examples: {quoted_examples([ids[at] for at in places])}\n"
            f"- {ours}, id {ids[first]!r}: {baseline.data[column][first][:200]!r}\n"
            f"- {theirs}, id {ids[first]!r}: {other.data[column][first][:200]!r}"
        )


def _keep_common_cases(tables: Sequence[Columns], inputs: Sequence[str]) -> list[LeftOut]:
    """Take the other cases out of the tables, and say which they were."""
    baseline, left_out = tables[0], []
    ids = baseline.data[ID]
    kept = [True] * len(ids)
    for table in tables[1:]:
        changed = {at for _, places in _other_inputs(baseline, table, inputs) for at in places}
        changed.difference_update(table.missing)
        for at in (*table.missing, *changed):
            kept[at] = False
        groups = {
            "missing from": [ids[at] for at in table.missing],
            "extra in": table.extra_ids,
            "with another input in": [ids[at] for at in sorted(changed)],
        }
        left_out += [
            LeftOut(table.results.source, why, len(some), some[:_IDS_LISTED])
            for why, some in groups.items()
            if some
        ]
    if not all(kept):
        for table in tables:
            table.data = {column: list(compress(cells, kept)) for column, cells in table.data.items()}
    return left_out


def _other_inputs(
    baseline: Columns, other: Columns, inputs: Sequence[str]
) -> Iterator[tuple[Column, list[int]]]:
    for column in (Column("cell", key) for key in inputs):
        if (places := _differing(column, baseline, other)) and not _is_setting(column, baseline, other):
            yield column, places


def _varying_columns(tables: Sequence[Columns]) -> tuple[list[Column], list[str]]:
    """The columns that differ between runs, with a note where that may explain a change in score."""
    baseline, varying, notes = tables[0], [], []
    described = [column for column in baseline.data if column.role in ("cell", "expected")]
    for column in described:
        for table in tables[1:]:
            if not (places := _differing(column, baseline, table)):
                continue
            varying.append(column)
            is_extra = baseline.headings.get(column.name) in baseline.results.extra_columns
            if column.role == "expected" or not (is_extra or _is_setting(column, baseline, table)):
                name = f"expected_{column.name}" if column.role == "expected" else column.name
                notes.append(
                    f"{name} differs in {table.results.source}, so a change in score may not be the model's. "
                    f"Ids: {examples([baseline.data[ID][at] for at in places])}"
                )
    return list(dict.fromkeys(varying)), notes


def _is_setting(column: Column, *tables: Columns) -> bool:
    """Whether a column holds one value in each run, as `model` does, and so describes the run."""
    if is_standard(column.name) or any(
        table.headings[column.name] in table.results.input_columns for table in tables
    ):
        return False
    return all(len(table.data[column]) > 1 and len(set(table.data[column])) == 1 for table in tables)


def _differing(column: Column, baseline: Columns, other: Columns) -> list[int]:
    ours, theirs = baseline.data.get(column), other.data.get(column)
    if ours is None or theirs is None or ours is theirs:
        return []

    def is_lost(table: Columns, at: int) -> bool:  # a row that raised may have left nothing but its id
        grades = (table.data[Column("grade", score)][at] for score in table.score_names)
        return not table.data[column][at] and all(grade == Grade() for grade in grades)

    return [
        at
        for at in compress(count(), map(ne, ours, theirs))
        if _words(ours[at]) != _words(theirs[at]) and not (is_lost(baseline, at) or is_lost(other, at))
    ]


def _words(cell: str) -> list[str]:
    """A text, apart from what saving it on another system may change."""
    return unicodedata.normalize("NFC", cell).split()


def _run(name: str, table: Columns, scales: Mapping[str, Scale]) -> ComparedRun:
    grades = {score: table.data[Column("grade", score)] for score in scales}
    return ComparedRun(
        name=name,
        results=table.results,
        score_names=table.score_names,
        grades=grades,
        values={score: tuple(map(scales[score].values.__getitem__, grades[score])) for score in scales},
        costs=[cost for cost in table.data.get(COST, ()) if cost is not None],
        cut_off=sum(table.data.get(CUT_OFF, ())),
        texts={
            column: cells
            for column, cells in table.data.items()
            if column.role in ("response", "cell", "expected")
        },
    )


def _scored_differently(ids: Sequence[str], baseline: ComparedRun, other: ComparedRun) -> str | None:
    """A note if identical answers got different scores, which points to the scorer, not the prompt."""
    ours, theirs = baseline.texts[RESPONSE], other.texts[RESPONSE]
    places = {
        at
        for before, after in zip(baseline.values.values(), other.values.values(), strict=True)
        for at in compress(count(), map(ne, before, after))
        if ours[at] == theirs[at] and before[at] is not None and after[at] is not None
    }
    if not places:
        return None
    return (
        f"{other.name} gave the same answer as {baseline.name} but got another score, so the scorer has "
        f"changed or is unsteady. Ids: {examples([ids[at] for at in sorted(places)])}"
    )


def _distinct_names(results: Collection[Results]) -> list[str]:
    """Each run's own name; where two share one, the file's name, its path, or at last its number."""
    paths = [PurePath(each.source) for each in results]
    names = [each.name for each in results]
    for instead in (
        [path.stem for path in paths],
        [f"{path.parent.name}/{path.stem}".lstrip("/") for path in paths],
        [f"{path.stem}-{number}" for number, path in enumerate(paths, 1)],
    ):
        names = [other if names.count(name) > 1 else name for name, other in zip(names, instead, strict=True)]
    return names


def _order(ids: Sequence[str]) -> Sequence[int]:
    """The places of the ids as people expect them: 2 before 10, and case-2 before case-10.

    Where the dataset gave no ids, its own order is kept.
    """
    keys: Sequence[int] | Sequence[str]
    if "".join(ids).isdecimal() and max(map(len, ids)) < 100:
        keys = list(map(int, ids))
    elif any(map(is_derived_id, ids)):
        return range(len(ids))
    else:
        keys = [_DIGITS.sub(_by_length, id_.casefold()) for id_ in ids]
    return sorted(range(len(ids)), key=keys.__getitem__)


def _by_length(digits: re.Match[str]) -> str:
    return f"{len(digits[1]):04}{digits[1]}"
