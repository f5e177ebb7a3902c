"""Rows kept aside, so that they can be read again whatever becomes of their source."""

import os
import pickle
import weakref
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from tempfile import SpooledTemporaryFile
from typing import Generic, TypeVar

T = TypeVar("T")

_IN_MEMORY = 1 << 20  # bytes; more than this go to a file that has no name
_BATCH = 64


class Spool(Generic[T]):
    """Values that can be read any number of times, in memory that does not grow with them."""

    def __init__(self, items: Iterable[T] = ()) -> None:
        self._file = SpooledTemporaryFile(_IN_MEMORY)  # noqa: SIM115 - it lasts as long as this does
        weakref.finalize(self, self._file.close)
        self._sizes: list[int] = []
        self.extend(items)

    def extend(self, items: Iterable[T]) -> None:
        remaining = iter(items)
        while batch := list(islice(remaining, _BATCH)):
            self._file.seek(0, os.SEEK_END)
            self._sizes.append(self._file.write(pickle.dumps(batch)))

    def batches(self) -> Iterator[list[T]]:
        position = 0
        for size in self._sizes:
            self._file.seek(position)
            position += size
            yield pickle.loads(self._file.read(size))

    def __iter__(self) -> Iterator[T]:
        return chain.from_iterable(self.batches())
