"""Cases in full, with every run's answer and reasons, for the reports that show them one by one."""

from collections.abc import Collection, Iterator, Mapping, Sequence

from msgspec import Struct

from abgate.compare.alignment import Comparison, Run
from abgate.compare.marks import change_marks, outcomes
from abgate.compare.scales import score_text


class Mark(Struct, frozen=True, omit_defaults=True):
    score: str
    cell: str  # tidied for display
    state: str  # passed | failed | erred | scored
    change: str = ""  # see `change_marks`
    reason: str = ""


class Answer(Struct, frozen=True, omit_defaults=True):
    response: str
    outcome: str  # see `outcomes`
    marks: Sequence[Mark]
    error: str = ""
    latency_ms: str = ""

    def problem(self) -> str:
        """Why the case did not pass."""
        reasons = [
            f"{mark.score}: {mark.reason or mark.cell or 'no score'}"
            for mark in self.marks
            if mark.state == "failed" or (mark.state == "erred" and not self.error)
        ]
        return "; ".join(filter(None, [self.error, *reasons]))


class AnsweredCase(Struct, frozen=True):
    id: str
    input: str
    facts: Mapping[str, str]  # its other columns, such as what was expected
    answers: Sequence[Answer]  # one for each run


def read_cases(comparison: Comparison, places: Sequence[int] | None = None) -> Iterator[AnsweredCase]:
    """The cases at these places of `comparison.ids`, or all of them. The sources are read again."""
    places = comparison.order if places is None else places
    if not places:
        return
    wanted = {comparison.ids[at] for at in places}
    answers = [_Answers(comparison, run, wanted) for run in comparison.runs]
    shared = comparison.shared
    shown = next((key for key in comparison.runs[0].roles.inputs if key in shared), "")
    for at in places:
        id_ = comparison.ids[at]
        facts = {key: cell for key in shared if key != shown and (cell := answers[0].cell(id_, key))}
        yield AnsweredCase(id_, answers[0].cell(id_, shown), facts, [each.at(at, id_) for each in answers])


class _Answers:
    def __init__(self, comparison: Comparison, run: Run, wanted: Collection[str]) -> None:
        self._run, self._kinds = run, comparison.scores
        column = run.roles.position["id"]
        self._rows = {row[column]: row for row in run.source.rows if row[column] in wanted}
        self._outcomes = outcomes(comparison, run)
        later = run is not comparison.runs[0]
        self._changes = {score: change_marks(comparison, run, score) for score in comparison.scores if later}

    def cell(self, id_: str, key: str) -> str:
        position = self._run.roles.position.get(key)
        return "" if position is None else self._rows[id_][position]

    def at(self, place: int, id_: str) -> Answer:
        marks = []
        for score, kind in self._kinds.items():
            value, column = self._run.values[score][place], self._run.roles.scores[score]
            passed = "passed" if value else "failed"
            state = "erred" if value is None else passed if kind == "pass_fail" else "scored"
            change = self._changes[score][place] if self._changes else ""
            reasons = (
                self.cell(id_, key)
                for key in (f"{column.removesuffix('_score')}_reason", f"{column}_reason", "reason")
            )
            text = (
                f"{value:.6g}"
                if kind == "number" and value is not None
                else score_text(self.cell(id_, column))
            )
            marks.append(Mark(score, text, state, change, next(filter(None, reasons), "")))
        response, error, latency = (self.cell(id_, key) for key in ("response", "error", "latency_ms"))
        return Answer(response, self._outcomes[place], marks, error, latency)
