"""One process that serves a gateway on a socket until it is told to stop."""

import asyncio
import signal
import socket
import sys
from collections.abc import Callable
from time import monotonic

from aiohttp import web

from abgate.loop import run_with_uvloop
from abgate.serve.gateway import Gateway
from abgate.tasks import Tasks

BACKLOG = 4096


def serve(
    gateway: Gateway, listener: socket.socket, on_ready: Callable[[], None], parent_pipe: int | None = None
) -> None:
    """It also stops once the descriptor `parent_pipe` is readable, as a pipe is when its other end closes."""
    run_with_uvloop(_serve(gateway, listener, on_ready, parent_pipe))


async def _serve(
    gateway: Gateway, listener: socket.socket, on_ready: Callable[[], None], parent_pipe: int | None
) -> None:
    loop, stopping = asyncio.get_running_loop(), asyncio.Event()
    reloads = Tasks()
    runner = gateway.runner()
    await runner.setup()
    try:
        if sys.platform != "win32":
            loop.add_signal_handler(signal.SIGTERM, stopping.set)
            loop.add_signal_handler(signal.SIGINT, stopping.set)
            loop.add_signal_handler(signal.SIGHUP, lambda: reloads.spawn(gateway.reload()))
        if parent_pipe is not None:
            loop.add_reader(parent_pipe, stopping.set)
        site = web.SockSite(runner, listener, backlog=BACKLOG)
        await site.start()
        on_ready()
        await stopping.wait()
        if parent_pipe is not None:
            loop.remove_reader(parent_pipe)
        await site.stop()
        await asyncio.sleep(0.01)  # for a request that has just arrived to reach its handler
        assert runner.server
        grace = gateway.config.settings.gateway.shutdown_grace
        deadline = loop.time() + grace
        if gateway.plugin:
            gateway.plugin.stop_by = monotonic() + grace
        await asyncio.gather(
            *(_drain_connection(gateway, each, deadline) for each in runner.server.connections)
        )
    finally:
        await runner.cleanup()


async def _drain_connection(gateway: Gateway, connection: web.RequestHandler, deadline: float) -> None:
    """aiohttp reads nothing more from a connection that it shuts down, so an upload has to end first."""
    now = asyncio.get_running_loop().time
    while connection in gateway.pipeline.limits.uploading and now() < deadline:
        await asyncio.sleep(0.01)
    connection.close()
    await connection.shutdown(max((deadline - now()) / 2, 0.01))  # it waits this long twice
