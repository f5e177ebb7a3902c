"""Providers and callers that speak raw bytes, so that they can misbehave."""

import asyncio
import json
import re
import socket
import struct
from contextlib import asynccontextmanager, suppress

from yarl import URL

from tests.harness import eventually

HELLO = [{"role": "user", "content": "hello"}]
BODIES = {
    "/chat/completions": {"model": "chat", "messages": HELLO},
    "/responses": {"model": "chat", "input": "hello"},
    "/messages": {"model": "chat", "messages": HELLO, "max_tokens": 9},
}
DONE = b"data: [DONE]\n\n"
USAGE = {"prompt_tokens": 7, "completion_tokens": 3}


def frame(text=None, *, reason=None, **fields):
    choice = {"index": 0, "delta": {"content": text} if text else {}, "finish_reason": reason}
    return b"data: %b\n\n" % json.dumps({"choices": [choice], **fields}).encode()


def head(content_type="text/event-stream", *lines, status=200):
    """Without a length among `lines`, the answer ends when the connection does."""
    lines = [f"HTTP/1.1 {status} X", f"Content-Type: {content_type}", "Connection: close", *lines, "", ""]
    return "\r\n".join(lines).encode("latin-1")


def chunk(data):
    return b"%x\r\n%b\r\n" % (len(data), data)


def reset(writer):
    writer.get_extra_info("socket").setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    writer.transport.abort()


class RawProvider:
    """Reads each request, then sends `answer`: bytes, or an async function of the connection's writer."""

    def __init__(self):
        self.answer = b""
        self.received = []
        self.connections = set()

    async def __aenter__(self):
        self._server = await asyncio.start_server(self._serve, "127.0.0.1", 0)
        self.url = f"http://127.0.0.1:{self._server.sockets[0].getsockname()[1]}/v1"
        return self

    async def __aexit__(self, *_):
        self._server.close()
        for task in list(self.connections):
            task.cancel()

    async def dropped(self):
        await until(lambda: not self.connections)

    async def _serve(self, reader, writer):
        self.connections.add(asyncio.current_task())
        try:
            with suppress(ConnectionError, asyncio.IncompleteReadError, asyncio.CancelledError):
                headers = await reader.readuntil(b"\r\n\r\n")
                length = re.search(rb"(?i)content-length: (\d+)", headers)
                self.received.append(headers + await reader.readexactly(int(length[1]) if length else 0))
                if isinstance(self.answer, bytes):
                    writer.write(self.answer)
                else:
                    await _first(self.answer(writer), reader.read())
        finally:
            writer.close()
            self.connections.discard(asyncio.current_task())


async def _first(*work):
    tasks = [asyncio.ensure_future(each) for each in work]
    try:
        await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)


def then_silence(data):
    async def answer(writer):
        writer.write(data)
        await asyncio.Event().wait()

    return answer


def post(body, *lines, length=None, path=b"/v1/chat/completions"):
    body = body if isinstance(body, bytes) else json.dumps(body).encode()
    start = [b"POST %b HTTP/1.1" % path, b"Host: localhost", b"Content-Length: %d" % (length or len(body))]
    return b"\r\n".join([*start, *lines, b"", body])


@asynccontextmanager
async def caller(url, data):
    """A connection on which `data` has been sent. It is cut at the end of the block."""
    reader, writer = await asyncio.open_connection(URL(url).host, URL(url).port)
    writer.write(data)
    try:
        async with asyncio.timeout(30):
            yield reader
    finally:
        writer.transport.abort()


async def until(condition):
    async def check():
        return condition()

    return await eventually(check)


async def row_of(gateway, response_or_id):
    (row,) = await eventually(lambda: gateway.assignments(response_or_id))
    return row
