"""An eval's cases: what is put to the model, and how each answer is scored."""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from abgate.config.problems import Finding, Key
from abgate.config.settings import Eval, Expected, Judge, ScoreRule
from abgate.datasets.cells import as_cell
from abgate.datasets.records import Row
from abgate.datasets.rows import variable_name
from abgate.errors import InputError, suggest
from abgate.evals.conversations import ROLES, as_messages, objects_in, with_json_as_text
from abgate.evals.duplicates import Duplicates
from abgate.fingerprint import fingerprint
from abgate.models.calls import Message
from abgate.scoring.binding import BoundScore, bind
from abgate.scoring.protocol import Case
from abgate.template import braced, is_name, placeholders
from abgate_hooks.dialects.content import last_user_text

DEFAULT_SCORE = "answer"  # the name of a score that the config gives none
_MAX_ROWS_REPORTED = 10

Input = str | Sequence[Message]


@dataclass(frozen=True, slots=True)
class EvalCase:
    id: str  # empty where the dataset gives none
    case: Case
    scores: Mapping[str, BoundScore]
    key: Key  # with `place`, where to point at in a message
    place: str = ""

    @property
    def messages(self) -> Sequence[Message]:
        return self.case.messages

    @property
    def input_text(self) -> str:
        """A lone user's message as it is, and a conversation as its JSON."""
        match self.messages:
            case [{"role": "user", "content": str(text)}]:
                return text
        return as_cell(self.messages)

    @property
    def tools(self) -> list[dict[str, Any]]:
        """The tools in its column `tools`, which replace the eval's."""
        return objects_in(self.case.row.get("tools", ""))


class Cases(ABC):
    """An eval's cases, from one source. Iterate over it only if it has no `problems`."""

    def __init__(self, spec: Eval, folder: Path, judge: Judge | None) -> None:
        self.columns: Sequence[str] = ("input", "expected")
        self._spec, self._folder, self._judge = spec, folder, judge
        self._found: list[Finding] = []
        self._bound: dict[str, BoundScore | str] = {}  # or what is wrong with the rule
        self._input = spec.input or "{{input}}"

    @abstractmethod
    def __iter__(self) -> Iterator[EvalCase]: ...

    @property
    def input_columns(self) -> list[str]:
        return [name for name in placeholders_in(self._input) if name in self.columns]

    def near_miss(self, placeholder: str) -> str | None:
        """What is wrong with a placeholder that will stay plain text, if it seems to mean a column."""
        start = re.split(r"[.\[|]", placeholder)[0].strip()
        meant = {variable_name(name) for name in (placeholder, start) if is_name(name)}
        column = next((name for name in self.columns if variable_name(name) in meant), None)
        if column is None:
            return None
        return (
            f"'{braced(placeholder)}' is plain text; for the column, write '{braced(variable_name(column))}'"
        )

    def problems(self) -> Iterator[Finding]:
        """All that is wrong with the eval and can be known before a model is called."""
        yield from dict.fromkeys(self._found)
        if self._found and self._spec.dataset:
            return
        ids, columns, faulty = Duplicates(), self.input_columns, 0
        for case in self:
            if case.id:
                ids.note(case.id)
            if message := _problem_of(case, columns):
                faulty += 1
                if faulty <= _MAX_ROWS_REPORTED:
                    yield case.key, case.place + message
        if faulty > _MAX_ROWS_REPORTED:
            source = "dataset" if self._spec.dataset else "golden_set"
            yield (source,), f"and {faulty - _MAX_ROWS_REPORTED:,} more cases have a problem"
        if repeated := ids.found():
            for case in islice((case for case in self if case.id in repeated), _MAX_ROWS_REPORTED):
                yield case.key, f"{case.place}the id {case.id!r} is a duplicate; each case needs its own"

    def _bind_all(
        self, rules: Mapping[str, ScoreRule], expected: Expected, key_of: Callable[[str], Key]
    ) -> dict[str, BoundScore]:
        scores = {}
        for name, given in rules.items():
            has_own = given.expected is not None or any(
                option.startswith("expected") for option in given.options
            )
            rule = given if has_own else replace(given, expected=expected)
            bound = self._bind(rule)
            if isinstance(bound, str):
                self._found.append((key_of(name), bound))
            elif self._require(key_of(name), bound.variables):
                scores[name] = bound
        return scores

    def _bind(self, rule: ScoreRule) -> BoundScore | str:
        if (known := fingerprint(rule)) not in self._bound:
            try:
                self._bound[known] = bind(rule, folder=self._folder, judge=self._judge)
            except InputError as error:
                self._bound[known] = str(error)
        return self._bound[known]

    def _require(self, key: Key, names: Iterable[str]) -> bool:
        source = self._spec.dataset or "a golden set"
        missing = [name for name in names if name not in self.columns]
        self._found += [
            (key, f"{source} has no column {name!r}; {suggest(name, self.columns)}") for name in missing
        ]
        return not missing


def make_case(
    given_id: str, asked: Input, row: Row, scores: Mapping[str, BoundScore], key: Key, place: str = ""
) -> EvalCase:
    messages = as_messages(asked) if isinstance(asked, str) else asked
    if (as_text := list(map(with_json_as_text, messages))) != list(messages):
        messages = as_text  # the others stay as they are, since a revision hashes their `repr`
    return EvalCase(given_id, Case(last_user_text(messages), None, row, messages), scores, key, place)


def placeholders_in(template: object) -> list[str]:
    return placeholders(as_cell(template))


def _problem_of(case: EvalCase, input_columns: Sequence[str]) -> str | None:
    if not all(turn.get("role") in ROLES for turn in case.messages):
        return f"each message needs a role: {', '.join(ROLES)}"
    cells = [case.case.row[name] for name in input_columns]  # the template's own text does not count as input
    if (cells and not "".join(cells).strip()) or not any(turn.get("content") for turn in case.messages):
        return "the input is empty; fill it in, or remove the case"
    for name, score in case.scores.items():
        try:
            score.check(case.case)
        except InputError as error:
            return str(error) if name == DEFAULT_SCORE else f"{name}: {error}"
    return None
