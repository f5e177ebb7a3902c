"""What the author of a scorer uses. The built-in scorers use nothing else."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import islice
from math import isfinite
from typing import Any


@dataclass(frozen=True, slots=True)
class Case:
    """What was asked, what is expected, and the dataset's row, in which every cell is text.

    `input` is the last user message of `messages`, the conversation in the Chat Completions format.
    """

    input: str = ""
    expected: str | None = None
    row: Mapping[str, str] = field(default_factory=dict)
    messages: Sequence[Mapping[str, Any]] = ()


@dataclass(frozen=True, slots=True)
class Score:
    """A scorer's finding. `predicted` is the part of the answer that it compared."""

    passed: bool
    value: float | None = None
    reason: str = ""
    predicted: str | None = None


@dataclass(frozen=True, slots=True)
class MetricResult:
    """What a discrete metric returns: one of its allowed values, and why."""

    value: Any
    reason: str | None = None


class ScoreError(Exception):
    """No score could be given. The case has neither passed nor failed.

    The message may quote the answer. `summary` never does, so it can be stored for live traffic.
    """

    def __init__(self, message: str, *, summary: str = "the scorer gave no score") -> None:
        super().__init__(message)
        self.summary = summary


@dataclass(frozen=True)
class Scorer:
    """A function of a case and an answer, whose further parameters are options in the config."""

    name: str
    function: Callable[..., Any]
    needs_expected: bool = False
    check: Callable[..., object] | None = None
    inline: bool = False

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self.function(*args, **kwargs)

    @cached_property
    def is_async(self) -> bool:
        return inspect.iscoroutinefunction(self.function)

    def options(self) -> list[inspect.Parameter]:
        return list(inspect.signature(self.function).parameters.values())[2:]

    def answer_parameter(self) -> inspect.Parameter | None:
        return next(islice(inspect.signature(self.function).parameters.values(), 1, None), None)

    def apply(self, case: Case, output: object, options: Mapping[str, Any]) -> Any:
        """Call the function; the result is awaitable where the function is async."""
        return self.function(case, output, **options)

    def interpret(self, returned: object) -> Score:
        if isinstance(returned, bool):
            return Score(returned)
        if not isinstance(returned, Score) or returned.passed not in (True, False):
            raise ScoreError(f"returned {returned!r:.80}; return a bool, or a Score whose `passed` is one")
        value = None if returned.value is None else float(returned.value)
        if value is not None and not isfinite(value):  # `nan > 0.5` is False, which would pose as a failure
            raise ScoreError(f"gave the value {value}, which is not a finite number")
        predicted = None if returned.predicted is None else str(returned.predicted)
        return Score(bool(returned.passed), value, str(returned.reason or ""), predicted)


@dataclass(frozen=True)
class DiscreteMetric(Scorer):
    """A scorer that gets the answer as `prediction`, and passes on its first allowed value."""

    allowed_values: Sequence[Any] = ()

    def score(self, **arguments: Any) -> MetricResult:
        if self.is_async:
            raise TypeError(f"{self.name} is async: use `await {self.name}.ascore(...)`")
        return self._allowed(self.function(**arguments))

    async def ascore(self, **arguments: Any) -> MetricResult:
        returned = self.function(**arguments)
        return self._allowed(await returned if inspect.isawaitable(returned) else returned)

    def options(self) -> list[inspect.Parameter]:
        parameters = inspect.signature(self.function).parameters.values()
        return [parameter for parameter in parameters if parameter.name != "prediction"]

    def answer_parameter(self) -> inspect.Parameter | None:
        return inspect.signature(self.function).parameters.get("prediction")

    def apply(self, case: Case, output: object, options: Mapping[str, Any]) -> Any:
        if any(option.name == "expected" for option in self.options()):
            options = {**options, "expected": case.expected}
        return self.function(prediction=output, **options)

    def interpret(self, returned: object) -> Score:
        result = self._allowed(returned)
        return Score(result.value == self.allowed_values[0], reason=str(result.reason or ""))

    def _allowed(self, returned: object) -> MetricResult:
        result = returned if isinstance(returned, MetricResult) else MetricResult(returned)
        if result.value not in self.allowed_values:
            raise ValueError(f"{self.name} gave {result.value!r:.80}, not one of {list(self.allowed_values)}")
        return result


def scorer(
    name: str,
    *,
    needs_expected: bool = False,
    check: Callable[..., object] | None = None,
    inline: bool = False,
) -> Callable[[Callable[..., Any]], Scorer]:
    """Make `function(case, output, *, option=...)` a scorer. It returns a Score or a bool.

    `output` is the answer's text, or the whole answer if it is annotated `abgate.Output`. A parameter that
    is annotated `abgate.JudgeClient` gets the judge.
    `check(expected, **options)` runs before any model is called, and raises ValueError to refuse them.
    `inline` promises that the function never blocks, so that it may run on the gateway's event loop.
    """
    if not isinstance(name, str):
        raise TypeError('give the scorer a name: @abgate.scorer("name")')
    return lambda function: Scorer(name, function, needs_expected, check, inline)


def discrete_metric(
    *, name: str | None = None, allowed_values: Sequence[Any] = ("pass", "fail")
) -> Callable[[Callable[..., Any]], DiscreteMetric]:
    """Make `function(prediction, ...)` a scorer that answers with one of `allowed_values`."""

    def decorate(function: Callable[..., Any]) -> DiscreteMetric:
        needs_expected = "expected" in inspect.signature(function).parameters
        return DiscreteMetric(
            name or function.__name__, function, needs_expected, allowed_values=list(allowed_values)
        )

    return decorate
