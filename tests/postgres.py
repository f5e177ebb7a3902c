"""A throw-away PostgreSQL server, and the fixture `store`, which runs a test on both databases.

Outside pytest: `with Server() as server: address = server.new_database()`.
"""

import os
import pwd
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from importlib.util import find_spec
from itertools import count
from pathlib import Path

import pytest


class NotInstalled(Exception):
    pass


class Server:
    """It listens on loopback alone, and everything that it holds is deleted when it ends."""

    def __init__(self, *settings):
        """`settings` are the server's own, such as `fsync=off`."""
        self._settings = settings
        self._binaries = _binaries()
        self._names = count()
        self._process = None
        self._as_user = {}
        if os.geteuid() == 0:  # PostgreSQL refuses to run as root
            nobody = pwd.getpwnam("nobody")
            self._as_user = {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}

    def __enter__(self):
        self._folder = Path(tempfile.mkdtemp(prefix="abgate-postgres-"))
        try:
            if self._as_user:
                os.chown(self._folder, self._as_user["user"], self._as_user["group"])
            self._run(
                "initdb", "-D", "data", "-U", "abgate", "-A", "trust", "-E", "UTF8", "--no-locale", "-N"
            )
            self._start()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        if self._process:
            self._process.send_signal(signal.SIGQUIT)
            self._process.wait()
        shutil.rmtree(self._folder)

    def new_database(self):
        """The address of an empty database."""
        name = f"store_{next(self._names)}"
        self._run("createdb", "-h", "127.0.0.1", "-p", str(self.port), "-U", "abgate", name)
        return f"postgresql://abgate@127.0.0.1:{self.port}/{name}"

    def _start(self):
        log = self._folder / "log"
        for _ in range(3):  # another program may take the port first
            with socket.create_server(("127.0.0.1", 0)) as free:
                self.port = free.getsockname()[1]
            settings = ("listen_addresses=127.0.0.1", f"port={self.port}", "unix_socket_directories=")
            command = [self._binaries / "postgres", "-D", "data"]
            command += [f"--{setting}" for setting in (*settings, *self._settings)]
            with log.open("w") as output:
                self._process = subprocess.Popen(command, cwd=self._folder, stderr=output, **self._as_user)
            while self._process.poll() is None:
                if "ready to accept connections" in log.read_text():
                    return
                time.sleep(0.02)
        raise RuntimeError(f"PostgreSQL did not start:\n{log.read_text()}")

    def _run(self, program, *arguments):
        command = [self._binaries / program, *arguments]
        done = subprocess.run(command, cwd=self._folder, capture_output=True, text=True, **self._as_user)
        if done.returncode:
            raise RuntimeError(f"{program} failed:\n{done.stderr}")


def _binaries():
    if find_spec("asyncpg") is None:
        raise NotInstalled("asyncpg is not installed (the extra `postgres`)")
    on_path = shutil.which("initdb")
    if (
        found := [Path(on_path).resolve()]
        if on_path
        else sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"))
    ):
        return found[-1].parent
    raise NotInstalled("PostgreSQL is not installed: no initdb on PATH or in /usr/lib/postgresql/*/bin")


@pytest.fixture(scope="session")
def postgres():
    """Under pytest-xdist each worker has a server of its own."""
    try:
        server = Server("fsync=off")
    except NotInstalled as reason:
        (pytest.fail if os.environ.get("ABGATE_REQUIRE_ALL_TESTS") else pytest.skip)(str(reason))
    with server:
        yield server


@pytest.fixture(params=["sqlite", "postgres"])
def store(request, tmp_path):
    """A fresh value for `ai.experiments.store`."""
    if request.param == "sqlite":
        return str(tmp_path / "abgate.db")
    return request.getfixturevalue("postgres").new_database()
