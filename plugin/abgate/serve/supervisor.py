"""Several workers on one socket. The parent serves nothing: it replaces the workers that die."""

import logging
import multiprocessing
import os
import signal
import socket
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from multiprocessing.connection import Connection, wait
from multiprocessing.process import BaseProcess
from secrets import token_hex
from tempfile import TemporaryDirectory
from time import monotonic, sleep

from abgate.config.load import Config
from abgate.errors import InputError, StoreError

_RESPAWN_SECONDS = 0.5  # so that a worker which cannot start does not spin

log = logging.getLogger("abgate.serve")


@dataclass
class _Worker:
    """Over `pipe` it sends each config that it adopts, None once it serves, or why it cannot start."""

    process: BaseProcess
    pipe: Connection
    started: float
    ready: bool = False


class Supervisor:
    def __init__(self, config: Config, listener: socket.socket, count: int) -> None:
        self._config = config
        self._reloads: int | None = None
        self._listener = listener
        self._count = count
        self._identity = token_hex(8)
        self._workers: list[_Worker] = []
        self._stopping = False
        self._reload_due = False

    def run(self, on_ready: Callable[[], None]) -> None:
        for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
            signal.signal(number, self._on_signal)
        with TemporaryDirectory(prefix="abgate-metrics-") as folder:
            os.environ["PROMETHEUS_MULTIPROC_DIR"] = folder  # prometheus_client reads it when it is imported
            try:
                self._start_first_workers()
                on_ready()
                while not self._stopping:
                    self._look_after_workers()
            finally:
                self._listener.close()
                self._stop_workers()

    def _start_first_workers(self) -> None:
        while len(self._workers) < self._count:
            self._spawn()
        while not self._stopping and not all(worker.ready for worker in self._workers):
            if failure := self._listen():
                raise InputError(failure)

    def _look_after_workers(self) -> None:
        if failure := self._listen():
            log.error("%s", failure)
        while len(self._workers) < self._count and not self._stopping:
            self._spawn()
        ready = [worker for worker in self._workers if worker.ready]
        if self._reload_due and ready:
            self._reload_due = False
            # With a store, one worker's reload reaches the others through it.
            for worker in ready if self._config.settings.ai.experiments is None else ready[:1]:
                os.kill(worker.process.pid or 0, signal.SIGHUP)

    def _listen(self) -> str | None:
        """Take what the workers have to say. Returns why one has ended, if one has."""
        speaking = wait([worker.pipe for worker in self._workers], timeout=0.1)
        for worker in self._workers:
            if worker.pipe not in speaking:
                continue
            try:
                message = worker.pipe.recv()
            except (EOFError, OSError):
                return self._bury(worker, f"Worker {worker.process.pid} has died")
            if isinstance(message, str):
                return self._bury(worker, message)
            if message is None:
                worker.ready = True
            elif (message[1] or 0) >= (self._reloads or 0):  # a replacement must start from the newest config
                self._config, self._reloads = replace(self._config, settings=message[0]), message[1]
        return None

    def _bury(self, worker: _Worker, cause: str) -> str:
        from prometheus_client.multiprocess import mark_process_dead

        worker.process.join()
        worker.pipe.close()
        self._workers.remove(worker)
        mark_process_dead(worker.process.pid)  # type: ignore[no-untyped-call]
        sleep(max(0, worker.started + _RESPAWN_SECONDS - monotonic()))
        return cause

    def _spawn(self) -> None:
        ours, theirs = multiprocessing.Pipe()
        process = multiprocessing.get_context("fork").Process(target=self._work, args=(theirs, ours))
        process.start()
        theirs.close()
        self._workers.append(_Worker(process, ours, monotonic()))

    def _work(self, pipe: Connection, parents_end: Connection) -> None:
        """This runs in the worker. Its pipe is its lifeline, so only the parent may hold the other end."""
        for inherited in (parents_end, *(worker.pipe for worker in self._workers)):
            inherited.close()
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        from prometheus_client import CollectorRegistry
        from prometheus_client.multiprocess import MultiProcessCollector

        from abgate.serve.gateway import Gateway
        from abgate.serve.worker import serve

        def tell(message: object) -> None:
            with suppress(OSError):
                pipe.send(message)

        totals = CollectorRegistry()
        MultiProcessCollector(totals)  # type: ignore[no-untyped-call]
        try:
            gateway = Gateway(self._config, identity=self._identity, reloads=self._reloads, exposed=totals)
            gateway.on_config = lambda config, reloads: tell((config.settings, reloads))
            serve(gateway, self._listener, lambda: tell(None), pipe.fileno())
        except (InputError, StoreError) as error:
            tell(str(error))

    def _stop_workers(self) -> None:
        for worker in self._workers:
            worker.pipe.close()
        for worker in self._workers:
            worker.process.join()

    def _on_signal(self, number: int, frame: object) -> None:
        self._reload_due |= number == signal.SIGHUP
        self._stopping |= number != signal.SIGHUP
