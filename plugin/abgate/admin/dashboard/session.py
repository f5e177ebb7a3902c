"""A sign-in that no process has to remember: an expiry and a nonce, signed with the admin token."""

import hmac
from secrets import token_hex
from time import time

from abgate.admin.auth import matches

COOKIE = "abgate_session"
LIFETIME = 12 * 3600  # seconds


def new_session(admin_token: str) -> str:
    claim = f"{int(time()) + LIFETIME}.{token_hex(16)}"
    return f"{claim}.{_signature(admin_token, 'session', claim)}"


def is_valid(session: str, admin_token: str) -> bool:
    claim, _, signature = session.rpartition(".")
    is_ours = matches(signature, _signature(admin_token, "session", claim))
    return is_ours and time() < int(claim.partition(".")[0])


def csrf_token(session: str, admin_token: str) -> str:
    return _signature(admin_token, "csrf", session)


def _signature(admin_token: str, purpose: str, text: str) -> str:
    key, message = (each.encode(errors="surrogatepass") for each in (admin_token, f"abgate {purpose} {text}"))
    return hmac.digest(key, message, "sha256").hex()
