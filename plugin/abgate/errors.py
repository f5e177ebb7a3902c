"""The mistakes that a user can mend. They are shown as a message, never as a traceback."""

from collections.abc import Collection, Iterable


class InputError(ValueError):
    """Something that the user gave is wrong. The message says what, where, and what to do."""


class NotFoundError(InputError):
    """What the user named does not exist."""


class ConflictError(InputError):
    """What the user asked for does not fit the present state."""


class ForbiddenError(InputError):
    """The role or the config does not allow what the user asked for."""


class BusyError(InputError):
    """Too much of the same work is under way. It can be asked for again later."""


class StoreError(Exception):
    """The store cannot be used just now."""


def suggest(name: str, known: Iterable[str]) -> str:
    """The end of a message about an unknown name: the nearest known one, or else the choices."""
    from difflib import get_close_matches

    choices = sorted(known)
    if nearest := get_close_matches(name, choices, n=1):
        return f"did you mean {nearest[0]!r}?"
    if not choices:
        return "none is declared"
    return f"choose from {', '.join(choices[:12])}{', ...' if len(choices) > 12 else ''}"


def require_choice(kind: str, name: str, known: Collection[str]) -> None:
    if name not in known:
        choices = f"choose from {', '.join(sorted(known))}" if known else "none is declared"
        raise InputError(f"there is no {kind} {name!r}; {choices}")
