"""A request's unit: the key that the split hashes."""

from hashlib import blake2b

from abgate.evidence.records import KeyedBy
from abgate_hooks import Exchange

# Keys are truncated: a Python string can take four bytes a character, far more than the request did.
_LONGEST_KEY = 1 << 22
_LONGEST_KEPT_KEY = 4096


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


def canary_key(key: str, unit: str) -> str:
    """What the exchange keeps of the key while its request is in flight."""
    return key if len(key) <= _LONGEST_KEPT_KEY else unit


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
    return (key[:_LONGEST_KEY], keyed_by) if key else None


def _conversation(exchange: Exchange) -> str | None:
    dialect, fields = exchange.dialect, exchange.document.fields
    opening, user = (
        (text or "")[:_LONGEST_KEY] for text in (dialect.conversation_key(fields), dialect.user(fields))
    )
    return opening and f"{exchange.consumer or ''}\0{user}\0{opening}"
