"""Why a value does not fit its type, in words for someone who writes YAML."""

from typing import Any

from msgspec import inspect

from abgate.config.document import Plain
from abgate.errors import suggest

_MAPPING = "a mapping of keys to values"
_WORDS: dict[type, str] = {
    inspect.StrType: "text",
    inspect.BoolType: "true or false",
    inspect.IntType: "a whole number",
    inspect.FloatType: "a number",
    inspect.VarTupleType: "a list",
    inspect.DictType: _MAPPING,
    inspect.StructType: _MAPPING,
}
_BOUNDS = {"ge": "at least", "gt": "above", "le": "at most", "lt": "below"}


def explain(node: object, annotation: Any, *, with_bounds: bool) -> str:
    """The error message. It quotes the value only if the type is not text, which may be a credential."""
    info = inspect.type_info(annotation)
    choices = info.types if isinstance(info, inspect.UnionType) else (info,)
    wanted = [each for each in choices if not isinstance(each, inspect.NoneType)]
    message = f"must be {' or '.join(_describe(each, with_bounds) for each in wanted)}"
    match wanted[0], node:
        case inspect.LiteralType(values=words), str(text) if len(wanted) == 1:
            return f"{text[:40]!r} is not known; {suggest(text[:40].lower(), map(str, words))}"
        case inspect.StrType(), "":
            return "must not be empty"
        case inspect.StrType(max_length=int(longest)), str(text) if len(text) > longest:
            return f"must be at most {longest:,} characters long"
        case inspect.StrType(), str():
            return "must not hold a line break or another control character"
        case inspect.StrType(), bool() | float():
            return f"{message}; put it in quotes"
        case inspect.IntType() | inspect.FloatType() | inspect.BoolType() | inspect.LiteralType(), str(text):
            return f"{message}, not {text[:40]!r}"
        case _, Plain(text) if ":" in text:
            return f"{message}; put a plain space, not a no-break one or none, after each ':'"
    return message


def _describe(kind: inspect.Type, with_bounds: bool) -> str:
    if isinstance(kind, inspect.LiteralType):
        return " or ".join(map(repr, kind.values))
    limits = {words: getattr(kind, bound, None) for bound, words in _BOUNDS.items()}
    bounds = " and ".join(f"{words} {limit:,}" for words, limit in limits.items() if limit is not None)
    return f"{_WORDS[type(kind)]} ({bounds})" if bounds and with_bounds else _WORDS[type(kind)]
