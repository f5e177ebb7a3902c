"""JSON that is opened only as far as needed, so that all else is forwarded byte for byte.

msgspec refuses half an emoji (a lone surrogate), which JavaScript sends when it cuts a string,
and a byte-order mark. The standard library takes over for such text, and only for that, since it is slow.
Every function raises ValueError on what is not JSON.
"""

import json
import re
from codecs import BOM_UTF8
from math import isfinite
from typing import Any

import msgspec
from msgspec import Raw

Fields = dict[str, Raw]
Source = bytes | Raw

_decode_fields = msgspec.json.Decoder(Fields).decode
_decode_objects = msgspec.json.Decoder(list[Fields]).decode
_decode = msgspec.json.Decoder().decode
_encode = msgspec.json.Encoder().encode
_DECODE_ERRORS = (msgspec.DecodeError, UnicodeDecodeError, RecursionError)
_SURROGATE = re.compile(rb"\\u[dD][89a-fA-F]")
_TOO_DEEP = "it is nested too deeply"
MAX_VALUES = 500_000
_MAX_BYTES_FOR_STDLIB = 16 << 20  # it takes ten times the memory of the text, and a second for 40 MiB


class TooCostly(ValueError):
    """JSON that would take too long, or too much memory, to read."""


def check_size(source: bytes) -> None:
    """Refuse JSON of very many small values: decoded, it would take seconds, and 30 times its size."""
    if len(source) <= 2 * MAX_VALUES or _most_values_in(source) <= MAX_VALUES:
        return
    unescaped = source.replace(b"\\\\", b"").replace(b'\\"', b"")
    too_many_strings = unescaped.count(b'"') > 4 * MAX_VALUES  # more than a key and a string for each
    if too_many_strings or _most_values_in(b"".join(unescaped.split(b'"')[::2])) > MAX_VALUES:
        raise TooCostly(f"holds over {MAX_VALUES:,} JSON values")


def _most_values_in(source: bytes) -> int:
    return source.count(b",") + source.count(b"[") + source.count(b"{")


def fields(source: Source) -> Fields:
    """An object's members, each still encoded."""
    try:
        return _decode_fields(source)
    except _DECODE_ERRORS as error:
        if len(source) > _MAX_BYTES_FOR_STDLIB and _needs_stdlib(bytes(source)):
            raise TooCostly(
                f"is over {_MAX_BYTES_FOR_STDLIB >> 20} MiB and not strict JSON: {error}"
            ) from None
        return _as_fields(_decode_with_stdlib(source, error))


def objects(source: Source) -> list[Fields]:
    """The members of each object in an array."""
    try:
        return _decode_objects(source)
    except _DECODE_ERRORS as error:
        items = _decode_with_stdlib(source, error)
    if not isinstance(items, list):
        raise ValueError("expected an array")
    return [_as_fields(item) for item in items]


def value(source: Source | None) -> Any:
    if source is None:
        return None
    try:
        return _decode(source)
    except _DECODE_ERRORS as error:
        return _decode_with_stdlib(source, error)


def encode(data: object) -> bytes:
    try:
        return _encode(data)
    except (UnicodeEncodeError, RecursionError):
        return _encode_leniently(data)


def raw(data: object) -> Raw:
    return Raw(encode(data))


def opens_with(source: Raw | None, characters: bytes) -> bool:
    """Tell a value's type by its first character, without reading it."""
    return source is not None and memoryview(source)[0] in characters


def _as_fields(data: object) -> Fields:
    if not isinstance(data, dict):
        raise ValueError("expected an object")
    return {name: raw(member) for name, member in data.items()}


def _needs_stdlib(text: bytes) -> bool:
    return text.startswith(BOM_UTF8) or bool(_SURROGATE.search(text))


def _decode_with_stdlib(source: Source, error: Exception) -> Any:
    if _needs_stdlib(text := bytes(source)):
        return _decode_leniently(text)
    raise ValueError(_TOO_DEEP if isinstance(error, RecursionError) else str(error)) from None


def _decode_leniently(source: Source) -> Any:
    try:
        return json.loads(bytes(source), parse_float=_finite, parse_constant=_finite)
    except RecursionError:
        raise ValueError(_TOO_DEEP) from None


def _encode_leniently(data: object) -> bytes:
    try:
        return json.dumps(data, default=_decode_leniently, ensure_ascii=False).encode(
            errors="backslashreplace"
        )
    except RecursionError:
        raise ValueError(_TOO_DEEP) from None


def _finite(text: str) -> float:
    """What is not finite would be written back as null."""
    if not isfinite(number := float(text)):
        raise ValueError(f"{text[:40]} is not a finite number")
    return number
