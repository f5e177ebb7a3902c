"""The two sources of an eval's cases: a golden set in the config, or a dataset."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from abgate.config.problems import Key
from abgate.config.settings import Eval, GoldenCase, Judge, ScoreRule
from abgate.datasets.cells import as_cell
from abgate.datasets.records import Row
from abgate.datasets.rows import read_table, variable_name
from abgate.datasets.spool import Spool
from abgate.errors import InputError
from abgate.evals.cases import DEFAULT_SCORE, Cases, EvalCase, make_case, placeholders_in
from abgate.evals.conversations import as_messages, last_answer
from abgate.scoring.binding import BoundScore
from abgate.template import braced, fill, is_name, variables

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


def load_cases(spec: Eval, folder: Path, judge: Judge | None, also_wanted: Collection[str] = ()) -> Cases:
    """`also_wanted` names further columns to look for in a dataset, such as the variables of a prompt."""
    if spec.dataset and not spec.golden_set:
        return _DatasetCases(spec, folder, judge, also_wanted)
    return _GoldenCases(spec, folder, judge)


class _GoldenCases(Cases):
    def __init__(self, spec: Eval, folder: Path, judge: Judge | None) -> None:
        super().__init__(spec, folder, judge)
        self._cases: list[EvalCase] = []
        if spec.dataset or not spec.golden_set:
            given = "has both; keep one" if spec.dataset else "is empty or missing"
            message = f"an eval needs cases in golden_set or a dataset, and {given}"
            self._found.append((("golden_set",), message))
        elif self._require(("input",), _variables(spec.input)):
            self._cases = [self._golden(case, ("golden_set", at)) for at, case in enumerate(spec.golden_set)]

    def __iter__(self) -> Iterator[EvalCase]:
        return iter(self._cases)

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
        return make_case(given.id or "", asked, row, scores, key)


class _DatasetCases(Cases):
    def __init__(self, spec: Eval, folder: Path, judge: Judge | None, also_wanted: Collection[str]) -> None:
        super().__init__(spec, folder, judge)
        self._call_scores: Mapping[str, BoundScore] = {}  # for conversations that end with a tool call
        assert spec.dataset
        self._open_dataset(Path(spec.dataset), also_wanted)

    def __iter__(self) -> Iterator[EvalCase]:
        id_column = next((name for name in self.columns if name.lower() == "id"), "id")
        for place, row in self._rows:
            asked, where = _filled(self._input, row), f"{self._spec.dataset}, {place}: "
            scores = self._call_scores if self._call_scores and row["arguments"] else self._scores
            yield make_case(row.get(id_column, "").strip(), asked, row, scores, ("dataset",), where)

    def _open_dataset(self, path: Path, also_wanted: Collection[str]) -> None:
        spec = self._spec
        templates = [spec.input, spec.expected, *([r.expected, r.options] for r in spec.scores.values())]
        usual = [*(() if spec.input else _INPUT_COLUMNS), *_EXPECTED_COLUMNS]
        try:
            table = read_table(
                path, ["id", *usual, *filter(is_name, [*also_wanted, *placeholders_in(templates)])]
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
            self._require(("input",), placeholders_in(spec.input))
        if expected is None and not (spec.scores or spec.scorer):
            self._found.append(
                (("expected",), f"say which column of {path} is the expected answer: {choices}")
            )
            return
        rules = spec.scores or {DEFAULT_SCORE: ScoreRule(scorer=spec.scorer or "exact_match")}
        self._scores = self._bind_all(rules, expected, lambda name: ("scores", name) if spec.scores else ())

    def _take_last_turns(self) -> bool:
        """Where conversations end with the assistant's turn, move it to `expected` and `arguments`."""
        column = next((name for name in self.input_columns if self._input == braced(name)), None)
        if column is None:
            return False

        def answer_in(row: Row) -> Row:
            return last_answer(as_messages(row[column]))

        blank = {name: "" for _, row in self._rows for name in answer_in(row)}
        if not blank:
            return False
        if place := next((place for place, row in self._rows if not answer_in(row)), None):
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
                advice = f"for the column, write '{braced(variable_name(text))}'"
                self._found.append(((key,), f"{text!r} is plain text; {advice}"))
        texts = [spec.input, spec.expected, *(rule.expected for rule in spec.scores.values())]
        unfilled = [name for name in placeholders_in(texts) if name not in self.columns]
        # In a scorer's options, only names of one word are filled.
        unfilled += placeholders_in([rule.options for rule in spec.scores.values()])
        for name in unfilled:
            if not variables(braced(name)) and (problem := self.near_miss(name)):
                self._found.append((("dataset",), problem))

    def _usual(self, names: Sequence[str]) -> str | None:
        return next((braced(name) for name in names if name in self.columns), None)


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


def _filled(template: Any, row: Row) -> Any:
    if isinstance(template, str):
        return fill(template, row)
    if isinstance(template, Mapping):
        return {name: _filled(value, row) for name, value in template.items()}
    return [_filled(item, row) for item in template] if isinstance(template, list | tuple) else template


def _variables(template: object) -> list[str]:
    return variables(as_cell(template))
