"""The event loop for commands that are bound by CPU."""

import asyncio
import gc
import sys
from collections.abc import Coroutine
from typing import Any, TypeVar

T = TypeVar("T")


def run_with_uvloop(main: Coroutine[Any, Any, T]) -> T:
    gc.freeze()  # the garbage collector need never scan the modules loaded so far
    if sys.platform == "win32":
        return asyncio.run(main)
    import uvloop

    return uvloop.run(main)
