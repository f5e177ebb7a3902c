"""Servers pinned to a core, and what the kernel says that they use. Linux only."""

import os
import re
import shutil
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import TypeVar

T = TypeVar("T")

ROOT = Path(__file__).parents[2]
*_, LOAD_CORE, GATEWAY_CORE = 2 * sorted(os.sched_getaffinity(0))  # the same core, if there is only one
# An installed package has its bytecode; an editable one must be allowed to write it.
WITH_BYTECODE = {"PYTHONDONTWRITEBYTECODE": ""}
ENVIRONMENT = {**os.environ, **WITH_BYTECODE, "PYTHONUNBUFFERED": "1"}


@dataclass(frozen=True)
class Server:
    """A process and all that it has started."""

    pid: int
    url: str
    launched: float  # by perf_counter

    def cpu_seconds(self) -> float:
        """User and system time of every thread, with that of the children that have ended."""
        total = 0.0
        for pid, stat in self._processes():
            with suppress(OSError):
                total += time.clock_gettime(~pid << 3 | 2)  # clock_getcpuclockid(3): exact, unlike ticks
                total += (int(stat[13]) + int(stat[14])) / os.sysconf("SC_CLK_TCK")
        return total

    def megabytes(self) -> float:
        """Resident memory."""
        return sum(int(stat[21]) for _, stat in self._processes()) * os.sysconf("SC_PAGE_SIZE") / 1e6

    def _processes(self) -> Iterator[tuple[int, list[str]]]:
        """Those of its session, each with the fields of proc_pid_stat(5) that follow the name."""
        for path in Path("/proc").glob("[0-9]*"):
            with suppress(OSError):
                stat = (path / "stat").read_text().rpartition(")")[2].split()
                if int(stat[3]) == self.pid:
                    yield int(path.name), stat


@contextmanager
def serving(command: Sequence[object], core: int, environment: Mapping[str, str] = {}) -> Iterator[Server]:
    """Run a server, which is ready once it has printed its address."""
    with NamedTemporaryFile() as log:
        launched = time.perf_counter()
        process = subprocess.Popen(
            pinned(command, core),
            cwd=ROOT,
            env={**ENVIRONMENT, **environment},
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            start_new_session=True,
        )

        def printed() -> str:
            return Path(log.name).read_text(errors="replace")

        def address() -> re.Match[str] | None:
            if process.poll() is not None:
                sys.exit(f"{command[0]} ended with status {process.returncode}")
            return re.search(r"(?:serving|running) on (https?://127\.0\.0\.1:\d+)\s", printed())

        try:
            yield Server(process.pid, wait_for(address, f"{command[0]} to listen", pause=0.002)[1], launched)
        except (Exception, SystemExit):
            print(f"{' '.join(map(str, command))} printed:\n{printed()[-2000:]}", file=sys.stderr)
            raise
        finally:
            process.terminate()
            try:
                process.wait(30)
            except subprocess.TimeoutExpired:
                os.killpg(process.pid, signal.SIGKILL)
                process.wait()


def seconds_of(action: Callable[[], object]) -> float:
    start = time.perf_counter()
    action()
    return time.perf_counter() - start


def pinned(command: Sequence[object], core: int) -> list[str]:
    return ["taskset", "--cpu-list", str(core), *map(str, command)]


def leave_the_gateway_core() -> None:
    """The benchmark's own work belongs with the load."""
    os.sched_setaffinity(0, {LOAD_CORE})


def wait_for(check: Callable[[], T | None], what: str, *, seconds: float = 120, pause: float = 0.05) -> T:
    deadline = time.monotonic() + seconds
    while not (found := check()):
        if time.monotonic() > deadline:
            sys.exit(f"Waited {seconds:g} s in vain for {what}.")
        time.sleep(pause)
    return found


def program(name: str) -> str:
    return shutil.which(name) or sys.exit(f"This benchmark needs {name}. On Debian: apt-get install {name}")


def peer(name: str, program: str = "python") -> Path:
    path = ROOT / ".peers" / name / "bin" / program
    return path if path.exists() else sys.exit(f"{name} is not installed in .peers/. Run: make peers")
