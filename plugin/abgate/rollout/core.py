"""One process's view of the runtime state, and the one way to change it."""

import asyncio
import logging
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from time import monotonic

from abgate.catalog.resolved import Catalog
from abgate.config.load import Config
from abgate.errors import InputError, StoreError
from abgate.loading import load_again
from abgate.pacing import off_loop
from abgate.results.offline_evidence import OfflineEvidence
from abgate.rollout.adoption import CONFIG_ACTOR, adopt, serve_alongside_peers
from abgate.rollout.change import Change
from abgate.rollout.consequences import consequences, describe_edit, refuse_contradictions
from abgate.rollout.event_evidence import with_evidence
from abgate.rollout.intent import Intent
from abgate.store import processes
from abgate.store.catalog import read_stored
from abgate.store.database import Database, Reader
from abgate.store.state import Event, State, read_generation, read_state, write_events, write_state
from abgate.store.writer import Writer
from abgate.tasks import Tasks
from abgate.traffic.snapshot import Snapshot

_POLL_SECONDS = 0.2
_WAIT_FOR_LIVE, _WAIT_FOR_SILENT = 5.0, 0.5
_LONGEST_REFUSAL = 4000  # characters of it that an event keeps
_CONFIG_INTENT = Intent(CONFIG_ACTOR)

log = logging.getLogger("abgate.rollout")


class Rollout:
    """`reloads` is the store's reload count when `catalog` was loaded; None means that it is current."""

    database: Database
    writer: Writer

    def __init__(self, catalog: Catalog, *, serving: bool, reloads: int | None = None) -> None:
        self.snapshot = Snapshot(catalog, State())
        self.on_snapshot: list[Callable[[Snapshot], None]] = []
        self.on_event: list[Callable[[Event], None]] = []  # only those that this process causes
        self.offline = OfflineEvidence()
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
        # Not `change`, which could wait for a peer that was killed.
        async with self._committing(_CONFIG_INTENT) as change:
            if running_peers := await processes.serving_peers(change.transaction, self.writer.process):
                await serve_alongside_peers(change, self.catalog)
            else:
                await adopt(change, self.catalog)
            # From now on, others wait for this process to take up their changes.
            await processes.heartbeat(change.transaction, self.writer.process, self._generation)
        for version in self.catalog.merged.contradicted:
            log.warning("The config has other text for the stored version %s, and wins.", version.reference)
        tasks.spawn(self._poll_for_changes())
        tasks.spawn(self._adopt_after(running_peers))

    @asynccontextmanager
    async def change(self, intent: Intent) -> AsyncIterator[Change]:
        """Change the state, as it is in the store now. Ends once the live processes serve the result."""
        async with self._committing(intent) as change:
            yield change
        with suppress(StoreError):  # the change is committed, whatever happens now
            # Even if nothing changed here: a peer may have just made the same change.
            await self._wait_for_peers(self._generation)

    async def reload(self, intent: Intent) -> list[str]:
        """Have every process read its config again, and say what that restarts or ends.

        A bad config raises InputError, and changes nothing.
        """
        try:
            return await self._reload(intent)
        except InputError as error:
            with suppress(StoreError):
                async with self._committing(intent) as change:
                    change.record("reload_refused", change=str(error)[:_LONGEST_REFUSAL])
            raise

    async def preview_reload(self) -> list[str]:
        """What `reload` would say, or raise."""
        await self._catch_up(self.database)
        return consequences(
            self.snapshot, _with_stored_state(self.snapshot, await off_loop(load_again, self.catalog))
        )

    async def _reload(self, intent: Intent) -> list[str]:
        await self._catch_up(self.database)
        reloads = self.reloads
        loaded = await off_loop(load_again, self.catalog)
        async with self.change(intent) as change:
            if self.reloads != reloads:  # another reload overtook this one, perhaps with a newer file
                loaded = await off_loop(load_again, self.catalog)
            catalog = _with_stored_state(change.snapshot, loaded)
            changes = consequences(change.snapshot, catalog)
            change.record("reload", change=" ".join([describe_edit(change.catalog, catalog), *changes]))
            change.state.reloads += 1
            await adopt(change, catalog)
        return changes

    @asynccontextmanager
    async def _committing(self, intent: Intent) -> AsyncIterator[Change]:
        async with self.database.write() as transaction:
            await self._catch_up(transaction)  # under the lock, so that no reload can come between
            before = self.snapshot
            if intent.precondition:
                intent.precondition(before)
            generation, state = await read_state(transaction)
            change = Change(transaction, intent, before.catalog, state)
            yield change
            events = await with_evidence(transaction, before, change.events)
            await write_events(transaction, events)
            if state != before.state:
                generation += 1
                await write_state(transaction, generation, state)
        if generation > self._generation:
            self._install(generation, change.snapshot)
        for event in events:
            log.log(logging.WARNING if event.actor == "guardrail" else logging.INFO, "%s", event)
            for listener in self.on_event:
                listener(event)

    async def _adopt_after(self, running_peers: set[str]) -> None:
        """Keep stale promotions until the earlier processes exit: they may run a newer config."""
        while running_peers and self.snapshot.ignores_stored_state:
            await asyncio.sleep(processes.HEARTBEAT_SECONDS)
            with suppress(StoreError):
                if not running_peers & await processes.serving_peers(self.database, self.writer.process):
                    async with self.change(_CONFIG_INTENT) as change:
                        await adopt(change, self.catalog)

    async def _poll_for_changes(self) -> None:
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
            if state.definitions != self.snapshot.state.definitions:
                catalog = await off_loop(catalog.with_stored, await read_stored(reader, catalog.stored))
            if self.serving and self.reloads not in (None, state.reloads):
                try:
                    catalog = await off_loop(load_again, catalog)
                except InputError as error:
                    log.error("Another process reloaded, but this one keeps its config: %s", error)
            if self._generation == known:  # otherwise this process has installed a newer one meanwhile
                self._install(generation, Snapshot(catalog.with_overrides(state.overrides), state))

    def _install(self, generation: int, snapshot: Snapshot) -> None:
        self._generation, self.snapshot, self.reloads = generation, snapshot, snapshot.state.reloads
        for listener in self.on_snapshot:
            listener(snapshot)
        if self.serving:
            self.writer.generation = generation
            self.writer.wake()

    async def _wait_for_peers(self, generation: int) -> None:
        """Wait until peers serve `generation`. One with an overdue heartbeat gets only a short wait."""
        started = monotonic()
        while alive := await processes.lagging_peers(self.database, generation, self.writer.process):
            if monotonic() - started > (_WAIT_FOR_LIVE if any(alive) else _WAIT_FOR_SILENT):
                return
            await asyncio.sleep(0.01)


def _with_stored_state(running: Snapshot, loaded: Catalog) -> Catalog:
    """`loaded`, with what is stored now. Raises ConfigError where the two contradict each other."""
    catalog = loaded.with_stored(running.catalog.stored).with_overrides(running.state.overrides)
    refuse_contradictions(running.catalog, catalog)
    return catalog
