"""Whose request this is: the key that the split goes by."""

from hashlib import blake2b

from abgate.evidence.records import KeyedBy
from abgate_hooks import Exchange


def unit_key(exchange: Exchange, assign_by: str) -> tuple[str, KeyedBy, bool]:
    """The key, what it is made of, and whether it is the key that `assign_by` asks for."""
    by_request = assign_by == "request_id"
    if by_request:
        if exchange.dialect.is_bound_to_prompt(exchange.document.fields) and (key := _conversation(exchange)):
            return key, "conversation", True
    elif named := _named_key(exchange, assign_by):
        return *named, True
    return exchange.request_id, "request_id" if exchange.id_is_callers else "generated_id", by_request


def unit_hash(key: str, salt: bytes) -> str:
    """What is stored in the key's place."""
    return blake2b(key.encode(errors="surrogatepass"), digest_size=8, salt=salt).hexdigest()


def _named_key(exchange: Exchange, assign_by: str) -> tuple[str, KeyedBy] | None:
    keyed_by: KeyedBy
    match assign_by:
        case "user":
            key, keyed_by = exchange.dialect.user(exchange.document.fields), "user"
        case "consumer":
            key, keyed_by = exchange.consumer, "consumer"
        case "conversation":
            key, keyed_by = _conversation(exchange), "conversation"
        case _:
            key, keyed_by = exchange.request.headers.get(assign_by.partition(":")[2].strip()), "header"
    return (key, keyed_by) if key else None


def _conversation(exchange: Exchange) -> str | None:
    dialect, fields = exchange.dialect, exchange.document.fields
    opening = dialect.opening(fields)
    return opening and f"{exchange.consumer or ''}\0{dialect.user(fields) or ''}\0{opening}"
