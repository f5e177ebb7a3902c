"""A progress bar on stderr, where that is a terminal."""

import asyncio
import sys
from collections.abc import Callable, Coroutine
from typing import Any, TypeVar

T = TypeVar("T")


async def show_progress(work: Coroutine[Any, Any, T], done: Callable[[], int], total: int) -> T:
    if not sys.stderr.isatty():
        return await work
    from rich.console import Console
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeRemainingColumn

    task, columns = asyncio.create_task(work), (BarColumn(), MofNCompleteColumn(), TimeRemainingColumn())
    with Progress(*columns, console=Console(stderr=True), auto_refresh=False, transient=True) as progress:
        bar = progress.add_task("", total=total)
        while not task.done():
            progress.update(bar, completed=done(), refresh=True)
            await asyncio.wait([task], timeout=0.1)
    return task.result()
