"""What is wrong with a config, and where."""

from collections.abc import Collection, Iterable, Iterator
from typing import NamedTuple

from abgate.errors import InputError, suggest

Key = tuple[str | int, ...]  # the path from the top of the file to a value
Finding = tuple[Key, str]

_LONGEST_NAME = 200
_MAX_COMPARISONS = 20_000  # or thousands of typos among thousands of names would take minutes


class Problem(NamedTuple):
    file: str
    line: int | None
    key: Key
    message: str

    def __str__(self) -> str:
        place = self.file if self.line is None else f"{self.file}:{self.line}"
        text = ": ".join(filter(None, (place, format_key(self.key), self.message)))
        return "".join(letter if letter.isprintable() else repr(letter)[1:-1] for letter in text)


class ConfigError(InputError):
    """Every problem of a config at once."""

    def __init__(self, problems: Iterable[Problem]) -> None:
        self.problems = sorted(problems, key=lambda problem: problem.line or 0)
        lines = [str(problem) for problem in self.problems]
        super().__init__(lines[0] if len(lines) == 1 else "\n  ".join([f"{len(lines)} problems:", *lines]))


class Findings:
    """Collects a config's problems, leaving out those that are only a consequence of another.

    An invalid value is replaced by a placeholder, called a blank, so that the rest can still be checked.
    Problems at a blank key, or `judged_from` one, are suppressed.
    """

    def __init__(self) -> None:
        self._found: list[Finding] = []
        self._blanks: set[Key] = set()
        self._holders: set[Key] = set()
        self._comparisons = 0

    def __iter__(self) -> Iterator[Finding]:
        return iter(self._found)

    def within(self, key: Key) -> list[Finding]:
        """The findings at or below `key`, with keys relative to it."""
        return [(place[len(key) :], message) for place, message in self._found if place[: len(key)] == key]

    def add(self, key: Key, message: str, *, judged_from: Iterable[Key] = ()) -> None:
        if not self.is_blank(key) and not any(map(self.is_blank, judged_from)):
            self._found.append((key, message))

    def reject(self, key: Key, message: str) -> None:
        """Report a value that cannot be used."""
        self.add(key, message)
        self.leave_blank(key)

    def leave_blank(self, key: Key) -> None:
        self._blanks.add(key)
        self._holders.update(key[:length] for length in range(len(key) + 1))

    def holds_blank(self, key: Key) -> bool:
        return key in self._holders

    def is_blank(self, key: Key) -> bool:
        return any(key[:length] in self._blanks for length in range(len(key) + 1))

    def refer(self, key: Key, kind: str, name: str, known: Collection[str], *, declared_at: Key) -> None:
        """Report `name` unless it is one of `known`."""
        if name not in known and not self.is_blank(key):
            self.add(key, f"there is no {kind} {name!r}{self._hint(name, known)}", judged_from=[declared_at])

    def _hint(self, name: str, known: Collection[str]) -> str:
        if len(known) > 20:
            if self._comparisons > _MAX_COMPARISONS:
                return ""
            self._comparisons += len(known)
        in_another_case = [each for each in known if each.casefold() == name.casefold()]
        return f"; {suggest(in_another_case[0] if in_another_case else name, known)}"


def format_key(key: Key) -> str:
    steps = (f"[{step}]" if isinstance(step, int) else f".{step[:_LONGEST_NAME]}" for step in key)
    return "".join(steps).removeprefix(".")
