"""A gateway that embeds abgate and then forks, as one under gunicorn's --preload does.

Each process prints its port, and answers with the body that it would send to a provider.
"""

import multiprocessing
import signal
import socket
import sys

from aiohttp import web

import abgate
import abgate_hooks

app, pipeline = web.Application(), abgate_hooks.Pipeline()
abgate.setup(app, sys.argv[1], pipeline=pipeline)


async def chat(request):
    async with pipeline.exchange(request) as exchange:
        return web.Response(body=exchange.body(), content_type="application/json", headers=exchange.headers)


def work():
    listener = socket.create_server(("127.0.0.1", 0))
    port = listener.getsockname()[1]
    web.run_app(app, sock=listener, print=lambda _: sys.stdout.write(f"{port}\n") and sys.stdout.flush())


app.router.add_post("/v1/chat/completions", chat)
workers = [multiprocessing.get_context("fork").Process(target=work) for _ in range(2)]
for worker in workers:
    worker.start()
signal.signal(signal.SIGTERM, lambda *_: [worker.terminate() for worker in workers])
for worker in workers:
    worker.join()
