"""Running a coroutine for many items, with limited concurrency."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from typing import TypeVar

T = TypeVar("T")


async def for_each_concurrently(
    items: AsyncIterator[T], work: Callable[[T], Awaitable[None]], at_once: Callable[[], int]
) -> None:
    """`at_once` may change as the work goes on. The first exception stops the rest, and is raised."""
    running: set[asyncio.Future[None]] = set()
    ended: asyncio.Queue[asyncio.Future[None]] = asyncio.Queue()

    async def wait_for_one() -> None:
        task = await ended.get()
        running.remove(task)
        task.result()

    try:
        async for item in items:
            while len(running) >= at_once() or not ended.empty():
                await wait_for_one()
            started = asyncio.ensure_future(work(item))
            started.add_done_callback(ended.put_nowait)
            running.add(started)
        while running:
            await wait_for_one()
    finally:
        for task in running:
            task.cancel()
        await asyncio.gather(*running, return_exceptions=True)
