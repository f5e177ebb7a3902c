"""Several workers on one socket. The parent serves nothing: it replaces the workers that die."""

import logging
import multiprocessing
import os
import signal
import socket
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from multiprocessing.connection import Connection, wait
from multiprocessing.process import BaseProcess
from secrets import token_hex
from time import monotonic, sleep

from prometheus_client import CollectorRegistry
from prometheus_client.multiprocess import MultiProcessCollector, mark_process_dead

from abgate.catalog.resolved import Catalog
from abgate.errors import InputError, StoreError
from abgate.loading import load_again, with_settings
from abgate.serve.gateway import Gateway
from abgate.serve.worker import serve

_RESPAWN_SECONDS = 0.5  # so that a worker which cannot start does not spin
_EXTRA_SHUTDOWN_SECONDS = 50  # beyond the grace period: for the last hooks, and for an unavailable store

log = logging.getLogger("abgate.serve")


@dataclass
class _Worker:
    """Over `pipe` it sends each config that it adopts, None once it serves, or why it cannot start."""

    process: BaseProcess
    pipe: Connection
    started: float
    ready: bool = False


class Supervisor:
    """PROMETHEUS_MULTIPROC_DIR must name an empty folder before this module is imported."""

    def __init__(self, catalog: Catalog, listener: socket.socket, count: int) -> None:
        self._catalog = catalog
        self._reloads: int | None = None
        self._listener = listener
        self._count = count
        self._identity = token_hex(8)
        self._workers: list[_Worker] = []
        # Only the parent holds `_parent_end`, so the workers see the pipe close however the parent ends.
        self._parent_pipe, self._parent_end = multiprocessing.Pipe(duplex=False)
        self._stopping = False
        self._reload_due = False

    def run(self, on_ready: Callable[[], None]) -> None:
        for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
            signal.signal(number, self._on_signal)
        grace = self._catalog.config.settings.gateway.shutdown_grace
        try:
            self._start_workers(1)  # it migrates the store, and learns how many reloads that has seen
            self._start_workers(self._count)
            if not self._stopping:
                on_ready()
            while not self._stopping:
                self._supervise()
        finally:
            self._listener.close()
            self._stop_workers(monotonic() + grace + _EXTRA_SHUTDOWN_SECONDS)

    def _start_workers(self, count: int) -> None:
        self._spawn_up_to(count)
        while not self._stopping and not all(worker.ready for worker in self._workers):
            if (failure := self._read_messages()) and not self._stopping:
                raise InputError(failure)

    def _supervise(self) -> None:
        if (failure := self._read_messages()) and not self._stopping:
            log.error("%s", failure)
        self._spawn_up_to(self._count)
        if self._reload_due:
            self._reload()

    def _reload(self) -> None:
        """With a store, one worker's reload reaches the others through it. Without, each must be told."""
        ready_workers = [worker for worker in self._workers if worker.ready]
        has_store = self._catalog.config.settings.ai.experiments is not None
        if len(ready_workers) < (1 if has_store else self._count):
            return
        self._reload_due = False
        if not has_store:
            try:
                self._catalog = load_again(self._catalog)
            except InputError as error:
                log.error("The old config keeps running: %s", error)
                return
        for worker in ready_workers[:1] if has_store else ready_workers:
            assert worker.process.pid
            os.kill(worker.process.pid, signal.SIGHUP)

    def _read_messages(self) -> str | None:
        """Read the workers' messages. Returns why a worker has exited, if one has."""
        readable = wait([worker.pipe for worker in self._workers], timeout=0.1)
        for worker in self._workers:
            if worker.pipe not in readable:
                continue
            try:
                message = worker.pipe.recv()
            except (EOFError, OSError):
                return self._reap(worker, f"Worker {worker.process.pid} has died")
            if isinstance(message, str):
                return self._reap(worker, message)
            if message is None:
                worker.ready = True
                continue
            settings, reloads = message
            if reloads >= (self._reloads or 0):  # a replacement must start from the newest config
                with suppress(InputError):  # a scorer's file broke since; the replacement then reloads
                    self._catalog, self._reloads = with_settings(self._catalog, settings), reloads
        return None

    def _reap(self, worker: _Worker, cause: str) -> str:
        worker.process.join()
        worker.pipe.close()
        self._workers.remove(worker)
        mark_process_dead(worker.process.pid)  # type: ignore[no-untyped-call]
        sleep(max(0, worker.started + _RESPAWN_SECONDS - monotonic()))
        return cause

    def _spawn_up_to(self, count: int) -> None:
        while len(self._workers) < count and not self._stopping:
            ours, theirs = multiprocessing.Pipe(duplex=False)
            process = multiprocessing.get_context("fork").Process(target=self._work, args=(theirs, ours))
            process.start()
            theirs.close()
            self._workers.append(_Worker(process, ours, monotonic()))

    def _work(self, pipe: Connection, read_end: Connection) -> None:
        """This runs in the worker."""
        for inherited in (self._parent_end, read_end, *(worker.pipe for worker in self._workers)):
            inherited.close()
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        known = None if self._reloads is None else self._catalog.declared

        def send(message: object) -> None:
            with suppress(OSError):
                pipe.send(message)

        def report(catalog: Catalog, reloads: int | None) -> None:
            """Report only a new config: after a failed reload, the old one must not count as the newest."""
            nonlocal known
            if catalog.declared is not known and reloads is not None:
                known = catalog.declared
                send((known.settings, reloads))

        totals = CollectorRegistry()
        MultiProcessCollector(totals)  # type: ignore[no-untyped-call]
        try:
            gateway = Gateway(self._catalog, identity=self._identity, reloads=self._reloads, exposed=totals)
            gateway.on_catalog = report
            serve(gateway, self._listener, lambda: send(None), self._parent_pipe.fileno())
        except (InputError, StoreError) as error:
            send(str(error))

    def _stop_workers(self, deadline: float) -> None:
        for end in (self._parent_end, *(worker.pipe for worker in self._workers)):
            end.close()
        for worker in self._workers:
            worker.process.join(max(0, deadline - monotonic()))
            if worker.process.is_alive():
                log.error("Worker %s did not stop, so it is killed", worker.process.pid)
                worker.process.kill()
                worker.process.join()

    def _on_signal(self, number: int, frame: object) -> None:
        self._reload_due |= number == signal.SIGHUP
        self._stopping |= number != signal.SIGHUP
