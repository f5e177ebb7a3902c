"""A sign-in that every process can check: an expiry and a random id, signed with the person's token."""

import hmac
from collections.abc import Mapping
from dataclasses import dataclass
from secrets import token_hex
from time import time

from abgate.admin.auth import matches
from abgate.admin.roles import Person

COOKIE = "abgate_session"
LIFETIME = 12 * 3600  # seconds


@dataclass(frozen=True)
class Session:
    person: Person
    id: str
    expires_at: int
    csrf: str


def new_cookie(token: str) -> str:
    claim = f"{int(time()) + LIFETIME}.{token_hex(16)}"
    return f"{claim}.{_signature(token, 'session', claim)}"


def read_cookie(cookie: str, people: Mapping[str, Person]) -> Session | None:
    """None if it has expired, or was not signed with the token of any of `people`."""
    claim, _, signature = cookie.rpartition(".")
    for token, person in people.items():
        if matches(signature, _signature(token, "session", claim)):
            expiry, session_id = claim.split(".")
            session = Session(person, session_id, int(expiry), _signature(token, "csrf", claim))
            return session if time() < session.expires_at else None
    return None


def _signature(token: str, purpose: str, text: str) -> str:
    key, message = (each.encode(errors="surrogatepass") for each in (token, f"abgate {purpose} {text}"))
    return hmac.digest(key, message, "sha256").hex()
