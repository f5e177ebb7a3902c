"""Selecting a request's variant, applying it to the request, and the row that records it."""

from collections.abc import Mapping
from dataclasses import dataclass
from time import time

from abgate.catalog.resolved import ResolvedTest, ResolvedVariant
from abgate.errors import InputError
from abgate.evidence.records import Assignment, KeyedBy, Role
from abgate.models.calls import Reply
from abgate.models.pricing import cost_of
from abgate.store.database import storable
from abgate.traffic.prompt_fields import expanded_size, take_prompt_fields
from abgate.traffic.segments import read_segments
from abgate.traffic.snapshot import Snapshot
from abgate.traffic.units import canary_key, unit_hash, unit_key
from abgate_hooks import Document, Exchange
from abgate_hooks.output import UNKNOWN_USAGE


@dataclass(slots=True)
class Selection:
    snapshot: Snapshot
    test: ResolvedTest
    variant: ResolvedVariant
    role: Role
    drawn: str
    unit: str
    keyed_by: KeyedBy
    variables: Mapping[str, str] | None
    segments: str | None = None
    dropped_params: str | None = None
    same_as_control: bool = False

    def apply_variant(self, document: Document, headers: Mapping[str, str]) -> None:
        """Give a request the variant's prompt, tools and params. Raises InputError for a missing variable."""
        variant, control = self.variant, self.test.control
        as_control = document.copy() if _differs_only_in_request_fields(variant, control) else None
        self.apply_wording(document)
        self.dropped_params, self.same_as_control = None, False
        if params := variant.spec.params:
            document.set_params(params, headers)
            self.dropped_params = ",".join(document.dialect.lost_params(params, headers)) or None
        if as_control:
            as_control.reword_tools(control.tool_wording)
            as_control.set_params(control.spec.params, headers)
            self.same_as_control = as_control.fields == document.fields

    def apply_wording(self, document: Document) -> None:
        variant = self.variant
        if variant.prompt:
            document.prepend_system(variant.prompt.fill(self.variables), replace=variant.spec.replace_system)
        if variant.tool_wording:
            document.reword_tools(variant.tool_wording)

    def row(self, exchange: Exchange) -> Assignment:
        variant, consumer, usage = self.variant, exchange.consumer, exchange.answer.usage
        first_token = exchange.first_token
        return Assignment(
            created_at=time() - exchange.latency,
            request_id=exchange.request_id,
            experiment=self.test.name,
            variant=variant.name,
            model=variant.spec.model,
            consumer=consumer and storable(str(consumer)[:256]),
            provider_model=exchange.provider_model,
            prompt_version=variant.prompt.reference if variant.prompt else None,
            revision=self.test.revision,
            role=self.role,
            drawn=self.drawn,
            unit=self.unit,
            keyed_by=self.keyed_by,
            outcome="rejected" if exchange.rejected else exchange.outcome,
            status=exchange.status,
            latency_ms=exchange.latency * 1000,
            first_token_ms=first_token and first_token * 1000,
            input_tokens=usage.input_tokens,
            cached_tokens=usage.cached_tokens,
            output_tokens=usage.output_tokens,
            cost=cost_of(usage, self.snapshot.catalog.pricing.get(exchange.provider_model or "")),
            failed_over=int(exchange.failed_over),
            dropped_params=self.dropped_params,
            same_as_control=int(self.same_as_control),
            failure=exchange.failure,
            response_id=exchange.answer.id,
            segments=self.segments,
            unit_id=self._unit_id(exchange) if self.test.spec.keep_unit_ids else None,
        )

    def shadow_row(
        self, exchange: Exchange, reply: Reply | None, status: int | None, latency: float
    ) -> Assignment:
        """The row of a copy of `exchange`. Without a reply, the copy failed."""
        usage = reply.output.usage if reply else UNKNOWN_USAGE
        return self.row(exchange)._replace(
            created_at=time() - latency,
            provider_model=reply.provider_model if reply else None,
            outcome="ok" if reply else "error",
            status=status,
            latency_ms=latency * 1000,
            first_token_ms=None,
            input_tokens=usage.input_tokens,
            cached_tokens=usage.cached_tokens,
            output_tokens=usage.output_tokens,
            cost=reply.cost if reply else None,
            failed_over=0,
            failure=None if reply else f"The shadow call failed{f' with {status}' if status else ''}.",
            response_id=None,
        )

    def _unit_id(self, exchange: Exchange) -> str | None:
        """The id for `keep_unit_ids`. Never a conversation's key, which is the user's own text."""
        if self.keyed_by in ("request_id", "generated_id"):
            return exchange.request_id if self.test.spec.assign_by == "request_id" else None
        return None if self.keyed_by == "conversation" else storable(str(exchange.key)[:1024])


def select_variant(exchange: Exchange, snapshot: Snapshot, salt: bytes) -> Selection | None:
    """Route a request for an alias under test to its variant. Any other alias only gets its prompt."""
    catalog = snapshot.catalog
    reference, variables = take_prompt_fields(exchange, catalog)
    test, prompt = catalog.test_of.get(exchange.model), catalog.prompt_of.get(exchange.model)
    if reference is not None:
        if prompt or (test and not test.stored):
            raise InputError(f"{exchange.model!r} has a prompt or a test already; leave out 'prompt'")
        # Starting a stored test on an alias must not break the callers who name their own prompt.
        test, prompt = None, catalog.prompts.resolve(reference)
    if variables:  # for the variant that takes the most, so that a refusal favours none
        prompts = [variant.prompt for variant in test.variants] if test else [prompt]
        exchange.reserve(max(expanded_size(variables, each) for each in prompts))
    if not test:
        if prompt:
            exchange.document.prepend_system(prompt.fill(variables))
        return None

    key, keyed_by, is_keyed = unit_key(exchange, test.spec.assign_by)
    variant, role, drawn = snapshot.serves(test, key, is_keyed)
    unit = unit_hash(key, salt)
    exchange.model, exchange.other_models = variant.spec.model, test.models
    exchange.key = canary_key(key, unit)
    return Selection(
        snapshot,
        test,
        variant,
        role=role,
        drawn=drawn,
        unit=unit,
        keyed_by=keyed_by,
        variables=variables,
        segments=read_segments(exchange, test.spec.segments) if test.spec.segments else None,
    )


def _differs_only_in_request_fields(variant: ResolvedVariant, control: ResolvedVariant) -> bool:
    """Whether only params or tools differ, so that some requests may be identical to the control's."""
    ours, theirs = variant.part_hashes, control.part_hashes
    return (
        variant.content_hash != control.content_hash
        and ours["prompt"] == theirs["prompt"]
        and ours["model"] == theirs["model"]
    )
