"""Reading a request's segments."""

from collections.abc import Mapping

from abgate.store.database import as_json, storable
from abgate_hooks import Exchange, rawjson

MAX_LENGTH = 100  # of a value
UNKNOWN = "unknown"


def read_segments(exchange: Exchange, sources: Mapping[str, str]) -> str:
    """As JSON: each segment's value, by its name."""
    return as_json({name: _as_text(_read(exchange, source)) for name, source in sources.items()})


def _read(exchange: Exchange, source: str) -> object:
    if source == "consumer":
        return exchange.consumer
    if source.startswith("header:"):
        return exchange.request.headers.get(source.removeprefix("header:").strip())
    metadata = exchange.document.get("metadata")
    return metadata.get(source.removeprefix("metadata.")) if isinstance(metadata, dict) else None


def _as_text(value: object) -> str:
    if isinstance(value, int | float):
        value = rawjson.encode(value).decode()
    return (storable(value.strip()[:MAX_LENGTH]) if isinstance(value, str) else "") or UNKNOWN
