"""The event loop of the commands that have much to do."""

import asyncio
import gc
import sys
from collections.abc import Coroutine
from typing import Any, TypeVar

T = TypeVar("T")


def run_with_uvloop(main: Coroutine[Any, Any, T]) -> T:
    gc.freeze()  # the modules loaded so far live for good
    if sys.platform == "win32":
        return asyncio.run(main)
    import uvloop

    return uvloop.run(main)
