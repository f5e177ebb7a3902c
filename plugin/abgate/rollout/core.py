"""One process's view of the runtime state, and the one way to change it."""

import asyncio
import logging
from collections.abc import AsyncIterator, Callable, Coroutine
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from time import monotonic
from typing import Any

from abgate.catalog.plan import Plan
from abgate.config.load import Config
from abgate.errors import InputError, StoreError
from abgate.models.calls import CallModel
from abgate.models.client import ModelClient
from abgate.rollout.change import Change
from abgate.store import processes
from abgate.store.database import Database, Reader
from abgate.store.feedback import Inbox
from abgate.store.schema import open_database
from abgate.store.state import Event, State, read_generation, read_state, write_state
from abgate.store.writer import Writer
from abgate.traffic.snapshot import Snapshot

_POLL_SECONDS = 0.2
_WAIT_FOR_LIVE, _WAIT_FOR_SILENT = 5.0, 0.5

log = logging.getLogger("abgate.control")


class Control:
    """Use it as an async context manager. The command line opens one that serves no traffic.

    `reloads` says how many reloads `config` has seen, where it was not read just now.
    """

    database: Database
    writer: Writer
    inbox: Inbox

    def __init__(
        self,
        config: Config,
        *,
        serving: bool = False,
        call_model: CallModel | None = None,
        identity: str | None = None,
        reloads: int | None = None,
    ) -> None:
        self.snapshot = Snapshot(Plan(config, {}), State())
        self.models = ModelClient(config, call_model, identity=identity)
        self.on_snapshot: list[Callable[[Snapshot], None]] = []
        self.on_event: list[Callable[[Event], None]] = []  # only those that this process causes
        self.reloads = reloads
        self._serving = serving
        self._generation = -1
        self._catching_up = asyncio.Lock()
        self._tasks: set[asyncio.Task[Any]] = set()
        self._stack = AsyncExitStack()

    @property
    def plan(self) -> Plan:
        return self.snapshot.plan

    @property
    def config(self) -> Config:
        return self.snapshot.plan.config

    async def __aenter__(self) -> "Control":
        async with AsyncExitStack() as stack:
            experiments = self.config.experiments
            self.database = await stack.enter_async_context(open_database(experiments.store))
            await stack.enter_async_context(self.models)
            self.writer = Writer(self.database, experiments.queue_size)
            self.inbox = Inbox(self.database)
            await self._catch_up(self.database)
            writing = asyncio.create_task(self.writer.run())
            stack.push_async_callback(self.writer.part)
            stack.push_async_callback(_stop, {writing})
            stack.push_async_callback(_stop, self._tasks)
            if self._serving:
                async with self._committing("config") as change:  # no wait for a predecessor that was killed
                    if elders := await processes.serving(change.transaction, self.writer.process):
                        await change.replan(self.config)
                    else:
                        await change.adopt(self.config)
                    # From now on, others wait for this process to take up their changes.
                    await processes.beat(change.transaction, self.writer.process, self._generation)
                self.spawn(self._follow())
                self.spawn(self._adopt_after(elders))
            else:
                await self.writer.flush(patience=5)  # its first heartbeat
            self._stack = stack.pop_all()
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._stack.aclose()

    def spawn(self, work: Coroutine[Any, Any, Any]) -> "asyncio.Task[Any]":
        """Run `work` until it ends or this closes."""
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        return task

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
            change = Change(transaction, actor, self.config, state)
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
        config = await asyncio.to_thread(self.config.reread)
        async with self.change(actor) as change:
            if self.reloads != reloads:  # another reload overtook this one, perhaps with a newer file
                config = await asyncio.to_thread(self.config.reread)
            await change.reload(config, "The config was read again.")

    async def _adopt_after(self, elders: set[str]) -> None:
        """Those that serve already may have the newer config, so what rests on it stays until they go."""
        while elders and self.snapshot.leaves_something_out:
            await asyncio.sleep(processes.HEARTBEAT_SECONDS)
            with suppress(StoreError):
                if not elders & await processes.serving(self.database, self.writer.process):
                    async with self.change("config") as change:
                        await change.adopt(self.config)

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
            config = self.config
            if self._serving and self.reloads not in (None, state.reloads):
                try:
                    config = await asyncio.to_thread(config.reread)
                except InputError as error:
                    log.error("Another process reloaded, but this one keeps its config: %s", error)
            if self._generation == known:  # or a change of its own came between
                self._install(generation, Snapshot(Plan(config, state.overrides), state))

    def _install(self, generation: int, snapshot: Snapshot) -> None:
        self._generation, self.snapshot, self.reloads = generation, snapshot, snapshot.state.reloads
        self.models.config = self.config
        experiments = self.config.experiments
        self.writer.limit = experiments.queue_size
        self.writer.metrics = {test.metric for test in experiments.ab_tests.values()}
        self.writer.test_of = {alias: test.name for alias, test in self.plan.test_of.items()}
        self.writer.guarded = {test.revision for test in self.plan.tests.values() if test.spec.guardrails}
        for listener in self.on_snapshot:
            listener(snapshot)
        if self._serving:
            self.writer.generation = generation
            self.writer.wake()

    async def _wait_for_others(self, generation: int) -> None:
        """A silent process may only have been shut out of the store, so it gets the time for one poll."""
        started = monotonic()
        while alive := await processes.behind(self.database, generation, self.writer.process):
            if monotonic() - started > (_WAIT_FOR_LIVE if any(alive) else _WAIT_FOR_SILENT):
                return
            await asyncio.sleep(0.01)


async def _stop(tasks: "set[asyncio.Task[Any]]") -> None:
    stopping = list(tasks)
    for task in stopping:
        task.cancel()
    await asyncio.gather(*stopping, return_exceptions=True)
