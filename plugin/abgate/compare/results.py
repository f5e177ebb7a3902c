"""One run's results, typed. A comparison is built from these, whether they come from the store or a file."""

from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple, Protocol

from msgspec import Struct

from abgate.datasets.spool import Spool


class Grade(Struct, frozen=True, cache_hash=True, gc=False):
    """What one score came to: a pass or a fail, a number, both, or a label. With none of them, it erred."""

    passed: bool | None = None
    value: float | None = None
    label: str = ""
    cell: str = ""  # as a file spelled it

    @property
    def is_measured(self) -> bool:
        return self.passed is not None and self.value is not None


class ScoreResult(Struct, frozen=True):
    grade: Grade
    reason: str = ""
    expected: str = ""
    predicted: str = ""


class CaseResult(Struct, frozen=True):
    id: str
    input: str  # what was sent: a question, or the JSON of a conversation. Empty where that is not known.
    response: str
    scores: Mapping[str, ScoreResult]
    cells: Mapping[str, str] = {}  # by the names in `Results.columns` and `Results.extra_columns`
    tool_calls: str = ""  # as JSON
    cut_off: bool = False
    error: str = ""
    latency_ms: float | None = None
    input_tokens: int | None = None
    output_tokens: int | None = None
    cost: float | None = None


class Batch(NamedTuple):
    """Some cases column by column, which is several times faster to line up than case by case."""

    ids: Sequence[str]
    responses: Sequence[str]  # the text or, where there is none, the tool calls
    cells: Mapping[str, Sequence[str]]  # by column
    grades: Mapping[str, Sequence[Grade]]  # by score
    expected: Mapping[str, Sequence[str]]  # by score, for those that say what they expected
    costs: Sequence[float | None] | None
    cut_off: Sequence[bool] | None


class Results(Protocol):
    """The cases of one run of one variant. They can be read any number of times."""

    name: str
    source: str  # for messages: a file's path, or the like
    score_names: Sequence[str]
    columns: Sequence[str]  # the dataset's
    input_columns: Sequence[str]  # those of them that went to the model; empty where that is not known
    extra_columns: Sequence[str]  # whatever else the run wrote, such as a trace's id

    def batches(self) -> Iterator[Batch]: ...

    def cases(self, ids: Container[str]) -> Iterator[CaseResult]: ...


class RecordedResults(Results):
    """Results that are added case by case, and held in memory that does not grow with them."""

    def __init__(
        self,
        name: str,
        *,
        score_names: Sequence[str],
        columns: Sequence[str] = (),
        input_columns: Sequence[str] = (),
        source: str = "",
    ) -> None:
        self.name = name
        self.source = source or name
        self.score_names = score_names
        self.columns = [column for column in columns if column != "id"]
        self.input_columns = [column for column in input_columns if column in self.columns]
        self.extra_columns = ()
        self._cases = Spool[CaseResult]()

    def add(self, cases: Iterable[CaseResult]) -> None:
        self._cases.extend(cases)

    def __iter__(self) -> Iterator[CaseResult]:
        return iter(self._cases)

    def cases(self, ids: Container[str]) -> Iterator[CaseResult]:
        return (case for case in self._cases if case.id in ids)

    def batches(self) -> Iterator[Batch]:
        for cases in self._cases.batches():
            scores = {name: [case.scores[name] for case in cases] for name in self.score_names}
            yield Batch(
                ids=[case.id for case in cases],
                responses=[case.response or case.tool_calls for case in cases],
                cells={name: [case.cells.get(name, "") for case in cases] for name in self.columns},
                grades={name: [score.grade for score in column] for name, column in scores.items()},
                expected={name: [score.expected for score in column] for name, column in scores.items()},
                costs=[case.cost for case in cases],
                cut_off=[case.cut_off for case in cases],
            )
