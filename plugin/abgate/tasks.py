"""Background tasks that end with their owner."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Coroutine
from typing import Any, TypeVar

from abgate.errors import StoreError

T = TypeVar("T")

log = logging.getLogger("abgate.tasks")


class Tasks:
    def __init__(self) -> None:
        self._running: set[asyncio.Task[Any]] = set()

    def spawn(self, work: Coroutine[Any, Any, T]) -> "asyncio.Task[T]":
        """Run `work` until it ends or `close` is called."""
        task = asyncio.create_task(work)
        self._running.add(task)
        task.add_done_callback(self._running.discard)
        return task

    async def close(self) -> None:
        stopping = list(self._running)
        for task in stopping:
            task.cancel()
        await asyncio.gather(*stopping, return_exceptions=True)


async def repeat(seconds: float, work: Callable[[], Awaitable[None]]) -> None:
    """Do `work` for ever, with this pause between turns, whatever it raises."""
    while True:
        try:
            await work()
        except StoreError:
            pass  # the writer has already logged it
        except Exception:
            log.exception("A periodic check failed")
        await asyncio.sleep(seconds)
