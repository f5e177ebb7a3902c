"""The work that a sample of requests gets after its answer: online scores, shadows and capture."""

import asyncio
import logging
from collections.abc import Mapping
from dataclasses import dataclass, replace
from time import monotonic, time

from abgate.catalog.resolved import ResolvedVariant
from abgate.errors import InputError
from abgate.evidence.records import Capture, OnlineScore
from abgate.models.calls import ModelError
from abgate.models.client import ModelClient
from abgate.store.retention import DAY
from abgate.store.writer import Writer
from abgate.traffic.metrics import Metrics
from abgate.traffic.online import Conversation, Scores, score_answer
from abgate.traffic.ticket import Ticket
from abgate_hooks import Document, Exchange, Usage, rawjson
from abgate_hooks.split import point

CONCURRENCY = 32
_MOST_WAITING_BYTES = 64 << 20
_LEAST_BYTES = 32 << 10  # so at most 2,048 requests wait
_VERSION_HEADERS = ("anthropic-version", "anthropic-beta")

log = logging.getLogger("abgate.sampling")


@dataclass(slots=True)
class Sample:
    """What one request was drawn for. `document` is the request before any variant changed it."""

    document: Document
    scores: list[str]
    shadows: list[ResolvedVariant]
    captured: bool


class Sampler:
    """None of its work is on the request path. What it has no room for is skipped, and counted."""

    def __init__(self, writer: Writer, metrics: Metrics, models: ModelClient) -> None:
        self._writer = writer
        self._metrics = metrics
        self._models = models
        self._turns = asyncio.Semaphore(CONCURRENCY)
        self._tasks: set[asyncio.Task[None]] = set()
        self._waiting_bytes = 0

    def choose(self, exchange: Exchange, ticket: Ticket) -> None:
        test = ticket.test

        def drawn(purpose: str, share: float) -> bool:
            return point(f"{test.name}/{purpose}", exchange.request_id) < share

        scores = [
            name for name, rule in test.spec.online_scores.items() if drawn(f"score/{name}", rule.sample)
        ]
        captured = test.spec.capture is not None and drawn("capture", test.spec.capture.sample)
        shadows = [
            variant
            for variant in test.variants
            if variant.spec.shadow
            and ticket.variant is test.control
            and ticket.role != "unkeyed"  # one person's requests would each count as a pair
            and (test.name, variant.name) not in ticket.snapshot.pauses
            and drawn(f"shadow/{variant.name}", variant.spec.shadow)
        ]
        if scores or shadows or captured:
            exchange.state[Sample] = Sample(exchange.document.copy(), scores, shadows, captured)
            exchange.answer.keep = True

    def follow_up(self, exchange: Exchange, ticket: Ticket) -> None:
        sample: Sample | None = exchange.state.get(Sample)
        if sample is None or exchange.outcome != "ok":
            return
        size = max(sum(map(len, sample.document.fields.values())) + exchange.answer.kept_bytes, _LEAST_BYTES)
        if self._waiting_bytes + size > _MOST_WAITING_BYTES:
            self._metrics.skipped.labels(ticket.test.name).inc()
            return
        self._waiting_bytes += size
        task = asyncio.create_task(self._in_turn(exchange, ticket, sample, size))
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)

    async def close(self, patience: float = 5) -> None:
        if self._tasks:
            _, unfinished = await asyncio.wait(self._tasks, timeout=patience)
            for task in unfinished:
                task.cancel()
            await asyncio.gather(*unfinished, return_exceptions=True)

    async def _in_turn(self, exchange: Exchange, ticket: Ticket, sample: Sample, size: int) -> None:
        try:
            async with self._turns:
                await self._work(exchange, ticket, sample)
        except Exception as error:  # its message might quote the request
            log.warning("A sampled request of %r was skipped: %s", ticket.test.name, type(error).__name__)
            self._metrics.skipped.labels(ticket.test.name).inc()
        finally:
            self._waiting_bytes -= size

    async def _work(self, exchange: Exchange, ticket: Ticket, sample: Sample) -> None:
        if (text := exchange.answer.text) is None:
            self._metrics.skipped.labels(ticket.test.name).inc()
            return
        document, ask = sample.document, self._models.ask
        asked = Conversation(list(document.dialect.transcript(document.fields)), ticket.variables or {})
        shadows = (
            sample.shadows
            if sample.shadows and not document.dialect.has_side_effects(document.fields)
            else []
        )
        every_score = list(ticket.test.spec.online_scores)
        scores = await score_answer(ticket, every_score if shadows else sample.scores, asked, text, ask)
        self._record_scores(exchange, ticket, {name: scores[name] for name in sample.scores}, {})
        if sample.captured:
            self._capture(exchange, ticket, asked, text, scores)
        for variant in shadows:
            shadow = replace(ticket, variant=variant, role="shadow")
            if (text := await self._answer_as(shadow, exchange, document.copy())) is not None:
                its_scores = await score_answer(shadow, every_score, asked, text, ask)
                self._record_scores(exchange, shadow, its_scores, scores)
                if sample.captured:
                    self._capture(exchange, shadow, asked, text, its_scores)

    async def _answer_as(self, shadow: Ticket, exchange: Exchange, document: Document) -> str | None:
        given = exchange.request.headers
        headers = {name: given[name] for name in _VERSION_HEADERS if name in given}
        started, text, model, usage = monotonic(), None, None, Usage()
        status: int | None = 200
        try:
            shadow.dress(document, exchange)
            for name, value in document.dialect.side_call.items():
                document.set(name, value)
            answered = await self._models.send(shadow.variant.spec.model, document, headers)
            text, model, usage = answered.text, answered.provider_model, answered.output.usage
        except (ModelError, InputError) as error:
            status = error.status if isinstance(error, ModelError) else 400
        outcome = "error" if text is None else "ok"
        row = shadow.row(exchange, model, outcome, status, monotonic() - started, None, usage)
        self._writer.put(row)
        self._metrics.observe([row])
        return text

    def _record_scores(self, exchange: Exchange, ticket: Ticket, scores: Scores, controls: Scores) -> None:
        test, catalog = ticket.test, ticket.snapshot.catalog
        for name, score in scores.items():
            control = controls.get(name)
            self._writer.put(
                OnlineScore(
                    created_at=time(),
                    request_id=exchange.request_id,
                    experiment=test.name,
                    variant=ticket.variant.name,
                    revision=test.revision,
                    role=ticket.role,
                    unit=ticket.unit,
                    score=name,
                    score_revision=catalog.online_scores[test.name][name].revision,
                    passed=score.passed if score else None,
                    control_passed=control.passed if control else None,
                    value=score.value if score else None,
                )
            )

    def _capture(
        self, exchange: Exchange, ticket: Ticket, asked: Conversation, text: str, scores: Scores
    ) -> None:
        assert ticket.test.spec.capture
        reasons: Mapping[str, str] = {name: score.reason for name, score in scores.items() if score}
        capture = Capture(
            created_at=time(),
            expires_at=time() + ticket.test.spec.capture.retention_days * DAY,
            request_id=exchange.request_id,
            experiment=ticket.test.name,
            variant=ticket.variant.name,
            role=ticket.role,
            input=rawjson.encode(asked.messages).decode(),
            variables=rawjson.encode(asked.variables).decode(),
            output=text,
            reasons=rawjson.encode(reasons).decode(),
        )
        self._writer.put(capture, bulk=(len(capture.input) + len(text)) >> 10)
