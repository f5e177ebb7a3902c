"""One process's view of the runtime state, and the one way to change it."""

import asyncio
import logging
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from time import monotonic

from abgate.catalog.resolved import Catalog
from abgate.config.load import Config
from abgate.errors import InputError, StoreError
from abgate.rollout.change import Change
from abgate.rollout.load import load_again
from abgate.store import processes
from abgate.store.database import Database, Reader
from abgate.store.state import Event, State, read_generation, read_state, write_state
from abgate.store.writer import Writer
from abgate.tasks import Tasks
from abgate.traffic.snapshot import Snapshot

_POLL_SECONDS = 0.2
_WAIT_FOR_LIVE, _WAIT_FOR_SILENT = 5.0, 0.5

log = logging.getLogger("abgate.control")


class Rollout:
    """`reloads` says how many reloads `catalog` has seen, where it was not loaded just now."""

    database: Database
    writer: Writer

    def __init__(self, catalog: Catalog, *, serving: bool, reloads: int | None = None) -> None:
        self.snapshot = Snapshot(catalog, State())
        self.on_snapshot: list[Callable[[Snapshot], None]] = []
        self.on_event: list[Callable[[Event], None]] = []  # only those that this process causes
        self.reloads = reloads
        self.serving = serving
        self._generation = -1
        self._catching_up = asyncio.Lock()

    @property
    def catalog(self) -> Catalog:
        return self.snapshot.catalog

    @property
    def config(self) -> Config:
        return self.snapshot.catalog.config

    async def open(self, database: Database, writer: Writer) -> None:
        self.database, self.writer = database, writer
        await self._catch_up(database)

    async def start_serving(self, tasks: Tasks) -> None:
        async with self._committing("config") as change:  # no wait for a predecessor that was killed
            if running_peers := await processes.serving(change.transaction, self.writer.process):
                await change.use(self.catalog)
            else:
                await change.adopt(self.catalog)
            # From now on, others wait for this process to take up their changes.
            await processes.beat(change.transaction, self.writer.process, self._generation)
        tasks.spawn(self._follow())
        tasks.spawn(self._adopt_after(running_peers))

    @asynccontextmanager
    async def change(self, actor: str) -> AsyncIterator[Change]:
        """Change the state, as it is in the store now. Ends once the live processes serve the result."""
        async with self._committing(actor) as change:
            yield change
        with suppress(StoreError):  # the change is committed, whatever happens now
            await self._wait_for_others(self._generation)  # even with no event: another may just have made it

    @asynccontextmanager
    async def _committing(self, actor: str) -> AsyncIterator[Change]:
        async with self.database.write() as transaction:
            await self._catch_up(transaction)  # under the lock, so that no reload can come between
            generation, state = await read_state(transaction)
            change = Change(transaction, actor, self.catalog, state)
            yield change
            if change.events:
                generation += 1
                await write_state(transaction, generation, state, change.events)
        if generation > self._generation:
            self._install(generation, change.snapshot)
        for event in change.events:
            log.log(logging.WARNING if event.actor == "guardrail" else logging.INFO, "%s", event)
            for listener in self.on_event:
                listener(event)

    async def reload(self, actor: str = "admin") -> None:
        """Have every process read its config again. Raises InputError, and changes nothing, if it is bad."""
        reloads = self.reloads
        catalog = await asyncio.to_thread(load_again, self.catalog)
        async with self.change(actor) as change:
            if self.reloads != reloads:  # another reload overtook this one, perhaps with a newer file
                catalog = await asyncio.to_thread(load_again, self.catalog)
            await change.reload(catalog, "The config was read again.")

    async def _adopt_after(self, running_peers: set[str]) -> None:
        """Those that serve already may have the newer config, so what rests on it stays until they go."""
        while running_peers and self.snapshot.leaves_something_out:
            await asyncio.sleep(processes.HEARTBEAT_SECONDS)
            with suppress(StoreError):
                if not running_peers & await processes.serving(self.database, self.writer.process):
                    async with self.change("config") as change:
                        await change.adopt(self.catalog)

    async def _follow(self) -> None:
        while True:
            await asyncio.sleep(_POLL_SECONDS)
            try:
                await self._catch_up(self.database)
            except StoreError:
                pass  # traffic goes on with the last known state
            except Exception:
                log.exception("A change could not be taken up")
                await asyncio.sleep(_WAIT_FOR_LIVE)

    async def _catch_up(self, reader: Reader) -> None:
        if await read_generation(reader) == self._generation:
            return
        async with self._catching_up:
            known = self._generation
            generation, state = await read_state(reader)
            catalog = self.catalog
            if self.serving and self.reloads not in (None, state.reloads):
                try:
                    catalog = await asyncio.to_thread(load_again, catalog)
                except InputError as error:
                    log.error("Another process reloaded, but this one keeps its config: %s", error)
            if self._generation == known:  # or a change of its own came between
                self._install(generation, Snapshot(catalog.with_overrides(state.overrides), state))

    def _install(self, generation: int, snapshot: Snapshot) -> None:
        self._generation, self.snapshot, self.reloads = generation, snapshot, snapshot.state.reloads
        for listener in self.on_snapshot:
            listener(snapshot)
        if self.serving:
            self.writer.generation = generation
            self.writer.wake()

    async def _wait_for_others(self, generation: int) -> None:
        """A silent process may only have been shut out of the store, so it gets the time for one poll."""
        started = monotonic()
        while alive := await processes.behind(self.database, generation, self.writer.process):
            if monotonic() - started > (_WAIT_FOR_LIVE if any(alive) else _WAIT_FOR_SILENT):
                return
            await asyncio.sleep(0.01)
