"""`abgate.setup`: the whole integration with an aiohttp gateway."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import suppress
from time import monotonic

from aiohttp import web
from prometheus_client import CollectorRegistry

from abgate.admin.app import PREFIX, Admin
from abgate.config.load import Source
from abgate.loading import load_catalog
from abgate.models.calls import CallModel
from abgate.runtime.gauges import ResultGauges
from abgate.runtime.process import Runtime
from abgate.runtime.watch import start_watching
from abgate.store.state import read_salt
from abgate.tasks import repeat
from abgate.traffic.hooks import Hooks
from abgate.traffic.metrics import Metrics
from abgate.traffic.sampling import Sampler
from abgate.traffic.snapshot import Snapshot
from abgate.webhooks.sender import Webhooks
from abgate_hooks import Pipeline

_DEPTH_SECONDS = 0.5
_SIZE_SECONDS = 5
_GAUGE_SECONDS = 5
_LAST_REQUESTS_SECONDS = 10  # aiohttp may begin its cleanup before the handlers that it cancelled have ended


def setup(
    app: web.Application,
    config: Source,
    *,
    pipeline: Pipeline,
    call_model: CallModel | None = None,
    registry: CollectorRegistry | None = None,
) -> None:
    """Add the hooks, the writer task and the routes under /experiments. Raises ConfigError.

    `config` is a path or a mapping. Without an `ai.experiments` block, nothing at all is added.
    """
    loaded = load_catalog(config, embedded=True, host_calls_models=call_model is not None)
    if loaded.config.settings.ai.experiments is not None:
        runtime = Runtime(loaded, serving=True, call_model=call_model)
        kept_in = CollectorRegistry() if registry is None else registry
        Plugin(app, runtime, pipeline, kept_in, kept_in, host_shows_metrics=registry is not None)


class Plugin:
    """Metrics are kept in `registry` and shown from `exposed`, which may add those of other workers."""

    def __init__(
        self,
        app: web.Application,
        runtime: Runtime,
        pipeline: Pipeline,
        registry: CollectorRegistry,
        exposed: CollectorRegistry,
        *,
        host_shows_metrics: bool = False,
    ) -> None:
        self.runtime = runtime
        self.metrics = Metrics(registry)
        self.gauges = ResultGauges(runtime.rollout, registry)
        self.admin = Admin(runtime, exposed, self.gauges)
        self._webhooks = Webhooks(runtime.rollout, registry)
        self._host_shows_metrics = host_shows_metrics
        self.stop_by: float | None = None  # the end of the grace period, once a shutdown has begun
        self._pipeline = pipeline
        self.hooks = Hooks(self.metrics)
        pipeline.pre_route(self.hooks.pre_route)
        pipeline.post_response(self.hooks.post_response)
        runtime.rollout.on_snapshot.append(self._on_snapshot)
        runtime.rollout.on_event.append(self.metrics.observe_event)
        self._on_snapshot(runtime.snapshot)
        app.add_subapp(PREFIX, self.admin.app)
        app.cleanup_ctx.append(self._lifetime)

    def _on_snapshot(self, snapshot: Snapshot) -> None:
        self.metrics.follow_snapshot(snapshot)
        self.hooks.snapshot = snapshot

    async def _lifetime(self, app: web.Application) -> AsyncIterator[None]:
        async with self.runtime as runtime:
            sampler = Sampler(runtime.writer, self.metrics, runtime.models)
            self.hooks.open(runtime.writer, sampler, await read_salt(runtime.database))
            runtime.writer.on_drop = self.metrics.dropped_rows.inc
            runtime.tasks.spawn(repeat(_DEPTH_SECONDS, self._report_depth))
            runtime.tasks.spawn(repeat(_SIZE_SECONDS, self._report_size))
            start_watching(runtime.rollout, runtime.tasks)
            runtime.tasks.spawn(self._webhooks.run())
            if self._host_shows_metrics:  # abgate cannot know when
                runtime.tasks.spawn(repeat(_GAUGE_SECONDS, self.gauges.refresh))
            yield
            with suppress(TimeoutError):
                await asyncio.wait_for(self._pipeline.drain(), _LAST_REQUESTS_SECONDS)
            self.hooks.record()
            grace = runtime.config.settings.gateway.shutdown_grace
            await sampler.close(grace if self.stop_by is None else max(self.stop_by - monotonic(), 0))

    async def _report_depth(self) -> None:
        self.metrics.depth.set(self.runtime.writer.depth)

    async def _report_size(self) -> None:
        self.metrics.store_size.set(await self.runtime.database.size())
