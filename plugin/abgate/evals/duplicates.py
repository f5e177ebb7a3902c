"""Finding the texts that occur more than once, in eight bytes for each."""

from array import array
from collections import Counter, defaultdict
from collections.abc import Container
from dataclasses import dataclass


class Duplicates:
    def __init__(self) -> None:
        self._hashes: defaultdict[int, array[int]] = defaultdict(lambda: array("q"))

    def note(self, text: str) -> None:
        self._hashes[hash(text) & 0xFF].append(hash(text))  # in parts, each small enough to count

    def found(self) -> Container[str] | None:
        """None if nothing was repeated."""
        counts = (Counter(part).items() for part in self._hashes.values())
        repeated = {value for part in counts for value, times in part if times > 1}
        return _Hashed(repeated) if repeated else None


@dataclass(frozen=True)
class _Hashed:
    hashes: set[int]

    def __contains__(self, text: object) -> bool:
        return hash(text) in self.hashes
