"""A rule's options, held against the parameters of its scorer."""

import re
from collections.abc import Mapping
from inspect import Parameter
from typing import Any, get_args

import msgspec

from abgate.config.settings import Judge, ScoreRule
from abgate.errors import InputError, suggest
from abgate.scoring.judging import JudgeClient
from abgate.scoring.protocol import Scorer
from abgate.template import fill, variables

_TYPES: dict[object, type] = {
    key: kind
    for kind in (str, int, float, bool)
    for key in (kind, kind | None, kind.__name__, f"{kind.__name__} | None")
}


class Options:
    """Raises InputError for an option that is unknown, missing or of the wrong type."""

    def __init__(self, rule: ScoreRule, scorer: Scorer) -> None:
        self._rule = rule
        parameters = {option.name: option for option in scorer.options()}
        given = dict(rule.options)
        asking = (each for each in parameters.values() if is_annotated(each, JudgeClient))
        self.judge_parameter = next(asking, None)
        if self.judge_parameter:
            del parameters[self.judge_parameter.name]
            given.pop("judge", None)
        self._check_names(given, parameters)
        self._types = {name: _TYPES.get(_annotation(option)) for name, option in parameters.items()}
        self.templates = {
            name: text for name, text in given.items() if isinstance(text, str) and variables(text)
        }
        self._constants = {
            name: self._typed(name, given[name]) for name in given if name not in self.templates
        }

    def filled(self, row: Mapping[str, str]) -> dict[str, Any]:
        filled = {name: self._typed(name, fill(text, row)) for name, text in self.templates.items()}
        return self._constants | filled

    def choose_judge(self, default: Judge | None) -> Judge | None:
        """The rule's own judge, or else `default`. None if the scorer needs none."""
        if self.judge_parameter is None:
            return None
        own = self._rule.own_judge
        if own is None and self._rule.options.get("judge") is not None:
            raise InputError("`judge` must be an alias, or a mapping with `model` and perhaps `params`")
        if (own or default) is None and self.judge_parameter.default is Parameter.empty:
            raise InputError(f"{self._rule.scorer} needs a judge; set `judge` here or in ai.experiments")
        return own or default

    def _check_names(self, given: Mapping[str, object], parameters: Mapping[str, Parameter]) -> None:
        scorer = self._rule.scorer
        named = {
            name: option
            for name, option in parameters.items()
            if option.kind not in (option.VAR_KEYWORD, option.VAR_POSITIONAL) and name != "expected"
        }
        known = [*named, "expected", "judge"] if self.judge_parameter else [*named, "expected"]
        if not any(option.kind is option.VAR_KEYWORD for option in parameters.values()):
            for name in given:
                if name not in named:
                    raise InputError(f"{scorer} has no option {name!r}; {suggest(name, known)}")
        for name, option in named.items():
            if option.default is option.empty and name not in given:
                raise InputError(f"{scorer} needs the option {name!r}")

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
            what = f"the option {name!r} of {self._rule.scorer}"
            raise InputError(f"{what} must be {kind.__name__}, not {value!r:.60}") from None


def is_annotated(parameter: Parameter | None, kind: type) -> bool:
    """Also as `kind | None`, and as text, whose names may have been imported for type checkers alone."""
    annotation = parameter and parameter.annotation
    if isinstance(annotation, str):
        return re.search(rf"\b{kind.__name__}\b", annotation) is not None
    return kind in (annotation, *get_args(annotation))


def _annotation(option: Parameter) -> object:
    return type(option.default) if option.annotation is option.empty else option.annotation
