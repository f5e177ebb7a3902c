"""Whether a request is served, and by which targets."""

from dataclasses import dataclass

from aiohttp import web

from abgate_hooks.exchange import Exchange
from abgate_hooks.proxy.access import Access
from abgate_hooks.proxy.client import VIA
from abgate_hooks.proxy.routes import Chain, Routes
from abgate_hooks.rejection import Rejection


@dataclass(slots=True)
class Policy:
    """Replace `routes` and `access` at any time; a request under way keeps its targets.

    Its methods raise Rejection for a request that is not served.
    """

    routes: Routes
    access: Access
    identity: str  # of this gateway

    def admit(self, request: web.Request) -> str | None:
        """The caller's name."""
        if self.identity in request.headers.get(VIA, ""):
            message = "A provider's base_url leads back to this abgate. Point it at the provider itself."
            raise Rejection(508, message, code="loop_detected", headers={"x-should-retry": "false"})
        return self.access.consumer(request)

    def may_spend_keys(self, request: web.Request) -> bool:
        """Whether an admitted request may use the providers' stored keys."""
        return bool(self.access.consumers) or self.access.trusts_without_key(request)

    def guard_stored_keys(self, exchange: Exchange) -> None:
        if exchange.model in self.routes.using_stored_keys and not self.may_spend_keys(exchange.request):
            message = (
                "This model is served to local callers only. "
                "To serve others, declare gateway.consumers or set gateway.allow_anonymous."
            )
            raise Rejection(403, message, code="local_callers_only")

    def chain(self, exchange: Exchange) -> Chain:
        if chain := self.routes.chain(exchange.model, exchange.key):
            return chain
        raise unknown_model(exchange.model)


def unknown_model(alias: str) -> Rejection:
    message = f"The model {alias[:200]!r} is not known here; GET /v1/models lists them."
    return Rejection(404, message, code="model_not_found")
