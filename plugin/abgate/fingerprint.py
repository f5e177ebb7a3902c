"""Short, stable names for what was tested, so that no verdict mixes revisions."""

import msgspec
from xxhash import xxh3_64_hexdigest


def fingerprint(*parts: object) -> str:
    """A hash that is equal for equal values, whatever the order of their keys."""
    return xxh3_64_hexdigest(msgspec.json.encode(parts, order="sorted", enc_hook=str))
