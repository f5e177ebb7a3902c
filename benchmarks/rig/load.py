"""As many requests as a gateway can take, from wrk."""

import re
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.rig.processes import LOAD_CORE, pinned, program
from benchmarks.rig.workloads import Caller, Workload

RANDOM = "#" * 16  # as a caller's request id or user: wrk.lua puts hexadecimal digits in its place
USERS = 10_000
_GRACE = 60  # seconds for the last answers


@dataclass(frozen=True)
class Burst:
    answers: int
    seconds: float


def saturate(
    url: str, caller: Caller, workload: Workload, *, seconds: float, most: int = 10**7, connections: int = 64
) -> Burst:
    """Send for `seconds`, or `most` requests, and wait for every answer. Exits on a wrong or missing one."""
    body = caller.body(workload)
    headers = {"Host": url.removeprefix("http://"), **caller.headers, "Content-Length": len(body)}
    head = "".join(f"{name}: {value}\r\n" for name, value in headers.items())
    with TemporaryDirectory() as folder:
        request, landmarks = Path(folder, "request"), Path(folder, "landmarks")
        request.write_bytes(f"POST {caller.path} HTTP/1.1\r\n{head}\r\n".encode() + body)
        landmarks.write_text("\n".join(caller.landmarks(workload)))
        command = [program("wrk"), "--threads=1", f"--connections={connections}"]
        command += [f"--duration={seconds + _GRACE:.0f}", f"--script={Path(__file__).with_name('wrk.lua')}"]
        command += [url, request, landmarks, USERS if caller.user else 2**48, connections, most, seconds]
        wrk = subprocess.run(pinned(command, LOAD_CORE), capture_output=True, text=True, errors="replace")
    if not (found := re.search(r"answered (\d+) in (\S+)", wrk.stdout)):
        sys.exit(f"{url}{caller.path} did not answer every request rightly.\n{wrk.stderr or wrk.stdout}")
    return Burst(int(found[1]), float(found[2]))
