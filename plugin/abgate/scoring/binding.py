"""A score rule of the config, joined to its scorer and ready to score answers."""

import asyncio
import json
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from abgate.config.settings import BASE_SUFFIX, Judge, OnlineScoreRule, ScoreRule
from abgate.errors import InputError
from abgate.models.calls import Ask, ModelError
from abgate.models.retry import RetryPolicy
from abgate.scoring.discovery import find_scorer, source_digest, source_file
from abgate.scoring.isolation import Isolated, describe_error, maybe_await
from abgate.scoring.judging import JudgeClient, JudgeModel
from abgate.scoring.options import Options, is_annotated
from abgate.scoring.protocol import Case, Score, ScoreError, Scorer
from abgate.template import fill, variables
from abgate_hooks.output import Output

_MAX_INLINE_CHARACTERS = 16_000  # even a quick scorer holds up the event loop with a longer answer
_DEFAULT_POLICY = RetryPolicy()


def bind(rule: ScoreRule, *, folder: Path, judge: Judge | None) -> "BoundScore":
    """Find the rule's scorer, and check all that can be checked without a case. Raises InputError."""
    bound = BoundScore(rule, find_scorer(rule.scorer, folder), judge)
    if not bound.variables:
        bound.check(Case())
    return bound


def _judge_identity(judge: str | dict[str, Any]) -> object:
    """A judge stays the same when `check --effective` moves its alias's route to a new name."""
    if isinstance(judge, str):
        return judge.partition(BASE_SUFFIX)[0]
    return {**judge, "model": _judge_identity(judge["model"])}


class BoundScore:
    """Once made, it reads no file. `judge` is the rule's own, else the config's, if the scorer uses one."""

    def __init__(self, rule: ScoreRule, scorer: Scorer, judge: Judge | None) -> None:
        self.rule = rule
        self._scorer = scorer
        self.source_file = source_file(scorer)
        self._source = source_digest(self.source_file)
        self._options = Options(rule, scorer)
        self._isolated = Isolated()
        self.reads_text = not is_annotated(scorer.answer_parameter(), Output)
        self.uses_judge = self._options.judge_parameter is not None
        self.judge = self._options.choose_judge(judge)
        self._judge_model = self.judge and JudgeModel(self.judge)
        if scorer.needs_expected and rule.expected is None:
            raise InputError(f"{rule.scorer} needs `expected`")
        expected = json.dumps(rule.expected, ensure_ascii=False)
        self.variables = variables(" ".join([expected, *self._options.templates.values()]))

    @property
    def rule_identity(self) -> dict[str, object]:
        """Stored revisions are hashes of these fields. A new one may appear only where a rule sets it."""
        rule = self.rule
        judge = {"judge": _judge_identity(rule.options["judge"])} if rule.own_judge else {}
        fields = {"scorer": rule.scorer, "expected": rule.expected, "options": rule.options | judge}
        return {**fields, "sample": 1} if isinstance(rule, OnlineScoreRule) else dict(fields)

    def identity(self) -> object:
        """All that decides how this scores, for a revision."""
        judge = self.judge and {"model": _judge_identity(self.judge.model), "params": self.judge.params}
        return self.rule_identity, self._source, judge

    def expected(self, case: Case) -> str | None:
        """What the answer is held against. A metric may take it as an option, like `expected_labels`."""
        given = self.rule.expected
        if isinstance(given, str):
            return fill(given, case.row)
        if given is not None:
            members = [fill(each, case.row) if isinstance(each, str) else each for each in given]
            return json.dumps(members, ensure_ascii=False)
        named = (value for name, value in self.rule.options.items() if name.startswith("expected"))
        return next((fill(str(value), case.row) for value in named), case.expected)

    def check(self, case: Case) -> None:
        """Raise InputError if no answer to this case could be scored."""
        expected, options = self.expected(case), self._options.filled(case.row)
        if self._scorer.check is not None:
            try:
                self._scorer.check(expected, **options)
            except Exception as error:
                said = str(error) if isinstance(error, ValueError) else describe_error(error)
                raise InputError(f"{self.rule.scorer}: {said}") from None

    def can_read(self, output: Output) -> bool:
        """False for a text scorer and an answer that only calls tools."""
        return not (self.reads_text and output.tool_calls and not output.cut_off and not output.text.strip())

    async def score(
        self, case: Case, output: Output, ask: Ask, policy: RetryPolicy = _DEFAULT_POLICY
    ) -> Score:
        """Raises ScoreError, whose cause is the ModelError where the judge gave no answer."""
        if reason := self._nothing_to_score(output):
            return Score(False, reason=reason)
        try:
            options = self._options.filled(case.row)
            if parameter := self._options.judge_parameter:
                options[parameter.name] = self._judge_model and JudgeClient(self._judge_model, ask, policy)
            filled = Case(case.input, self.expected(case), case.row, case.messages)
            call = partial(self._scorer.apply, filled, output.text if self.reads_text else output, options)
            return self._scorer.interpret(await self._run(call, output, policy.timeout))
        except Exception as error:
            said = error if isinstance(error, ScoreError | InputError | ModelError) else describe_error(error)
            raise ScoreError(f"{self.rule.scorer}: {said}", summary=_summary(error)) from error
        except asyncio.CancelledError:
            if (task := asyncio.current_task()) and task.cancelling():
                raise
            raise ScoreError(f"{self.rule.scorer}: cancelled itself") from None

    def _nothing_to_score(self, output: Output) -> str | None:
        """A reason to fail the answer without scoring it. Many scorers would pass an empty answer."""
        if output.text.strip() or (output.tool_calls and not self.reads_text):
            return None
        if output.cut_off:
            return f"{output.cut_off} It has no text."
        if output.tool_calls:
            names = ", ".join(dict.fromkeys(call.name for call in output.tool_calls))
            return f"The answer only calls a tool ({names:.200}), and has no text."
        return "The model refused to answer, and wrote no text." if output.ending == "refusal" else None

    async def _run(self, call: Callable[[], Any], output: Output, timeout: float) -> Any:
        is_async = self._scorer.is_async
        size = len(output.text) + sum(len(each.arguments) for each in output.tool_calls)
        if self._scorer.inline and (is_async or size <= _MAX_INLINE_CHARACTERS):
            return await maybe_await(call())
        return await self._isolated.call(call, is_async=is_async, timeout=timeout)


def _summary(error: Exception) -> str:
    if isinstance(error, ScoreError):
        return error.summary
    if isinstance(error, ModelError):
        return f"the judge answered {error.status}" if error.status else "the judge gave no answer"
    if isinstance(error, InputError):
        return "the request lacks a variable that the rule needs, or has one of the wrong type"
    return f"the scorer raised {type(error).__name__}"
