"""A provider with canned answers, cheap enough that the gateway is always the bottleneck.

It refuses a request that lacks the prompt or a part of the conversation, so no gateway can skip work.
"""

import argparse
import asyncio
import re
import ssl
import sys
from contextlib import AbstractContextManager
from pathlib import Path

import uvloop

from benchmarks.rig import answers
from benchmarks.rig.processes import LOAD_CORE, Server, serving
from benchmarks.rig.workloads import LAST_WORDS, PATHS, ROLE, Workload

_HEAD = re.compile(rb"POST /v1(\S+) .*?\r\ncontent-length: *(\d+).*?\r\n\r\n", re.DOTALL | re.IGNORECASE)
_REQUIRED = (ROLE.encode(), LAST_WORDS.encode())
_REFUSAL = answers.whole({"error": {"message": "The request is not whole."}}, "400 Bad Request")


def provider(
    workload: Workload, *, delay: float = 0, certificate: Path | None = None
) -> AbstractContextManager[Server]:
    """It waits `delay` seconds before it answers. `certificate` is a PEM file that holds its key too."""
    options = [f"--{name}={value}" for name, value in {**vars(workload), "delay": delay}.items()]
    options += [f"--certificate={certificate}"] if certificate else []
    return serving([sys.executable, "-m", __spec__.name, *options], LOAD_CORE)


class Connection(asyncio.Protocol):
    def __init__(self, canned: dict[bytes, list[bytes]], workload: Workload, delay: float) -> None:
        self._canned, self._workload, self._delay = canned, workload, delay
        self._received = bytearray()

    def connection_made(self, transport: asyncio.Transport) -> None:
        self._transport = transport

    def data_received(self, data: bytes) -> None:
        received = self._received
        received += data
        head = _HEAD.match(received, 0, 4096)
        if not head or len(received) < head.end() + int(head[2]):
            return
        is_whole = int(head[2]) >= 0.9 * self._workload.size and all(text in received for text in _REQUIRED)
        pieces = self._canned[bytes(head[1])] if is_whole else [_REFUSAL]
        self._received = bytearray()
        if self._delay:
            asyncio.get_running_loop().call_later(self._delay, self._send, pieces, 0)
        else:
            self._send(pieces, 0)

    def _send(self, pieces: list[bytes], index: int) -> None:
        if not self._transport.is_closing():
            self._transport.write(pieces[index])
            if index + 1 < len(pieces):
                asyncio.get_running_loop().call_later(self._workload.pace, self._send, pieces, index + 1)


async def serve(workload: Workload, delay: float, certificate: str | None) -> None:
    canned = {path.encode(): answers.pieces(path, workload) for path in PATHS.values()}
    if not workload.pace:
        canned = {path: [b"".join(pieces)] for path, pieces in canned.items()}
    tls = None
    if certificate:
        tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        tls.load_cert_chain(certificate)
    server = await asyncio.get_running_loop().create_server(
        lambda: Connection(canned, workload, delay), "127.0.0.1", 0, backlog=4096, ssl=tls
    )
    print(f"serving on {'https' if tls else 'http'}://127.0.0.1:{server.sockets[0].getsockname()[1]}")
    await server.serve_forever()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    for option, kind in {
        "size": int,
        "chunks": int,
        "pace": float,
        "delay": float,
        "certificate": str,
    }.items():
        parser.add_argument(f"--{option}", type=kind)
    args = parser.parse_args()
    uvloop.run(serve(Workload(args.size, args.chunks, args.pace), args.delay, args.certificate))
