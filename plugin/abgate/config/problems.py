"""What is wrong with a config, and where."""

from collections.abc import Iterable
from typing import NamedTuple

from abgate.errors import InputError

Key = tuple[str | int, ...]  # the way from the top of the file to a value
Finding = tuple[Key, str]


class Problem(NamedTuple):
    file: str
    line: int | None
    key: Key
    message: str

    def __str__(self) -> str:
        place = self.file if self.line is None else f"{self.file}:{self.line}"
        return ": ".join(filter(None, (place, spell(self.key), self.message)))


class ConfigError(InputError):
    """Every problem of a config at once."""

    def __init__(self, problems: Iterable[Problem]) -> None:
        self.problems = sorted(problems, key=lambda problem: problem.line or 0)
        lines = [str(problem) for problem in self.problems]
        super().__init__(lines[0] if len(lines) == 1 else "\n  ".join([f"{len(lines)} problems:", *lines]))


def spell(key: Key) -> str:
    return "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in key).removeprefix(".")


def below(key: Key, findings: Iterable[Finding]) -> Iterable[Finding]:
    return (((*key, *rest), message) for rest, message in findings)
