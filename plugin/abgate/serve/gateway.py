"""The reverse proxy, the plugin and the two operational routes, as one aiohttp app."""

import logging
from collections.abc import AsyncIterator, Callable

from aiohttp import web
from prometheus_client import CollectorRegistry

from abgate.admin.app import metrics_answer
from abgate.admin.auth import configured_token, matches
from abgate.catalog.resolved import Catalog
from abgate.config.routing import build_access
from abgate.errors import InputError, StoreError
from abgate.loading import load_again
from abgate.pacing import off_loop
from abgate.plugin import Plugin
from abgate.rollout.intent import Intent
from abgate.runtime.process import Runtime
from abgate_hooks import Pipeline, Rejection
from abgate_hooks.dialects import CHAT
from abgate_hooks.headers import presented_key
from abgate_hooks.limits import MAX_BODY
from abgate_hooks.proxy.client import ProviderClient
from abgate_hooks.proxy.handlers import Proxy

log = logging.getLogger("abgate.serve")


class Gateway:
    """`identity`, `reloads` and `exposed` are for workers: one gateway's name, history and total metrics."""

    def __init__(
        self,
        catalog: Catalog,
        *,
        identity: str | None = None,
        reloads: int | None = None,
        exposed: CollectorRegistry | None = None,
    ) -> None:
        self.app = web.Application(client_max_size=MAX_BODY)
        self.catalog = catalog
        self.config = config = catalog.config
        self.on_catalog: Callable[[Catalog, int | None], None] = lambda catalog, reloads: None
        self.plugin: Plugin | None = None
        self.pipeline = Pipeline(caller_timeout=config.settings.gateway.caller_timeout)
        self._client = ProviderClient(identity)
        self._proxy = Proxy(self.pipeline, self._client, config.routes, build_access(config.settings.gateway))
        self.app.cleanup_ctx.append(self._connections)
        registry = CollectorRegistry()
        self._exposed = registry if exposed is None else exposed
        if config.settings.ai.experiments is not None:
            runtime = Runtime(catalog, serving=True, identity=self._client.identity, reloads=reloads)
            runtime.rollout.on_snapshot.append(
                lambda snapshot: self._use_catalog(snapshot.catalog, runtime.rollout.reloads)
            )
            self.plugin = Plugin(self.app, runtime, self.pipeline, registry, self._exposed)
            self._proxy.endpoints.preview = self.plugin.hooks.preview
        self.app.router.add_get("/healthz", self._health)
        self.app.router.add_get("/metrics", self._metrics)
        self._proxy.add_routes(self.app.router)

    def runner(self) -> web.AppRunner:
        settings = self.config.settings.gateway
        return web.AppRunner(
            self.app,
            access_log=None,  # it would cost a quarter of a small request
            handler_cancellation=True,  # a caller who hangs up stops the provider's work at once
            keepalive_timeout=1.25 * settings.caller_timeout,  # longer than a load balancer's 60 s
            shutdown_timeout=max(settings.shutdown_grace / 2, 0.01),  # aiohttp waits this long twice
        )

    async def reload(self) -> None:
        """What SIGHUP does."""
        try:
            if self.plugin:
                await self.plugin.runtime.rollout.reload(Intent("signal"))
            else:
                self._use_catalog(await off_loop(load_again, self.catalog), None)
        except (InputError, StoreError) as error:
            log.error("The old config keeps running: %s", error)

    def _use_catalog(self, catalog: Catalog, reloads: int | None) -> None:
        self.catalog = catalog
        self.config = config = catalog.config
        policy = self._proxy.policy
        policy.routes, policy.access = config.routes, build_access(config.settings.gateway)
        self.pipeline.limits.caller_timeout = config.settings.gateway.caller_timeout
        self.on_catalog(catalog, reloads)

    async def _connections(self, app: web.Application) -> AsyncIterator[None]:
        async with self._client:
            yield

    async def _health(self, request: web.Request) -> web.Response:
        """Traffic is served with or without the store, so this says only that the process is alive."""
        return web.json_response({"status": "ok"})

    async def _metrics(self, request: web.Request) -> web.Response:
        presented, config = presented_key(request.headers), self.config
        admin_token = (
            self.plugin.admin.tokens.admin_token(config) if self.plugin else configured_token(config)
        )
        tokens = admin_token, config.settings.gateway.metrics_token
        if self._proxy.policy.access.trusts_without_key(request) or any(
            matches(presented, each) for each in tokens
        ):
            if self.plugin:
                await self.plugin.gauges.refresh()
            return await metrics_answer(self._exposed)
        message = "Send the admin token or gateway.metrics_token as a Bearer token."
        raise CHAT.error(Rejection(401, message, code="unauthorized"))
