"""An eval's cases: what is put to the model, and how each answer is scored."""

import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from abgate.config.problems import Finding, Key
from abgate.config.settings import Eval, Expected, GoldenCase, Judge, ScoreRule
from abgate.datasets.cells import as_cell
from abgate.datasets.records import Row
from abgate.datasets.rows import read_table, variable_name
from abgate.datasets.spool import Spool
from abgate.errors import InputError, suggest
from abgate.evals.conversations import ROLES, as_messages, last_answer, objects_in, with_json_as_text
from abgate.evals.duplicates import Duplicates
from abgate.fingerprint import fingerprint
from abgate.models.calls import Message
from abgate.scoring.binding import BoundScore, bind
from abgate.scoring.protocol import Case
from abgate.template import fill, is_name, placeholders, variables
from abgate_hooks.dialects.content import last_user_text

DEFAULT_SCORE = "answer"  # the name of a score that the config gives none
_LAST_CALL = ScoreRule(scorer="tool_call", options={"arguments": "{{arguments}}"})
_INPUT_COLUMNS = ("input", "text", "question", "query", "user_input", "messages", "prompt")
_EXPECTED_COLUMNS = (
    "expected",
    "expected_output",
    "expected_answer",
    "reference",
    "ground_truth",
    "answer",
    "ideal",
)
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
        """Those in its column `tools`, which take the place of the eval's."""
        return objects_in(self.case.row.get("tools", ""))


def problems(spec: Eval, *, folder: Path, judge: Judge | None) -> Iterator[Finding]:
    """All that is wrong with an eval and can be known before a model is called."""
    return Cases(spec, folder, judge).problems()


