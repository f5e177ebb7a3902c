"""What each column of a results file is for.

A file from `abgate run` says so itself: each score has all four of its columns, the run's other columns
have fixed names, and the rest are the dataset's. In any other file, names and positions have to tell.
"""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass

from abgate.datasets.layout import column_key
from abgate.errors import InputError

REQUIRED = ("id", "experiment_name", "response")
FIGURES = ("error", "latency_ms", "input_tokens", "output_tokens", "cost")
SENT = ("tool_calls", "cut_off", "sent_input", "input_columns")  # files from 0.1.0 end before these
USUAL_INPUTS = ("text", "input", "user_input", "question", "query")


@dataclass(frozen=True, slots=True)
class ScoreColumns:
    """Positions in a row."""

    grade: int
    expected: int | None = None
    predicted: int | None = None
    reason: int | None = None
    value: int | None = None


@dataclass(frozen=True, slots=True)
class ColumnPositions:
    """Positions in a row, by name."""

    fixed: Mapping[str, int]  # those of REQUIRED, FIGURES and SENT that the file has
    scores: Mapping[str, ScoreColumns]
    dataset: Mapping[str, int]
    extra: Mapping[str, int]


def by_key(names: Sequence[str]) -> dict[str, str]:
    """Names under their `column_key`. `Response` beside `response` keeps its own spelling as its key."""
    found: dict[str, str] = {}
    for name in names:
        key = column_key(name)
        found[name if key in found or key in names else key] = name
    return found


def score_heading(score: str) -> str:
    return score if score == "score" else f"{score}_score"


def is_standard(key: str) -> bool:
    """Whether a column's name alone says that it describes the case."""
    return key in USUAL_INPUTS or key.startswith("expected")


def find_columns(headings: Sequence[str], source: str) -> ColumnPositions:
    position = {key: headings.index(name) for key, name in by_key(headings).items()}
    for name in REQUIRED:
        if name not in position:
            found = ", ".join(map(repr, headings[:12]))
            raise InputError(f"Missing {name!r} column in {source}, whose columns are {found}")
    return _of_own_file(headings, position) or _of_other_file(headings, position)


def _of_own_file(headings: Sequence[str], position: Mapping[str, int]) -> ColumnPositions | None:
    def find(name: str) -> int | None:
        return headings.index(name) if name in headings else position.get(column_key(name))

    has_sent = position.keys() >= set(SENT)
    scores = {}
    for key, at in position.items():
        name = _score_name(headings[at], key)
        predicted, reason = find(f"predicted_{name}"), find(f"{name}_reason")
        if key.endswith("_score") and predicted is not None and reason is not None:
            value = find(f"{name}_value") if has_sent else None
            scores[name] = ScoreColumns(at, find(f"expected_{name}"), predicted, reason, value)
    if not scores or "latency_ms" not in position:
        return None
    fixed = _present((*REQUIRED, *FIGURES, *(SENT if has_sent else ())), position)
    others = _unused(position, fixed, scores.values())
    return ColumnPositions(fixed, scores, {headings[at]: at for at in others.values()}, {})


def _of_other_file(headings: Sequence[str], position: Mapping[str, int]) -> ColumnPositions:
    fixed = _present((*REQUIRED, *FIGURES), position)
    late = {key: at for key, at in position.items() if at > position["response"]}
    scores = {}
    for key, at in position.items():
        if _is_score(key, position, late):
            name = key.removesuffix("_score")
            reasons = position.get(f"{name}_reason"), position.get(f"{key}_reason"), late.get("reason")
            scores[_score_name(headings[at], key)] = ScoreColumns(
                grade=at,
                expected=position.get(f"expected_{name}"),
                predicted=position.get(f"predicted_{name}"),
                reason=next((reason for reason in reasons if reason is not None), None),
            )
    dataset, extra = {}, {}
    for key, at in _unused(position, fixed, scores.values()).items():
        is_prediction = key.startswith("predicted_") or f"expected_{key}" in position
        if is_standard(key) or not (key in late or is_prediction):
            dataset[headings[at]] = at
        else:
            extra[headings[at]] = at
    return ColumnPositions(fixed, scores, dataset, extra)


def _is_score(key: str, position: Collection[str], late: Collection[str]) -> bool:
    """`expected_risk_score` is what was expected of `risk_score`, unless it stands alone after the answer."""
    if key != "score" and not key.endswith("_score"):
        return False
    prefix, _, rest = key.partition("_")
    if prefix not in ("expected", "predicted"):
        return True
    counterparts = {rest, f"expected_{rest}", f"predicted_{rest}"} - {key}
    return key in late and rest != "score" and counterparts.isdisjoint(position)


def _score_name(heading: str, key: str) -> str:
    """A score keeps its author's spelling, as `BLEU_score`, unless a spreadsheet restyled the heading."""
    return (heading if heading.endswith("_score") else key).removesuffix("_score")


def _present(names: Iterable[str], position: Mapping[str, int]) -> dict[str, int]:
    return {name: position[name] for name in names if name in position}


def _unused(
    position: Mapping[str, int], fixed: Mapping[str, int], scores: Iterable[ScoreColumns]
) -> dict[str, int]:
    used: set[int | None] = {*fixed.values()}
    for score in scores:
        used |= {score.grade, score.expected, score.predicted, score.reason, score.value}
    return {key: at for key, at in position.items() if at not in used}
