"""The one task that writes what the request path queues, in batches, each row once."""

import asyncio
import logging
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from secrets import token_hex
from time import monotonic
from traceback import format_tb

from abgate.errors import StoreError
from abgate.evidence.records import Record
from abgate.store import feedback, processes
from abgate.store.batches import write_records
from abgate.store.counting_rules import CountingRules
from abgate.store.database import Database

BATCH_SECONDS = 0.25
_LARGEST_BATCH = 4096
_SHUTDOWN_SECONDS = 20  # to wait for an unavailable store

log = logging.getLogger("abgate.store")


class Writer:
    """Each batch also records this process's heartbeat, and the `generation` that it serves."""

    def __init__(self, database: Database, limit: int) -> None:
        self.process = token_hex(8)
        self.limit = limit
        self.generation: int | None = None
        self.rules = CountingRules()
        self.on_drop: Callable[[int], None] = lambda rows: None
        self._database = database
        self._queue: deque[Record] = deque()
        self._extra_weights: dict[int, int] = {}  # by id, what each large record counts for beyond one row
        self._extra_weight = 0
        self._batch: list[Record] = []
        self._batch_number = 0
        self._finished = 0  # how many records have been written or refused
        self._batch_size = _LARGEST_BATCH
        self._wake = asyncio.Event()
        self._flushed = asyncio.Event()
        self._healthy = True

    @property
    def depth(self) -> int:
        return len(self._queue) + len(self._batch)

    def put(self, record: Record, extra_weight: int = 0) -> None:
        """Never waits. A record that finds the queue full is dropped, and counted."""
        if len(self._queue) + len(self._batch) + self._extra_weight < self.limit:
            self._queue.append(record)
            if extra_weight:
                self._extra_weights[id(record)] = extra_weight
                self._extra_weight += extra_weight
        else:
            self.on_drop(1)

    def wake(self) -> None:
        """Have the next batch written now."""
        self._wake.set()

    async def flush(self, timeout: float = 0.5) -> None:
        """Have what is queued written now, so that a reader finds it. Gives up after `timeout` seconds."""
        self._wake.set()
        with suppress(TimeoutError):
            async with asyncio.timeout(timeout):
                await self._flushed.wait()

    async def run(self) -> None:
        written_at = 0.0
        while True:
            with suppress(TimeoutError):
                async with asyncio.timeout(BATCH_SECONDS):
                    await self._wake.wait()
            if self._wake.is_set() or self.depth or monotonic() - written_at >= processes.HEARTBEAT_SECONDS:
                self._wake.clear()
                flushed, self._flushed = self._flushed, asyncio.Event()
                await self._write_what_is_queued()
                flushed.set()
                written_at = monotonic()

    async def close(self) -> None:
        """After `run` has been cancelled: write the rest, and remove this process's heartbeat."""
        deadline = monotonic() + _SHUTDOWN_SECONDS
        while self.depth and monotonic() < deadline:
            if not await self._write_what_is_queued():
                await asyncio.sleep(BATCH_SECONDS)
        if self.depth:
            log.error("The store stayed unavailable, so %d rows are lost", self.depth)
        with suppress(StoreError):
            async with self._database.write() as transaction:
                await processes.deregister(transaction, self.process)

    async def _write_what_is_queued(self) -> bool:
        try:
            # Rows queued after this point wait, so feedback is not starved.
            done = self._finished + self.depth
            has_feedback = await self._write_batch()
            while self._finished < done:
                has_feedback = await self._write_batch()
            if has_feedback:
                async with self._database.write() as transaction:
                    if await feedback.join_new(transaction, self.rules):
                        self._wake.set()
        except StoreError as error:
            if self._healthy:
                log.warning("Rows wait in memory, because %s", error)
            self._healthy = False
        except Exception as error:
            self._isolate_bad_record(error)
        else:
            if not self._healthy:
                log.warning("The store is back")
            self._healthy = True
        return self._healthy

    async def _write_batch(self) -> bool:
        """A batch keeps its number until it is known to be written: a commit's reply can get lost."""
        if not self._batch and self._queue:
            self._batch = [self._queue.popleft() for _ in range(min(len(self._queue), self._batch_size))]
            self._batch_number += 1
        async with self._database.write() as transaction:
            written = await processes.heartbeat(transaction, self.process, self.generation)
            if self._batch and written < self._batch_number:
                await write_records(transaction, self._batch, self.rules)
                await processes.mark_batch(transaction, self.process, self._batch_number)
            has_feedback = await feedback.any_new(transaction)
        self._finish_batch()
        self._batch_size = min(2 * self._batch_size, _LARGEST_BATCH)
        return has_feedback

    def _finish_batch(self) -> None:
        if self._extra_weights:
            self._extra_weight -= sum(self._extra_weights.pop(id(record), 0) for record in self._batch)
        self._finished += len(self._batch)
        self._batch = []

    def _isolate_bad_record(self, error: Exception) -> None:
        """The store refused something. Halve the batch until the record at fault is alone, and drop it."""
        if self._batch:
            self._wake.set()
        if len(self._batch) > 1:
            self._batch_size = len(self._batch) // 2
            self._queue.extendleft(reversed(self._batch))
            self._batch = []
        else:
            where = "".join(format_tb(error.__traceback__))  # without its message, which may quote a user
            log.error("A record could not be written: %s\n%s", type(error).__name__, where)
            self.on_drop(len(self._batch))
            self._finish_batch()
