import json

import yaml
from jsonschema import Draft202012Validator

from abgate.config.schema import config_schema
from tests.config.example import DOCS, REFERENCE, edited


def test_the_published_schema_is_current():
    published = json.loads((DOCS / "abgate.schema.json").read_text())
    assert published == config_schema(), "run: abgate check --schema > docs/abgate.schema.json"


def test_the_reference_names_every_key():
    sections = [config_schema(), *config_schema()["$defs"].values()]
    assert [key for section in sections for key in section["properties"] if f"`{key}`" not in REFERENCE] == []


def test_an_editor_accepts_the_example_and_flags_a_typo():
    Draft202012Validator.check_schema(config_schema())
    validator = Draft202012Validator(config_schema())
    quoted = ("expected: 366", 'expected: "366"', "expected: no", 'expected: "no"')
    validator.validate(yaml.safe_load(edited(*quoted)))
    assert not validator.is_valid(yaml.safe_load(edited(*quoted, "assign_by", "asign_by")))
