"""JSON that is opened only as far as needed, so that all else is forwarded byte for byte.

msgspec refuses half an emoji (a lone surrogate), which JavaScript sends when it cuts a string.
The standard library takes over for such text. Every function raises ValueError on what is not JSON.
"""

import json
from typing import Any

import msgspec
from msgspec import Raw

Fields = dict[str, Raw]
Source = bytes | Raw

_decode_fields = msgspec.json.Decoder(Fields).decode
_decode_objects = msgspec.json.Decoder(list[Fields]).decode
_decode = msgspec.json.Decoder().decode
_encode = msgspec.json.Encoder().encode
_REFUSED = (msgspec.DecodeError, UnicodeDecodeError, RecursionError)


def fields(source: Source) -> Fields:
    """An object's members, each still encoded."""
    try:
        return _decode_fields(source)
    except _REFUSED:
        return _as_fields(_decode_leniently(source))


def objects(source: Source) -> list[Fields]:
    """The members of each object in an array."""
    try:
        return _decode_objects(source)
    except _REFUSED:
        items = _decode_leniently(source)
    if not isinstance(items, list):
        raise ValueError("expected an array")
    return [_as_fields(item) for item in items]


def value(source: Source | None) -> Any:
    if source is None:
        return None
    try:
        return _decode(source)
    except _REFUSED:
        return _decode_leniently(source)


def encode(data: object) -> bytes:
    try:
        return _encode(data)
    except UnicodeEncodeError:
        return json.dumps(data, default=_decode_leniently).encode()


def raw(data: object) -> Raw:
    return Raw(encode(data))


def opens_with(source: Raw | None, characters: bytes) -> bool:
    """Tell a value's type by its first character, without reading it."""
    return source is not None and memoryview(source)[0] in characters


def _as_fields(data: object) -> Fields:
    if not isinstance(data, dict):
        raise ValueError("expected an object")
    return {name: raw(member) for name, member in data.items()}


def _decode_leniently(source: Source) -> Any:
    try:
        return json.loads(bytes(source), parse_constant=_refuse_constant)
    except RecursionError:
        raise ValueError("it is nested too deeply") from None


def _refuse_constant(name: str) -> None:
    raise ValueError(f"{name} is not a JSON value")
