"""A score rule of the config, joined to its scorer and ready to score answers."""

import asyncio
import inspect
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any

import msgspec

from abgate.config.settings import Judge, ScoreRule
from abgate.errors import InputError, suggest
from abgate.models.calls import Ask, ModelError, Question
from abgate.models.retry import RetryPolicy, ask_with_retries
from abgate.scoring.discovery import find_scorer, source_digest
from abgate.scoring.isolation import describe, in_thread, on_side_loop, settled
from abgate.scoring.protocol import Case, Score, Scorer
from abgate.scoring.protocol import ScoreError as ScoreError
from abgate.template import fill, variables

_MOST_STUCK = 100  # a thread cannot be stopped, so calls that never return must not pile up without end
_OPTION_TYPES: dict[object, type] = {
    key: kind
    for kind in (str, int, float, bool)
    for key in (kind, kind | None, kind.__name__, f"{kind.__name__} | None")
}


def bind(rule: ScoreRule, *, folder: Path, judge: Judge | None) -> "BoundScore":
    """Find the rule's scorer, and check all that can be checked without a case. Raises InputError."""
    bound = BoundScore(rule, find_scorer(rule.scorer, folder), judge)
    if not bound.variables:
        bound.check(Case())
    return bound


class BoundScore:
    def __init__(self, rule: ScoreRule, scorer: Scorer, judge: Judge | None) -> None:
        parameters = {option.name: option for option in scorer.options()}
        self.uses_judge = scorer.inline and parameters.pop("judge", None) is not None
        _check_names(rule, parameters)
        if scorer.needs_expected and rule.expected is None:
            raise InputError(f"{rule.scorer} needs `expected`")
        self.rule = rule
        self._scorer = scorer
        self._judge = judge
        self._stuck = 0
        self._types = {name: _OPTION_TYPES.get(_annotation(option)) for name, option in parameters.items()}
        self._templates = {
            name: value for name, value in rule.options.items() if isinstance(value, str) and variables(value)
        }
        self._constants = {
            name: self._typed(name, value)
            for name, value in rule.options.items()
            if name not in self._templates
        }
        self.variables = variables(" ".join([rule.expected or "", *self._templates.values()]))

    def identity(self) -> object:
        """All that decides how this scores, for a revision."""
        return self.rule, source_digest(self._scorer), self._judge if self.uses_judge else None

    def expected(self, case: Case) -> str | None:
        """What the answer is held against. A metric may take it as an option, like `expected_labels`."""
        if self.rule.expected is not None:
            return fill(self.rule.expected, case.row)
        named = (value for name, value in self.rule.options.items() if name.startswith("expected"))
        return next((fill(str(value), case.row) for value in named), case.expected)

    def check(self, case: Case) -> None:
        """Raise InputError if no answer to this case could be scored."""
        expected, options = self.expected(case), self._options(case)
        if self._scorer.check is not None:
            try:
                self._scorer.check(expected, **options)
            except Exception as error:
                said = str(error) if isinstance(error, ValueError) else describe(error)
                raise InputError(f"{self.rule.scorer}: {said}") from None

    async def score(self, case: Case, output: str, ask: Ask, policy: RetryPolicy = RetryPolicy()) -> Score:  # noqa: B008
        """Raises ScoreError, whose cause is the ModelError where the judge gave no answer."""
        try:
            options = self._options(case)
            if self.uses_judge:
                options["judge"] = self._judge and partial(_ask_judge, self._judge, ask, policy)
            call = partial(
                self._scorer.apply, Case(case.input, self.expected(case), case.row), output, options
            )
            returned = settled(call()) if self._scorer.inline else self._isolated(call, policy.timeout)
            return self._scorer.interpret(await returned)
        except (ScoreError, InputError, ModelError) as error:
            raise ScoreError(f"{self.rule.scorer}: {error}") from error
        except Exception as error:
            raise ScoreError(f"{self.rule.scorer}: {describe(error)}") from error
        except asyncio.CancelledError:
            if (task := asyncio.current_task()) and task.cancelling():
                raise
            raise ScoreError(f"{self.rule.scorer}: cancelled itself") from None

    async def _isolated(self, call: "partial[Any]", timeout: float) -> Any:
        if self._stuck >= _MOST_STUCK:
            raise ScoreError(f"not called, since {_MOST_STUCK} earlier calls have yet to return")
        is_async = inspect.iscoroutinefunction(self._scorer.function)
        running = asyncio.ensure_future(on_side_loop(call) if is_async else in_thread(call))
        try:
            await asyncio.wait([running], timeout=timeout)
        except asyncio.CancelledError:
            running.cancel()
            raise
        if running.done():
            return await settled(running.result())
        self._stuck += 1
        running.add_done_callback(self._unstuck)
        if is_async:
            running.cancel()
        raise ScoreError(f"gave no score within {timeout:g} s")

    def _unstuck(self, running: "asyncio.Future[Any]") -> None:
        self._stuck -= 1
        if not running.cancelled():
            running.exception()  # its case has erred already, so asyncio need not log this

    def _options(self, case: Case) -> dict[str, Any]:
        filled = {name: self._typed(name, fill(text, case.row)) for name, text in self._templates.items()}
        return self._constants | filled

    def _typed(self, name: str, value: Any) -> Any:
        """Cells are text and YAML guesses types, so the scorer's annotation has the last word."""
        kind = self._types.get(name)
        if kind is None or value is None:
            return value
        if kind is str and isinstance(value, int | float):
            return msgspec.json.encode(value).decode()
        try:
            return msgspec.convert(value, kind, strict=False)
        except msgspec.ValidationError:
            message = f"the option {name!r} of {self.rule.scorer} must be {kind.__name__}, not {value!r:.60}"
            raise InputError(message) from None


def _annotation(option: inspect.Parameter) -> object:
    return type(option.default) if option.annotation is option.empty else option.annotation


def _check_names(rule: ScoreRule, parameters: Mapping[str, inspect.Parameter]) -> None:
    named = {
        name: option
        for name, option in parameters.items()
        if option.kind not in (option.VAR_KEYWORD, option.VAR_POSITIONAL) and name != "expected"
    }
    if not any(option.kind is option.VAR_KEYWORD for option in parameters.values()):
        for name in rule.options:
            if name not in named:
                raise InputError(
                    f"{rule.scorer} has no option {name!r}; {suggest(name, [*named, 'expected'])}"
                )
    for name, option in named.items():
        if option.default is option.empty and name not in rule.options:
            raise InputError(f"{rule.scorer} needs the option {name!r}")


async def _ask_judge(judge: Judge, ask: Ask, policy: RetryPolicy, prompt: str, message: str) -> str:
    question = Question(judge.model, [{"role": "user", "content": message}], prompt, params=judge.params)
    reply, _ = await ask_with_retries(ask, question, policy)
    return reply.text
