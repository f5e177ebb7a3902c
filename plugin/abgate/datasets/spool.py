"""A copy of a dataset's rows, so that a run keeps the cases that it began with while the file is edited."""

import marshal
import weakref
from collections.abc import Iterable, Iterator
from itertools import islice
from tempfile import SpooledTemporaryFile
from typing import Generic, TypeVar

T = TypeVar("T")

_IN_MEMORY = 1 << 20  # bytes; more than this go to a file that has no name
_BATCH = 64


class Spool(Generic[T]):
    """Plain values that can be read any number of times, in memory that does not grow with them."""

    def __init__(self, items: Iterable[T]) -> None:
        self._file = SpooledTemporaryFile(_IN_MEMORY)  # noqa: SIM115 - it lasts as long as this does
        weakref.finalize(self, self._file.close)
        self._sizes = []
        remaining = iter(items)
        while batch := list(islice(remaining, _BATCH)):
            self._sizes.append(self._file.write(marshal.dumps(batch)))

    def __iter__(self) -> Iterator[T]:
        position = 0
        for size in self._sizes:
            self._file.seek(position)
            position += size
            yield from marshal.loads(self._file.read(size))
