"""The two hooks: before routing, choose the variant and its prompt; after the answer, record it."""

import asyncio

from abgate.errors import InputError
from abgate.store.writer import Writer
from abgate.traffic.metrics import Metrics
from abgate.traffic.sampling import Sampler
from abgate.traffic.selection import Selection, select_variant
from abgate.traffic.snapshot import Snapshot
from abgate_hooks import Exchange, Rejection
from abgate_hooks.exchange import malformed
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
            if selection := select_variant(exchange, self.snapshot, self._salt):
                exchange.state[Selection] = selection
                exchange.headers.update(selection.variant.headers)
                self._metrics.selected(selection.test.name, selection.variant.name)
                if selection.test.spec.online_scores or selection.test.spec.capture:
                    self._sampler.choose(exchange, selection)
                selection.apply_variant(exchange.document, exchange.request.headers)
        except (InputError, ValueError) as error:
            raise _as_rejection(error) from None

    def preview(self, exchange: Exchange, kind: InputKind) -> None:
        """Apply the variant to a request that gets no answer, such as a token count. It is not recorded."""
        try:
            if kind == "conversation":
                if selection := select_variant(exchange, self.snapshot, self._salt):
                    selection.apply_wording(exchange.document)
            # Embeddings of two models cannot be mixed, so these are never split.
            elif test := self.snapshot.catalog.test_of.get(exchange.model):
                variant, _, _ = self.snapshot.serves(test, exchange.key, is_keyed=False)
                exchange.model = variant.spec.model
        except (InputError, ValueError) as error:
            raise _as_rejection(error) from None

    def post_response(self, exchange: Exchange) -> None:
        """Recording is deferred: the answer goes out first, and requests are recorded in batches."""
        if Selection in exchange.state:
            if not self._ended:
                asyncio.get_running_loop().call_soon(self.record)
            self._ended.append(exchange)

    def record(self) -> None:
        ended, self._ended = self._ended, []
        rows = []
        for exchange in ended:
            selection: Selection = exchange.state[Selection]
            rows.append(selection.row(exchange))
            self._writer.put(rows[-1])
            if exchange.answer.keep:
                self._sampler.follow_up(exchange, selection)
        self._metrics.observe(rows)


def _as_rejection(error: Exception) -> Rejection:
    if isinstance(error, InputError):
        return Rejection(400, f"The prompt cannot be used: {error}.", code="invalid_prompt")
    return malformed(error)
