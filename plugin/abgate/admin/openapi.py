"""The admin API's description, made from the same types that check its requests."""

from collections.abc import Sequence
from importlib.metadata import version
from inspect import getdoc
from typing import Any

import msgspec

from abgate.admin.operation import ErrorAnswer, Operation
from abgate.admin.roles import REQUIRED_ROLE

Json = dict[str, Any]

_FAILURES = {
    400: "The request is not valid.",
    401: "The token is missing or wrong.",
    403: "The role or the config does not allow it.",
    404: "Something that it names does not exist.",
    409: "It does not fit the present state.",
    413: "The body is too large.",
    429: "Too much of the same work is under way.",
    502: "The model gave no answer.",
    503: "The store cannot be used just now.",
}


def describe(operations: Sequence[Operation], prefix: str) -> Json:
    types = list(
        {
            ErrorAnswer,
            *(each.response_type for each in operations),
            *(each.request_type for each in operations),
        }
        - {None}
    )
    references, components = msgspec.json.schema_components(types, ref_template="#/components/schemas/{name}")
    schemas = dict(zip(types, references, strict=True))
    paths: dict[str, Json] = {}
    for operation in operations:
        paths.setdefault(prefix + operation.path, {})[operation.method.lower()] = _one(
            operation, schemas, components
        )
    return {
        "openapi": "3.1.0",
        "info": {"title": "abgate admin API", "version": version("abgate")},
        "security": [{"token": []}],
        "paths": _without_tuples(paths),
        "components": {
            "schemas": _without_tuples(dict(sorted(components.items()))),
            "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
        },
    }


def _one(operation: Operation, schemas: dict[Any, Json], components: Json) -> Json:
    def content(kind: object) -> Json:
        return {"content": {"application/json": {"schema": schemas[kind]}}}

    successes = {200: "Done.", 202: "Begun."} if operation.is_async else {200: "Done."}
    described: Json = {
        "operationId": operation.handler.__name__,
        "summary": getdoc(operation.handler),
        "description": f"It needs the role {REQUIRED_ROLE[operation.needs]}.",
        "responses": {
            **{
                str(status): {"description": text, **content(operation.response_type)}
                for status, text in successes.items()
            },
            **{
                str(status): {"description": text, **content(ErrorAnswer)}
                for status, text in _FAILURES.items()
            },
        },
    }
    if operation.request_type:
        fields = components[schemas[operation.request_type]["$ref"].rpartition("/")[2]]
        described |= _inputs(operation, fields)
    return described


def _inputs(operation: Operation, fields: Json) -> Json:
    """What the path does not hold is in the query of a GET, and in the body of any other method."""
    in_path = [name for name in fields["properties"] if f"{{{name}}}" in operation.path]
    in_address = fields["properties"] if operation.method == "GET" else in_path
    inputs: Json = {
        "parameters": [
            {
                "name": name,
                "in": "path" if name in in_path else "query",
                "required": name in fields["required"],
                "schema": schema["anyOf"][0] if "anyOf" in schema else schema,  # a query has no null
            }
            for name, schema in fields["properties"].items()
            if name in in_address
        ]
    }
    if in_body := {name: each for name, each in fields["properties"].items() if name not in in_address}:
        required = [name for name in fields["required"] if name in in_body]
        schema = {**fields, "properties": in_body, "required": required}
        inputs["requestBody"] = {
            "required": bool(required),
            "content": {"application/json": {"schema": schema}},
        }
    return inputs


def _without_tuples(schema: Any) -> Any:
    """A pair becomes an array of two, since many OpenAPI tools cannot read `prefixItems`."""
    if isinstance(schema, list):
        return [_without_tuples(item) for item in schema]
    if not isinstance(schema, dict):
        return schema
    plain = {key: _without_tuples(value) for key, value in schema.items()}
    if "prefixItems" in plain:
        plain["items"] = {"anyOf": plain.pop("prefixItems")}
    return plain
