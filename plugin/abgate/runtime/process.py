"""The services of one process that uses the store, opened and closed in the right order."""

from contextlib import AsyncExitStack
from functools import partial

from abgate.catalog.resolved import Catalog
from abgate.config.load import Config
from abgate.evals.playground import Playground
from abgate.evals.runs import Runs
from abgate.models.calls import CallModel
from abgate.models.client import ModelClient
from abgate.rollout.core import Rollout
from abgate.rollout.promotion import promote_if_due
from abgate.store.counting_rules import CountingRules
from abgate.store.database import Database
from abgate.store.feedback import Inbox
from abgate.store.schema import open_database
from abgate.store.writer import Writer
from abgate.tasks import Tasks
from abgate.traffic.snapshot import Snapshot

_CONCURRENCY_BESIDE_TRAFFIC = 8


class Runtime:
    """Use it as an async context manager. The command line opens one that serves no traffic.

    `reloads` says how many reloads `catalog` has seen, where it was not loaded just now.
    """

    database: Database
    writer: Writer
    runs: Runs
    inbox: Inbox

    def __init__(
        self,
        catalog: Catalog,
        *,
        serving: bool = False,
        creates_store: bool = True,
        call_model: CallModel | None = None,
        identity: str | None = None,
        reloads: int | None = None,
    ) -> None:
        self.rollout = Rollout(catalog, serving=serving, reloads=reloads)
        self.models = ModelClient(catalog.config, call_model, identity=identity)
        self.playground = Playground(self.models.ask)
        self.tasks = Tasks()
        self._creates_store = creates_store
        self.rollout.on_snapshot.append(self._configure)
        self._stack = AsyncExitStack()

    @property
    def snapshot(self) -> Snapshot:
        return self.rollout.snapshot

    @property
    def catalog(self) -> Catalog:
        return self.rollout.catalog

    @property
    def config(self) -> Config:
        return self.rollout.config

    async def __aenter__(self) -> "Runtime":
        async with AsyncExitStack() as stack:
            experiments = self.config.experiments
            self.database = await stack.enter_async_context(
                open_database(experiments.store, create=self._creates_store)
            )
            await stack.enter_async_context(self.models)
            self.writer = Writer(self.database, experiments.queue_size)
            self.inbox = Inbox(self.database)
            self.runs = Runs(
                database=self.database,
                process=self.writer.process,
                tasks=self.tasks,
                ask=self.models.ask,
                catalog=lambda: self.catalog,
                promote=partial(promote_if_due, self.rollout),
                default_concurrency=_CONCURRENCY_BESIDE_TRAFFIC if self.rollout.serving else "auto",
            )
            await self.rollout.open(self.database, self.writer)
            stack.push_async_callback(self.writer.close)
            writing = Tasks()  # separate, so that it outlives the tasks that may still queue rows
            writing.spawn(self.writer.run())
            stack.push_async_callback(writing.close)
            stack.push_async_callback(self.tasks.close)
            if self.rollout.serving:
                await self.rollout.start_serving(self.tasks)
            else:
                await self.writer.flush(timeout=5)  # its first heartbeat
            self._stack = stack.pop_all()
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._stack.aclose()

    def _configure(self, snapshot: Snapshot) -> None:
        self.models.config = self.config
        experiments = self.config.experiments
        self.writer.limit = experiments.queue_size
        self.writer.rules = CountingRules.of(self.catalog)
