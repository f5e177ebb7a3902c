"""The scorer that holds an answer against a JSON Schema.

jsonschema searches with `re`, which has no time-out and no `\\p{L}`, and holds the GIL while it backtracks.
So every keyword that has a pattern is handled here, with `regex`.
"""

import json
from collections.abc import Callable, Collection, Iterator
from contextvars import ContextVar
from functools import cache, lru_cache
from time import thread_time
from typing import Any

from abgate.scoring.builtin.json_equality import comparable
from abgate.scoring.builtin.structured import as_text, field_of
from abgate.scoring.builtin.text import compiled, search
from abgate.scoring.protocol import Case, Score, ScoreError, scorer

MAX_CPU_SECONDS = 5.0

Keyword = Callable[[Any, Any, Any, Any], Any]  # jsonschema's: validator, value, instance and schema

_deadline: ContextVar[float] = ContextVar("deadline")


class _MatchedPatterns(dict[str, Any]):
    """Takes the place of `patternProperties`. jsonschema finds it empty, but a `$ref` can lead through it."""

    def __init__(self, by_pattern: dict[str, Any], matched: Collection[tuple[str, str]]) -> None:
        self._by_pattern = by_pattern
        self.by_name: dict[str, list[Any]] = {}
        for pattern, name in matched:
            if pattern in by_pattern:
                self.by_name.setdefault(name, []).append(by_pattern[pattern])

    def __missing__(self, pattern: str) -> Any:
        return self._by_pattern[pattern]


def _check_schema(expected: str | None, schema: Any = None) -> None:
    if schema is None and not expected:
        raise ValueError("give a JSON Schema as `schema`")
    _checked_patterns(as_text(expected if schema is None else schema))


@scorer("json_schema", check=_check_schema)
def json_schema(case: Case, output: str, *, schema: Any = None) -> Score:
    from jsonschema.exceptions import best_match

    try:
        value = field_of(output, "")
    except LookupError as missing:
        return Score(False, reason=str(missing))
    _deadline.set(thread_time() + MAX_CPU_SECONDS)
    text = as_text(case.expected if schema is None else schema)
    patterns = _checked_patterns(text)
    names = set(_property_names(value)) if patterns else ()
    matched = frozenset((pattern, name) for pattern in patterns for name in names if _matches(pattern, name))
    error = best_match(_validator(text, matched).iter_errors(value))
    return Score(True) if error is None else Score(False, reason=f"{error.json_path}: {error.message:.300}")


@lru_cache(maxsize=64)
def _checked_patterns(text: str) -> Collection[str]:
    """The patterns of the schema's `patternProperties`. Raises ValueError if it could judge no answer."""
    from jsonschema import SchemaError

    try:
        schema = json.loads(text)
        draft = _draft(schema)
        draft.check_schema(schema, format_checker=None)
    except (ValueError, TypeError, RecursionError, SchemaError) as error:
        raise ValueError(f"not a JSON Schema: {getattr(error, 'message', error)}") from None
    parts = _subschemas(schema, draft)
    patterns = {pattern for part in parts for pattern in part.get("patternProperties", ())}
    for pattern in patterns | {part["pattern"] for part in parts if "pattern" in part}:
        compiled(pattern)
    return patterns


@lru_cache(maxsize=16)
def _validator(text: str, matched: frozenset[tuple[str, str]]) -> Any:
    """`matched` pairs each pattern with the answer's property names that it matches.

    Those names are declared in `properties`, which means the same to `additionalProperties` and
    `unevaluatedProperties` and leaves them nothing to search for.
    """
    from referencing import Registry

    schema = json.loads(text)
    draft = _draft(schema)
    for part in _subschemas(schema, draft):
        part.pop("$schema", None)  # or jsonschema would go back to its own keywords there
        if "patternProperties" in part:
            part["patternProperties"] = patterns = _MatchedPatterns(part["patternProperties"], matched)
            part["properties"] = {name: {} for name in patterns.by_name} | part.get("properties", {})
    return _guarded(draft)(schema, registry=Registry())  # an empty registry fetches nothing


def _draft(schema: Any) -> Any:
    from jsonschema import Draft202012Validator, validators

    return validators.validator_for(schema, Draft202012Validator)


def _subschemas(schema: Any, draft: Any) -> list[dict[str, Any]]:
    """Every part of the schema, with those that only a reference leads to."""
    from jsonschema.validators import validator_for
    from referencing import Registry
    from referencing.exceptions import Unresolvable
    from referencing.jsonschema import specification_with

    specification = specification_with(draft.ID_OF(draft.META_SCHEMA))
    parts: dict[int, dict[str, Any]] = {}
    unvisited = [(schema, Registry().resolver_with_root(specification.create_resource(schema)))]
    while unvisited:
        part, resolver = unvisited.pop()
        if not isinstance(part, dict) or id(part) in parts:
            continue
        parts[id(part)] = part
        unvisited += [
            (child, resolver.in_subresource(specification.create_resource(child)))
            for child in specification.subresources_of(part)
            if isinstance(child, dict)
        ]
        for reference in (part[key] for key in ("$ref", "$dynamicRef") if key in part):
            try:
                resolved = resolver.lookup(reference)
                unvisited.append((resolved.contents, resolved.resolver))
            except Unresolvable:
                drafts_own = {"$schema": reference.partition("#")[0]}  # jsonschema carries those
                if validator_for(drafts_own, default=None) is None:  # type: ignore[arg-type]
                    raise ValueError(f"the $ref {reference!r} leads to no part of the schema") from None
    return list(parts.values())


@cache
def _guarded(draft: Any) -> Any:
    """The draft's validator, in which no keyword takes long and each looks at the deadline first."""
    from jsonschema import ValidationError, validators

    def pattern(validator: Any, wanted: str, instance: Any, schema: Any) -> Iterator[ValidationError]:
        if isinstance(instance, str) and not search(wanted, instance):
            yield ValidationError(f"{instance!r} does not match {wanted!r}")

    def by_name(validator: Any, patterns: _MatchedPatterns, instance: Any, schema: Any) -> Iterator[Any]:
        for name in instance if isinstance(instance, dict) else ():
            for subschema in patterns.by_name.get(name, ()):
                yield from validator.descend(instance[name], subschema, path=name)

    def unique(validator: Any, wanted: bool, instance: Any, schema: Any) -> Iterator[ValidationError]:
        # jsonschema compares every pair of objects.
        if wanted and isinstance(instance, list) and len(set(map(comparable, instance))) < len(instance):
            yield ValidationError("has an item more than once")

    def timed(keyword: Keyword) -> Keyword:
        def check(*arguments: Any) -> Any:
            _check_deadline()
            return keyword(*arguments)

        return check

    keywords = {**draft.VALIDATORS, "pattern": pattern, "patternProperties": by_name, "uniqueItems": unique}
    timed_keywords = {name: timed(keyword) for name, keyword in keywords.items()}
    return validators.extend(draft, timed_keywords)  # type: ignore[no-untyped-call]


def _matches(pattern: str, name: str) -> bool:
    _check_deadline()
    return search(pattern, name) is not None


def _check_deadline() -> None:
    if thread_time() > _deadline.get():
        raise ScoreError(
            f"checking the answer took over {MAX_CPU_SECONDS:g} s", summary="the scorer timed out"
        )


def _property_names(value: object) -> Iterator[str]:
    if isinstance(value, dict):
        yield from value
        value = list(value.values())
    if isinstance(value, list):
        for member in value:
            yield from _property_names(member)
