"""Cases in full, with every run's answer and reasons, for the reports that show them one by one."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from abgate.compare.comparison import ComparedRun, Comparison
from abgate.compare.headings import USUAL_INPUTS, by_key
from abgate.compare.marks import outcome
from abgate.compare.results import CaseResult, ScoreResult
from abgate.compare.scales import grade_text


@dataclass(frozen=True, slots=True)
class ComparedScore:
    name: str
    result: ScoreResult
    value: float | None  # see `Scale.values`
    outcome: str  # see `outcomes`


@dataclass(frozen=True, slots=True)
class ComparedAnswer:
    result: CaseResult
    outcome: str
    scores: Sequence[ComparedScore]

    def problem(self) -> str:
        """Why the case did not pass."""
        reasons = [
            f"{score.name}: {score.result.reason or grade_text(score.result.grade) or 'no score'}"
            for score in self.scores
            if score.outcome == "failed" or (score.outcome == "erred" and not self.result.error)
        ]
        return "; ".join(filter(None, [self.result.error, *reasons]))


@dataclass(frozen=True, slots=True)
class ComparedCase:
    id: str
    input: str  # empty where no run says what it sent, and several columns could have been
    answers: Sequence[ComparedAnswer]  # one for each run


def read_cases(comparison: Comparison, places: Sequence[int] | None = None) -> Iterator[ComparedCase]:
    """The cases at these places of `comparison.ids`, or all of them. Each run's results are read again."""
    places = comparison.order if places is None else places
    if not places:
        return
    wanted = {comparison.ids[at] for at in places}
    by_run = [{case.id: case for case in run.results.cases(wanted)} for run in comparison.runs]
    input_column = _input_column(comparison)
    for at in places:
        results = [cases.pop(comparison.ids[at]) for cases in by_run]
        sent = next((result.input for result in results if result.input), "")
        yield ComparedCase(
            id=comparison.ids[at],
            input=sent or results[0].cells.get(input_column, ""),
            answers=[_answer(comparison, *each, at) for each in zip(comparison.runs, results, strict=True)],
        )


def _input_column(comparison: Comparison) -> str:
    inputs = comparison.inputs
    if inputs and (len(inputs) == 1 or inputs[0] in USUAL_INPUTS):
        return by_key(comparison.runs[0].results.columns).get(inputs[0], "")
    return ""


def _answer(comparison: Comparison, run: ComparedRun, result: CaseResult, place: int) -> ComparedAnswer:
    scores = []
    for name, kind in comparison.scores.items():
        value = run.values[name][place]
        scores.append(
            ComparedScore(name, result.scores[run.score_names[name]], value, outcome([kind], value))
        )
    overall = outcome(list(comparison.scores.values()), *(score.value for score in scores))
    return ComparedAnswer(result, overall, scores)
