"""The config's JSON Schema, generated from the settings so that the two cannot differ."""

from functools import cache
from typing import Any

import msgspec

from abgate.config import settings

Schema = dict[str, Any]


@cache
def config_schema() -> Schema:
    generated = msgspec.json.schema(settings.Settings)
    sections = {name: _section(name, section) for name, section in generated["$defs"].items()}
    top = sections.pop("Settings")
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **top, "$defs": sections}


def _section(name: str, generated: Schema) -> Schema:
    required = getattr(settings, name).required
    properties = generated["properties"]
    takes_options = properties.pop("options", None) is not None
    return {
        **generated,
        "properties": {key: _property(value, key in required) for key, value in properties.items()},
        "required": list(required),
        "additionalProperties": takes_options,
    }


def _property(generated: Schema, required: bool) -> Schema:
    """A key that is left out is None in the settings, but null is not worth offering in a file."""
    schema = dict(generated)
    if required or schema.get("default") in (None, "", [], (), {}) or "$ref" in schema:
        schema.pop("default", None)
    choices = [choice for choice in schema.pop("anyOf", ()) if choice.get("type") != "null"]
    if len(choices) > 1 and any("type" not in choice for choice in choices):
        return schema | {"anyOf": choices}
    for choice in choices:
        schema |= choice
    if len(choices) > 1:
        schema["type"] = [choice["type"] for choice in choices]
    return schema
