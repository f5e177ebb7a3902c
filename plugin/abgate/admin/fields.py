"""From the text of an address or a form to the typed fields of a Struct."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import cache, reduce
from operator import or_
from types import NoneType, UnionType
from typing import Any, Union, get_args, get_origin

import msgspec
from msgspec import Struct
from msgspec.inspect import CollectionType, FloatType, IntType, StrType, Type, type_info
from multidict import MultiMapping

from abgate.config.problems import ConfigError, format_key
from abgate.errors import InputError


class FieldError(InputError):
    """Problems by the name of their field, so that a form can show each where it belongs."""

    def __init__(self, problems: Mapping[str, str]) -> None:
        self.problems = dict(problems)
        super().__init__("; ".join(f"{name}: {problem}" for name, problem in problems.items()))


@contextmanager
def problems_at(otherwise: str, **fields: str) -> Iterator[None]:
    """Turn a refusal into a FieldError. `fields` maps keys of the config to the fields of a form."""
    try:
        yield
    except ConfigError as error:
        problems: dict[str, str] = {}
        for problem in error.problems:
            keys = (format_key(problem.key[:length]) for length in range(len(problem.key), 0, -1))
            problems.setdefault(
                next((fields[key] for key in keys if key in fields), otherwise), problem.message
            )
        raise FieldError(problems) from None
    except InputError as error:
        raise FieldError({otherwise: str(error)}) from None


@cache
def fields_of(kind: type[Struct]) -> dict[str, msgspec.structs.FieldInfo]:
    return {field.encode_name: field for field in msgspec.structs.fields(kind)}


def parse_fields(texts: MultiMapping[str], kind: type[Struct]) -> dict[str, Any]:
    """The fields of `kind` that are among the texts. A list takes every text that has its name."""
    values, problems = {}, {}
    is_strict = kind.__struct_config__.forbid_unknown_fields
    for name, field in fields_of(kind).items():
        if name in texts:
            if len(texts.getall(name)) > 1 and is_strict and not is_list(field.type):
                problems[name] = "may be given only once"
            text = texts.getall(name) if is_list(field.type) else texts.getall(name)[-1]
            try:
                values[name] = msgspec.convert(text, _without_none(field.type), strict=False)
            except (msgspec.ValidationError, UnicodeError) as error:
                problems[name] = _requirement(type_info(_without_none(field.type)), text) or str(error)
    if problems:
        raise FieldError(problems)
    return values


def build(values: object, kind: type[Struct]) -> Struct:
    """Raises InputError."""
    if isinstance(values, dict):
        refuse_unknown(values, kind)
    try:
        return msgspec.convert(values, kind)
    except (msgspec.ValidationError, UnicodeError) as error:
        raise InputError(str(error)) from None


def refuse_unknown(names: Iterable[str], kind: type[Struct]) -> None:
    """Where `kind` forbids unknown fields, raise an InputError that lists the valid ones."""
    known = fields_of(kind)
    if kind.__struct_config__.forbid_unknown_fields and (
        unknown := [name for name in names if name not in known]
    ):
        raise InputError(f"there is no field {unknown[0][:100]!r}; choose from {', '.join(known)}")


@cache
def is_list(annotation: Any) -> bool:
    return isinstance(type_info(annotation), CollectionType)


def _without_none(annotation: Any) -> Any:
    """Text has no null, which msgspec would otherwise read into the word."""
    if get_origin(annotation) not in (Union, UnionType):
        return annotation
    return reduce(or_, [each for each in get_args(annotation) if each is not NoneType])


def _requirement(kind: Type, text: str | list[str]) -> str | None:
    """What a field requires, in plainer words than msgspec's. None for an unusual mistake."""
    match kind:
        case IntType() | FloatType():
            bounds = {"at least": kind.ge, "above": kind.gt, "at most": kind.le, "below": kind.lt}
            limits = " and ".join(
                f"{words} {bound:,}" for words, bound in bounds.items() if bound is not None
            )
            number = "a whole number" if isinstance(kind, IntType) else "a number"
            return f"must be {number}, {limits}" if limits else f"must be {number}"
        case StrType(max_length=int(longest)) if len(text) > longest:
            return f"has {len(text):,} characters, and may have {longest:,}"
    return None
