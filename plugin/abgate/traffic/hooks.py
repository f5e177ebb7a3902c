"""The two hooks: before routing, choose the variant and its prompt; after the answer, record it."""

import asyncio
from collections.abc import Mapping

from abgate.catalog.resolved import Catalog, ResolvedTest
from abgate.errors import InputError
from abgate.store.writer import Writer
from abgate.traffic.metrics import Metrics
from abgate.traffic.sampling import Sampler
from abgate.traffic.segments import read_segments
from abgate.traffic.snapshot import Snapshot
from abgate.traffic.ticket import Ticket
from abgate.traffic.units import canary_key, unit_hash, unit_key
from abgate_hooks import Exchange, Rejection, rawjson
from abgate_hooks.exchange import MAX_FIELDS, malformed
from abgate_hooks.proxy.endpoints import InputKind


class Hooks:
    """`snapshot` is replaced whenever the config or the runtime state changes."""

    snapshot: Snapshot

    def __init__(self, metrics: Metrics) -> None:
        self._metrics = metrics
        self._ended: list[Exchange] = []

    def open(self, writer: Writer, sampler: Sampler, salt: bytes) -> None:
        """Take what exists only once the store is open, which is before the first request."""
        self._writer = writer
        self._sampler = sampler
        self._salt = salt

    def pre_route(self, exchange: Exchange) -> None:
        try:
            if ticket := self._prepare(exchange):
                exchange.state[Ticket] = ticket
                exchange.headers.update(ticket.variant.headers)
                self._metrics.selected(ticket.test.name, ticket.variant.name)
                if ticket.test.spec.online_scores or ticket.test.spec.capture:
                    self._sampler.choose(exchange, ticket)
                ticket.apply_variant(exchange.document, exchange.request.headers)
        except (InputError, ValueError) as error:
            raise _as_rejection(error) from None

    def preview(self, exchange: Exchange, kind: InputKind) -> None:
        """For a request that asks for no answer, such as a count of tokens. It is no evidence."""
        try:
            if kind == "conversation":
                if ticket := self._prepare(exchange):
                    ticket.apply_wording(exchange.document)
            elif test := self.snapshot.catalog.test_of.get(exchange.model):  # two models' vectors do not mix
                variant, _, _ = self.snapshot.serves(test, exchange.key, is_keyed=False)
                exchange.model = variant.spec.model
        except (InputError, ValueError) as error:
            raise _as_rejection(error) from None

    def post_response(self, exchange: Exchange) -> None:
        """The answer goes out first. Those that end together are then recorded together, which is cheaper."""
        if Ticket in exchange.state:
            if not self._ended:
                asyncio.get_running_loop().call_soon(self.record)
            self._ended.append(exchange)

    def record(self) -> None:
        ended, self._ended = self._ended, []
        rows = []
        for exchange in ended:
            ticket: Ticket = exchange.state[Ticket]
            rows.append(ticket.row(exchange))
            self._writer.put(rows[-1])
            if exchange.answer.keep:
                self._sampler.follow_up(exchange, ticket)
        self._metrics.observe(rows)

    def _prepare(self, exchange: Exchange) -> Ticket | None:
        """Choose the variant of an alias under test. Any other alias gets its prompt here."""
        catalog = self.snapshot.catalog
        reference, variables = _take_prompt_fields(exchange, catalog)
        test, prompt = catalog.test_of.get(exchange.model), catalog.prompt_of.get(exchange.model)
        if reference is not None:
            if prompt or (test and not test.stored):
                raise InputError(f"{exchange.model!r} has a prompt or a test already; leave out 'prompt'")
            # A caller who names a prompt got it before a stored test began on the alias, and still does.
            test, prompt = None, catalog.prompts.resolve(reference)
        if test:
            return self._assign(exchange, test, variables)
        if prompt:
            exchange.document.prepend_system(prompt.fill(variables))
        return None

    def _assign(self, exchange: Exchange, test: ResolvedTest, variables: Mapping[str, str] | None) -> Ticket:
        key, keyed_by, is_keyed = unit_key(exchange, test.spec.assign_by)
        variant, role, drawn = self.snapshot.serves(test, key, is_keyed)
        unit = unit_hash(key, self._salt)
        exchange.model, exchange.other_models = variant.spec.model, test.models
        exchange.key = canary_key(key, unit)
        return Ticket(
            self.snapshot,
            test,
            variant,
            role=role,
            drawn=drawn,
            unit=unit,
            keyed_by=keyed_by,
            variables=variables,
            segments=read_segments(exchange, test.spec.segments) if test.spec.segments else None,
        )


def _as_rejection(error: Exception) -> Rejection:
    if isinstance(error, InputError):
        return Rejection(400, f"The prompt cannot be used: {error}.", code="invalid_prompt")
    return malformed(error)


def _take_prompt_fields(exchange: Exchange, catalog: Catalog) -> tuple[str | None, Mapping[str, str] | None]:
    """Remove the two fields that are abgate's own. A `prompt` that is not a string is the provider's."""
    document, reference = exchange.document, None
    if "prompt" in document.fields and rawjson.opens_with(document.fields["prompt"], b'"'):
        reference = document.get("prompt")
        document.set("prompt", None)
    if "prompt_variables" not in document.fields:
        return reference, None
    routes = catalog.config.routes
    if reference is None and routes.gateway and exchange.model not in routes.listed:
        return None, None  # the gateway behind has a field of that name too
    given = document.get("prompt_variables")
    document.set("prompt_variables", None)
    if given is None:
        return reference, None
    if not isinstance(given, dict) or not all(
        isinstance(value, str | int | float) for value in given.values()
    ):
        raise ValueError("'prompt_variables' must be an object of strings")
    if len(given) > MAX_FIELDS:
        raise ValueError(f"'prompt_variables' has over {MAX_FIELDS:,} names")
    texts = {
        name: value if type(value) is str else rawjson.encode(value).decode() for name, value in given.items()
    }
    return reference, texts