class Cases:
    """Iterate over it only if it has no `problems`. `also_wanted` names the variables of its prompts."""

    def __init__(
        self, spec: Eval, folder: Path, judge: Judge | None, also_wanted: Collection[str] = ()
    ) -> None:
        self.columns: Sequence[str] = ("input", "expected")
        self._spec, self._folder, self._judge = spec, folder, judge
        self._found: list[Finding] = []
        self._bound: dict[str, BoundScore | str] = {}  # or what is wrong with the rule
        self._inline: list[EvalCase] = []
        self._call_scores: Mapping[str, BoundScore] = {}  # for conversations that end with a tool call
        self._input = spec.input or "{{input}}"
        if bool(spec.dataset) == bool(spec.golden_set):
            given = "has both; keep one" if spec.dataset else "is empty or missing"
            self._found.append(
                (("golden_set",), f"an eval needs cases in golden_set or a dataset, and {given}")
            )
        elif spec.dataset:
            self._open_dataset(Path(spec.dataset), also_wanted)
        else:
            self._require(("input",), _variables(spec.input))
            if not self._found:
                self._inline = [
                    self._golden(case, ("golden_set", at)) for at, case in enumerate(spec.golden_set)
                ]

    def __iter__(self) -> Iterator[EvalCase]:
        if not self._spec.dataset:
            yield from self._inline
            return
        id_column = next((name for name in self.columns if name.lower() == "id"), "id")
        for place, row in self._rows:
            asked, where = _filled(self._input, row), f"{self._spec.dataset}, {place}: "
            scores = self._call_scores if self._call_scores and row["arguments"] else self._scores
            yield _case(row.get(id_column, "").strip(), asked, row, scores, ("dataset",), where)

    @property
    def input_columns(self) -> list[str]:
        return [name for name in _placeholders(self._input) if name in self.columns]

    def near_miss(self, placeholder: str) -> str | None:
        """What is wrong with a placeholder that will stay plain text, if it seems to mean a column."""
        start = re.split(r"[.\[|]", placeholder)[0].strip()
        meant = {variable_name(name) for name in (placeholder, start) if is_name(name)}
        column = next((name for name in self.columns if variable_name(name) in meant), None)
        if column is None:
            return None
        return (
            f"'{{{{{placeholder}}}}}' is plain text; for the column, write '{{{{{variable_name(column)}}}}}'"
        )

    def problems(self) -> Iterator[Finding]:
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

    def _open_dataset(self, path: Path, also_wanted: Collection[str]) -> None:
        spec = self._spec
        templates = [spec.input, spec.expected, *([r.expected, r.options] for r in spec.scores.values())]
        usual = [*(() if spec.input else _INPUT_COLUMNS), *_EXPECTED_COLUMNS]
        try:
            table = read_table(
                path, ["id", *usual, *filter(is_name, [*also_wanted, *_placeholders(templates)])]
            )
            self._rows = Spool(table.rows())
        except InputError as error:
            self._found.append((("dataset",), str(error)))
            return
        self.columns = table.columns
        self._input = spec.input or self._usual(_INPUT_COLUMNS) or ""
        if not any(self._rows):
            self._found.append((("dataset",), f"{path} has no cases"))
            return
        expected = self._usual(_EXPECTED_COLUMNS) if spec.expected is None else spec.expected
        if expected is None and self._take_last_turns():
            expected = "none" if spec.scorer == _LAST_CALL.scorer else "{{expected}}"
        choices = ", ".join(self.columns)
        if not self._input:
            self._found.append(
                (("input",), f"say which column of {path} is the input (`input`, or --input): {choices}")
            )
        self._require(("input",), _variables(spec.input))
        self._refuse_near_misses()
        if not (self._found or self.input_columns):  # every case would ask the same
            self._require(("input",), _placeholders(spec.input))
        if expected is None and not (spec.scores or spec.scorer):
            self._found.append(
                (("expected",), f"say which column of {path} is the expected answer: {choices}")
            )
            return
        rules = spec.scores or {DEFAULT_SCORE: ScoreRule(scorer=spec.scorer or "exact_match")}
        self._scores = self._bind_all(rules, expected, lambda name: ("scores", name) if spec.scores else ())

    def _take_last_turns(self) -> bool:
        """Where conversations end with the assistant's turn, move it to `expected` and `arguments`."""
        column = next((name for name in self.input_columns if self._input == f"{{{{{name}}}}}"), None)
        if column is None:
            return False

        def answer_in(row: Row) -> Row:
            return last_answer(as_messages(row[column]))

        blank = {name: "" for _, row in self._rows for name in answer_in(row)}
        if not blank:
            return False
        for place in islice((place for place, row in self._rows if not answer_in(row)), 1):
            message = "does not end with a text or a tool call of the assistant's, as others do; give it one"
            self._found.append((("dataset",), f"{self._spec.dataset}, {place}: the conversation {message}"))
        self._rows = Spool(
            (place, row | blank | answer_in(row) | {column: as_cell(as_messages(row[column])[:-1])})
            for place, row in self._rows
        )
        self.columns = list(dict.fromkeys([*self.columns, *blank]))
        if "arguments" in blank and not self._spec.scores:
            self._call_scores = self._bind_all({DEFAULT_SCORE: _LAST_CALL}, "{{expected}}", lambda _: ())
        return True

    def _refuse_near_misses(self) -> None:
        """`input: text` and `{{ticket.text}}` are plain text, which every case would get as it stands."""
        spec, names = self._spec, {variable_name(column) for column in self.columns}
        for key, text in (("input", spec.input), ("expected", spec.expected)):
            if isinstance(text, str) and "{{" not in text and variable_name(text) in names:
                advice = f"for the column, write '{{{{{variable_name(text)}}}}}'"
                self._found.append(((key,), f"{text!r} is plain text; {advice}"))
        texts = [spec.input, spec.expected, *(rule.expected for rule in spec.scores.values())]
        unfilled = [name for name in _placeholders(texts) if name not in self.columns]
        unfilled += _placeholders(
            [rule.options for rule in spec.scores.values()]
        )  # only words are filled there
        for name in unfilled:
            if not variables(f"{{{{{name}}}}}") and (problem := self.near_miss(name)):
                self._found.append((("dataset",), problem))

    def _golden(self, given: GoldenCase, key: Key) -> EvalCase:
        spec = self._spec
        if not (spec.scores or given.scores) and spec.expected is None and given.expected is None:
            given = _expecting_last_turn(given, given.scorer or spec.scorer)
        expected = given.expected if given.expected is not None else spec.expected
        row = {"input": as_cell(given.input), "expected": as_cell(expected)}
        # Through the row, so that braces in a case's own `expected` are never read as a template.
        through_row = None if expected is None else "{{expected}}"
        scores = self._bind_all(spec.scores, through_row, lambda name: ("scores", name))
        scores |= self._bind_all(given.scores, through_row, lambda name: (*key, "scores", name))
        unused = given.expected is not None and not any("expected" in s.variables for s in scores.values())
        if not (spec.scores or given.scores) or given.scorer or given.options or (scores and unused):
            rule = ScoreRule(scorer=given.scorer or spec.scorer or "exact_match", options=given.options)
            scores |= self._bind_all({DEFAULT_SCORE: rule}, through_row, lambda _: key)
        asked = _filled(spec.input, row) if spec.input else given.input
        return _case(given.id or "", asked, row, scores, key)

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

    def _usual(self, names: Sequence[str]) -> str | None:
        return next((f"{{{{{name}}}}}" for name in names if name in self.columns), None)


def _expecting_last_turn(given: GoldenCase, scorer: str | None) -> GoldenCase:
    """Use a final assistant turn as the expected answer.

    With an explicit scorer, a final text is left in place as the start of the answer.
    """
    answer = {} if isinstance(given.input, str) else last_answer(given.input)
    if "arguments" in answer:
        given = replace(given, scorer=_LAST_CALL.scorer, options={"arguments": answer["arguments"]})
    elif scorer or not answer:
        return given
    return replace(given, input=given.input[:-1], expected=answer["expected"])


def _case(
    given_id: str, asked: Input, row: Row, scores: Mapping[str, BoundScore], key: Key, place: str = ""
) -> EvalCase:
    messages = as_messages(asked) if isinstance(asked, str) else asked
    if (as_text := list(map(with_json_as_text, messages))) != list(messages):
        messages = as_text  # the others stay as they are, since a revision hashes their `repr`
    return EvalCase(given_id, Case(last_user_text(messages), None, row, messages), scores, key, place)


def _filled(template: Any, row: Row) -> Any:
    if isinstance(template, str):
        return fill(template, row)
    if isinstance(template, Mapping):
        return {name: _filled(value, row) for name, value in template.items()}
    return [_filled(item, row) for item in template] if isinstance(template, list | tuple) else template


def _variables(template: object) -> list[str]:
    return variables(as_cell(template))


def _placeholders(template: object) -> list[str]:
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
