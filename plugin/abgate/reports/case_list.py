"""The cases of a comparison as `cases.js` lists them, with each fact once."""

from collections.abc import Collection, Iterator, Mapping, Sequence

from msgspec import Struct

from abgate.compare.cases import ComparedAnswer, ComparedCase, ComparedScore, read_cases
from abgate.compare.comparison import Comparison, is_derived_id
from abgate.compare.headings import by_key
from abgate.datasets.layout import column_key
from abgate.reports.conversations import Turn, read_conversation, with_tool_calls

Text = str | Sequence[Turn]
Facts = dict[str, str]  # by the label that they are shown under


class ReportScore(Struct, frozen=True, omit_defaults=True):
    text: str
    outcome: str
    value: float | None = None
    reason: str = ""


class ReportAnswer(Struct, frozen=True, omit_defaults=True):
    response: str
    outcome: str
    scores: Sequence[ReportScore]
    facts: Sequence[tuple[str, Text]] = ()  # those in which the runs differ
    cut_off: bool = False
    error: str = ""


class ReportCase(Struct, frozen=True):
    id: str
    title: str
    input: Text
    facts: Sequence[tuple[str, Text]]  # its other columns, and what was expected
    answers: Sequence[ReportAnswer]  # one for each run


def listed_cases(comparison: Comparison) -> Iterator[ReportCase]:
    labels = [
        {name: key.replace("_", " ") for key, name in by_key([*each.columns, *each.extra_columns]).items()}
        for each in (run.results for run in comparison.runs)
    ]
    for number, case in enumerate(read_cases(comparison), 1):
        facts = [_facts(case, *each, comparison.inputs) for each in zip(case.answers, labels, strict=True)]
        shared = _shared(facts, case.answers)
        yield ReportCase(
            id=case.id,
            title=f"#{number}" if is_derived_id(case.id) else case.id,
            input=_readable(case.input) if all("input" not in each for each in facts) else "",
            facts=[(label, _readable(text)) for label, text in shared.items()],
            answers=[_answer(answer, own, shared) for answer, own in zip(case.answers, facts, strict=True)],
        )


def _facts(
    case: ComparedCase, answer: ComparedAnswer, labels: Mapping[str, str], inputs: Collection[str]
) -> Facts:
    """What one run says about a case, without the cells that only repeat its input or what was expected."""
    result, facts = answer.result, {}
    sent = result.input or case.input
    if any(other.result.input not in ("", case.input) for other in case.answers):
        facts["input"] = sent
    expected: dict[str, str] = {}  # the first score that expects each text
    for score in answer.scores:
        if score.result.expected:
            expected.setdefault(score.result.expected, score.name)
    for text, name in expected.items():
        facts["expected" if len(answer.scores) == 1 else f"expected {name.replace('_', ' ')}"] = text
    for column, cell in result.cells.items():
        is_sent = column_key(column) in inputs and (cell in sent or _are_conversations(cell, sent))
        if cell and cell != sent and not is_sent and cell not in expected:
            label = labels.get(column, column)
            facts[f"dataset {label}" if label in facts or label == "input" else label] = cell
    return facts


def _are_conversations(*texts: str) -> bool:
    return all(map(read_conversation, texts))


def _shared(facts: Sequence[Facts], answers: Sequence[ComparedAnswer]) -> Facts:
    """The facts on which the runs agree. A run that erred may have left some out."""
    merged = {label: text for own in facts for label, text in own.items()}
    return {
        label: text
        for label, text in merged.items()
        if all(
            own.get(label, text if answer.outcome == "erred" else None) == text
            for own, answer in zip(facts, answers, strict=True)
        )
    }


def _answer(answer: ComparedAnswer, facts: Facts, shared: Facts) -> ReportAnswer:
    result = answer.result
    return ReportAnswer(
        response=with_tool_calls(result.response, result.tool_calls),
        outcome=answer.outcome,
        scores=[
            ReportScore(_score_text(score), score.outcome, score.value, score.result.reason)
            for score in answer.scores
        ],
        facts=[(label, _readable(text)) for label, text in facts.items() if label not in shared],
        cut_off=result.cut_off,
        error=result.error,
    )


def _score_text(score: ComparedScore) -> str:
    grade = score.result.grade
    if score.outcome == "erred":
        return "erred"
    if grade.passed is None:
        return grade.label or f"{grade.value:.10g}"
    word = "correct" if grade.passed else "incorrect"
    return word if grade.value is None else f"{word} ({grade.value:.6g})"


def _readable(text: str) -> Text:
    return read_conversation(text) or text
