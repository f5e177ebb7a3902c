import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from jsonschema import Draft202012Validator

from abgate import Case
from abgate.errors import InputError
from abgate.scoring.builtin import schema as schemas
from abgate.scoring.builtin import text
from abgate.scoring.protocol import ScoreError
from tests.scoring.rules import score

RUNAWAY = {"patternProperties": {"^(a|aa)+$": {}}}


async def against(schema, value):
    return await score("json_schema", None, json.dumps(value), schema=schema)


async def test_a_schema_says_where_the_answer_breaks_it():
    schema = {"properties": {"code": {"type": "string", "pattern": "^P[0-3]$"}}, "required": ["code"]}
    assert (await score("json_schema", None, '```json\n{"code": "P1"}\n```', schema=schema)).passed
    assert (await against(schema, {"code": "P9"})).reason.startswith("$.code: ")


async def test_patterns_know_unicode_classes():
    letters = r"^\p{L}+$"
    schema = {"patternProperties": {letters: {"pattern": letters}}, "additionalProperties": False}
    assert (await against(schema, {"имя": "Åse"})).passed
    assert not (await against(schema, {"имя": "R2"})).passed
    assert not (await against(schema, {"r2": "Åse"})).passed


@pytest.mark.parametrize(
    ("schema", "message"),
    [
        ({"type": "text"}, "not a JSON Schema"),
        ({"items": {"pattern": "("}}, "not a regular expression"),
        ({"patternProperties": {"(": {}}}, "not a regular expression"),
        ({"properties": {"a": {"$ref": "#/$defs/absent"}}}, "leads to no part"),
        ({"$ref": "#/parts/a", "parts": {"a": {"$ref": "#/parts/b"}}}, "'#/parts/b' leads to no part"),
        ({"$ref": "http://127.0.0.1:9/other.json"}, "leads to no part"),
    ],
)
async def test_a_schema_that_could_judge_no_answer_is_refused_before_any(schema, message):
    with pytest.raises(InputError, match=message):
        await against(schema, {})


@pytest.mark.parametrize(
    "schema",
    [
        {"$defs": {"n": {"type": "integer"}}, "items": {"$ref": "#/$defs/n"}},
        {"$defs": {"n": {"$anchor": "n", "type": "integer"}}, "items": {"$ref": "#n"}},
        {"$id": "urn:a", "$defs": {"n": {"$id": "urn:n", "type": "integer"}}, "items": {"$ref": "urn:n"}},
        {"$schema": "http://json-schema.org/draft-04/schema#", "items": [{"type": "integer"}]},
        {"items": {"$ref": "http://json-schema.org/draft-07/schema#/definitions/nonNegativeInteger"}},
        {"patternProperties": {"a": {"type": "integer"}}, "items": {"$ref": "#/patternProperties/a"}},
        {"items": {"type": "integer"}, "default": {"$ref": "no reference"}},
    ],
)
async def test_references_that_resolve_are_followed(schema):
    assert (await against(schema, [1])).passed and not (await against(schema, ["1"])).passed


@pytest.mark.parametrize(
    "schema",
    [
        RUNAWAY,
        {**RUNAWAY, "additionalProperties": False},
        {"allOf": [RUNAWAY], "unevaluatedProperties": False},
        {"propertyNames": {"$schema": "http://json-schema.org/draft-07/schema#", "pattern": "^(a|aa)+$"}},
    ],
)
async def test_a_pattern_that_backtracks_is_given_up_on(schema, monkeypatch):
    monkeypatch.setattr(text, "SEARCH_TIMEOUT", 0.05)
    with pytest.raises(ScoreError, match="simplify the pattern"):
        await against(schema, {"a" * 80 + "!": 1})


async def test_a_schema_that_branches_without_end_is_given_up_on(monkeypatch):
    monkeypatch.setattr(schemas, "MAX_CPU_SECONDS", 0.05)
    branch = {"type": "array", "items": {"$ref": "#"}}
    with pytest.raises(ScoreError, match="took over"):
        await against({"anyOf": [branch, branch]}, json.loads("[" * 40 + "1" + "]" * 40))


async def test_many_objects_are_told_apart_in_one_pass():
    objects = [{"n": n} for n in range(20_000)]
    assert (await against({"uniqueItems": True}, [*objects, {"n": True}])).passed
    assert not (await against({"uniqueItems": True}, [*objects, {"n": 1.0}])).passed


NAMES = st.sampled_from(["a", "ab", "b"])
LEAVES = st.sampled_from([True, False, {"type": "integer"}, {"type": "object"}])
SCHEMAS = st.recursive(
    LEAVES,
    lambda inner: st.fixed_dictionaries(
        {},
        optional={
            "properties": st.dictionaries(NAMES, inner),
            "patternProperties": st.dictionaries(st.sampled_from(["^a", "b$"]), inner),
            "additionalProperties": inner,
            "unevaluatedProperties": inner,
            "anyOf": st.lists(inner, min_size=1, max_size=2),
        },
    ),
    max_leaves=6,
)


@settings(max_examples=150, derandomize=True, deadline=None)
@given(SCHEMAS, st.recursive(st.just(1), lambda inner: st.dictionaries(NAMES, inner), max_leaves=4))
def test_property_patterns_mean_what_they_do_to_jsonschema(schema, value):
    found = schemas.json_schema(Case(), json.dumps(value), schema=schema)
    assert found.passed == Draft202012Validator(schema).is_valid(value)
