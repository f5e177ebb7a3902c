"""A postgresql:// address as psql takes it, made into one that asyncpg takes.

asyncpg sends every parameter that it does not know to the server, which refuses libpq's own.
"""

import ssl
from typing import NamedTuple
from urllib.parse import unquote, urlencode

from abgate.errors import StoreError

# abgate finds a dead connection by its own time limits, and these change nothing else.
_NOT_NEEDED = (
    "keepalives",
    "keepalives_idle",
    "keepalives_interval",
    "keepalives_count",
    "tcp_user_timeout",
    "sslcompression",
    "client_encoding",
)
# The values that asyncpg's behaviour satisfies. To ignore another would give less than the address demands.
_SATISFIED = {
    "channel_binding": ("prefer", "disable"),
    "gssencmode": ("prefer", "disable"),
    "gssdelegation": ("0",),
    "load_balance_hosts": ("disable",),
    "sslcertmode": ("allow",),
    "sslsni": ("1",),
}


class Address(NamedTuple):
    dsn: str
    connect_seconds: float


def read_address(address: str) -> Address:
    base, _, query = address.partition("?")
    pairs = (pair.partition("=") for pair in query.split("&") if pair)
    parameters = {unquote(name): unquote(value) for name, _, value in pairs}  # to libpq, + is no space
    for name in _NOT_NEEDED:
        parameters.pop(name, None)
    for name, values in _SATISFIED.items():
        if parameters.pop(name, values[0]) not in values:
            raise StoreError(
                f"the PostgreSQL driver supports only {name}={' or '.join(values)}; "
                f"remove {name} from the store's address"
                + (", and let sslmode=verify-full check the server" if name == "channel_binding" else "")
            )
    parameters.setdefault("application_name", parameters.pop("fallback_application_name", "abgate"))
    if parameters.get("sslrootcert") == "system" and (bundle := ssl.get_default_verify_paths().cafile):
        parameters = {"sslmode": "verify-full", **parameters, "sslrootcert": bundle}
    try:
        connect_seconds = int(parameters.pop("connect_timeout", "0"))
    except ValueError:
        raise StoreError("connect_timeout in the store's address must be a whole number of seconds") from None
    return Address(f"{base}?{urlencode(parameters)}", connect_seconds)
