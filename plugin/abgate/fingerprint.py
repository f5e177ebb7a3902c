"""Short, stable names for what was tested, so that no verdict mixes revisions."""

import msgspec
from xxhash import xxh3_64_hexdigest


def fingerprint(*parts: object) -> str:
    """The same for equal values, in whatever order their keys stand."""
    return xxh3_64_hexdigest(msgspec.json.encode(parts, order="sorted", enc_hook=str))
