"""Running third-party scorers away from the event loop that serves traffic.

Each blocking call gets a daemon thread of its own, not an executor's, so that a scorer which never returns
blocks neither the process's exit nor other cases.
"""

import asyncio
import contextvars
import inspect
import threading
from collections.abc import Callable
from concurrent.futures import Future
from functools import cache
from typing import Any, TypeVar

from abgate.pacing import short_switch_interval
from abgate.scoring.protocol import ScoreError

T = TypeVar("T")

_MAX_STUCK = 100  # a thread cannot be stopped, so calls that never return must not pile up without end


class Isolated:
    """The calls of one scorer, each with a time-out."""

    def __init__(self) -> None:
        self._stuck = 0

    async def call(self, function: Callable[[], Any], *, is_async: bool, timeout: float) -> Any:
        if self._stuck >= _MAX_STUCK:
            raise ScoreError(f"not called, since {_MAX_STUCK} earlier calls have yet to return")
        running = asyncio.ensure_future(on_scorer_loop(function) if is_async else in_thread(function))
        try:
            await asyncio.wait([running], timeout=timeout)
        except asyncio.CancelledError:
            running.cancel()
            raise
        if running.done():
            return await maybe_await(running.result())
        self._stuck += 1
        running.add_done_callback(self._on_late_return)
        if is_async:
            running.cancel()
        raise ScoreError(f"gave no score within {timeout:g} s", summary="the scorer timed out")

    def _on_late_return(self, running: "asyncio.Future[Any]") -> None:
        self._stuck -= 1
        if not running.cancelled():
            running.exception()  # its case has erred already, so asyncio need not log this


async def in_thread(function: Callable[[], T]) -> T:
    """Call a blocking function. If the caller is cancelled, the call is abandoned, not stopped."""
    future: Future[T] = Future()
    future.set_running_or_notify_cancel()

    def call() -> None:
        try:
            with short_switch_interval():
                future.set_result(function())
        except BaseException as error:
            future.set_exception(_as_exception(error))

    threading.Thread(target=contextvars.copy_context().run, args=(call,), daemon=True).start()
    return await asyncio.wrap_future(future)


async def on_scorer_loop(function: Callable[[], Any]) -> Any:
    """Call an async function, which may yet make blocking calls by mistake."""

    async def call() -> Any:
        try:
            with short_switch_interval():
                return await function()
        except SystemExit as error:
            raise _as_exception(error) from None

    return await asyncio.wrap_future(asyncio.run_coroutine_threadsafe(call(), _scorer_loop()))


async def maybe_await(returned: Any) -> Any:
    """Await the result if the function was async."""
    return await returned if inspect.isawaitable(returned) else returned


def describe_error(error: BaseException) -> str:
    return f"{type(error).__name__}: {error}" if str(error) else type(error).__name__


@cache
def _scorer_loop() -> asyncio.AbstractEventLoop:
    # One for the process, because async clients that a module keeps work on one loop only.
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, name="abgate-scorers", daemon=True).start()
    return loop


def _as_exception(error: BaseException) -> Exception:
    """SystemExit would end the awaiting process, and a future refuses StopIteration."""
    if isinstance(error, Exception) and not isinstance(error, StopIteration):
        return error
    return RuntimeError(describe_error(error))
