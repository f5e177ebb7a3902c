"""What the pre-route hook decided about a request, kept for the post-response hook."""

from collections.abc import Mapping
from dataclasses import dataclass
from time import time

from abgate.catalog.resolved import ResolvedTest, ResolvedVariant
from abgate.evidence.records import Assignment, KeyedBy, Role
from abgate.models.pricing import cost_of
from abgate.store.database import storable
from abgate.traffic.snapshot import Snapshot
from abgate_hooks import Document, Exchange, Usage


@dataclass(slots=True)
class Ticket:
    snapshot: Snapshot
    test: ResolvedTest
    variant: ResolvedVariant
    role: Role
    drawn: str
    unit: str
    keyed_by: KeyedBy
    variables: Mapping[str, str] | None

    def dress(self, document: Document, exchange: Exchange) -> None:
        """Give a request the variant's prompt and params. Raises InputError for a missing variable."""
        variant = self.variant
        if variant.prompt:
            document.prepend_system(variant.prompt.fill(self.variables), replace=variant.spec.replace_system)
        if variant.spec.params:
            document.set_params(variant.spec.params, exchange.request.headers)

    def row(
        self,
        exchange: Exchange,
        provider_model: str | None,
        outcome: str,
        status: int | None,
        latency: float,
        first_token: float | None,
        usage: Usage,
    ) -> Assignment:
        variant, consumer = self.variant, exchange.consumer
        price = self.snapshot.catalog.pricing.get(provider_model or "")
        return Assignment(
            time() - latency,
            exchange.request_id,
            self.test.name,
            variant.name,
            variant.spec.model,
            consumer and storable(str(consumer)[:256]),
            provider_model,
            variant.prompt.reference if variant.prompt else None,
            self.test.revision,
            self.role,
            self.drawn,
            self.unit,
            self.keyed_by,
            outcome,
            status,
            latency * 1000,
            first_token and first_token * 1000,
            usage.input_tokens,
            usage.cached_tokens,
            usage.output_tokens,
            cost_of(usage, price),
        )
