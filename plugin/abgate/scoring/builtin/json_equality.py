"""Equality of JSON values, which is not Python's: there, `True` equals `1`."""

from collections.abc import Hashable


def comparable(value: object) -> Hashable:
    """A key that two values share exactly when they are equal as JSON. `1` equals `1.0`."""
    if isinstance(value, dict):
        return frozenset((name, comparable(member)) for name, member in value.items())
    if isinstance(value, list | tuple):
        return tuple(map(comparable, value))
    return (bool, value) if isinstance(value, bool) else value
