"""The work that one sampled request gets after its answer: online scores, shadows and a capture."""

import logging
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from time import monotonic, time
from typing import Any, NamedTuple, TypeVar

from msgspec.structs import asdict

from abgate.catalog.resolved import ResolvedVariant
from abgate.errors import InputError
from abgate.evidence.metrics import DAY
from abgate.evidence.records import Capture, OnlineScore
from abgate.models.calls import ModelError, Reply
from abgate.models.client import ModelClient
from abgate.pacing import off_loop
from abgate.scoring.judging import JudgeMeter
from abgate.scoring.protocol import Case, Score, ScoreError
from abgate.store.writer import Writer
from abgate.traffic.metrics import Metrics
from abgate.traffic.selection import Selection
from abgate_hooks import Document, Exchange, Output, rawjson
from abgate_hooks.dialects.content import last_user_text

T = TypeVar("T")

_MAX_INLINE_BYTES = 32 << 10  # a larger request and answer are parsed away from the event loop
_VERSION_HEADERS = ("anthropic-version", "anthropic-beta")

log = logging.getLogger("abgate.sampling")


@dataclass(slots=True)
class Sample:
    """The work that a request was sampled for. `document` is the request before the variant was applied."""

    document: Document
    scores: list[str]
    shadows: list[ResolvedVariant]
    captured: bool


class _ScoreOrError(NamedTuple):
    """A score, or else why there is none."""

    score: Score | None
    error: str | None = None


class FollowUp:
    def __init__(
        self,
        exchange: Exchange,
        selection: Selection,
        sample: Sample,
        *,
        writer: Writer,
        metrics: Metrics,
        models: ModelClient,
    ) -> None:
        self.selection, self.sample = selection, sample
        self.size = (
            sum(map(len, sample.document.fields.values())) + exchange.answer.kept_bytes + exchange.reserved
        )
        self._exchange, self._writer, self._metrics, self._models = exchange, writer, metrics, models
        self._rules = selection.snapshot.catalog.online_scores[selection.test.name]
        self._parsed: tuple[Case, Output | None] | None = None
        self._scores: dict[str, _ScoreOrError] = {}  # of the answer that the caller got
        self._capture_is_due = sample.captured

    async def score(self) -> None:
        """Score the answer, and then have each shadow answer and be scored beside it."""
        case, output = await self._read()
        if output is None:
            return
        readable = [name for name, rule in self._rules.items() if rule.bound.can_read(output)]
        for name in self.sample.scores:
            if name in readable:
                meter = JudgeMeter(self._models.ask)
                self._scores[name] = await self._score(name, case, output, meter)
                self._record(self.selection, name, self._scores[name], meter)
        if self.sample.shadows and readable and not await self._parse(self._has_side_effects):
            await self.capture()
            for variant in self.sample.shadows:
                await self._shadow(
                    replace(self.selection, variant=variant, role="shadow"), case, output, readable
                )

    async def capture(self) -> None:
        """Write the request's capture, once, with the reasons of the scores that it has by now."""
        if self._capture_is_due:
            case, output = await self._read()
            capture = output and await self._as_capture(self.selection, case, output, self._scores)
            if capture and self._capture_is_due:  # a shutdown may have asked for it meanwhile
                self._capture_is_due = False
                self._write_capture(capture)

    async def _read(self) -> tuple[Case, Output | None]:
        if self._parsed is None:
            self._parsed = await self._parse(lambda: (self._case(), self._exchange.answer.output))
        return self._parsed

    async def _parse(self, read: Callable[[], T]) -> T:
        return read() if self.size <= _MAX_INLINE_BYTES else await off_loop(read)

    def _has_side_effects(self) -> bool:
        document = self.sample.document
        return document.dialect.has_side_effects(document.fields)

    def _case(self) -> Case:
        document = self.sample.document
        messages = list(document.dialect.transcript(document.fields))
        question = last_user_text(messages)
        return Case(
            input=question, row={**(self.selection.variables or {}), "input": question}, messages=messages
        )

    async def _score(self, name: str, case: Case, output: Output, meter: JudgeMeter) -> _ScoreOrError:
        try:
            return _ScoreOrError(await self._rules[name].bound.score(case, output, meter.ask))
        except ScoreError as error:  # only at this level, since the message may quote a live answer
            log.debug("The online score %r of %r erred: %s", name, self.selection.test.name, error)
            return _ScoreOrError(None, error.summary)

    async def _shadow(self, shadow: Selection, case: Case, control_output: Output, names: list[str]) -> None:
        """Call and score one shadow.

        If the control is judged only for this pair, the shadow bears that cost.
        """
        if (output := await self._answer_as(shadow)) is None:
            return
        scores = {}
        for name in names:
            if self._rules[name].bound.can_read(output):
                meter = JudgeMeter(self._models.ask)
                if name not in self._scores:
                    self._scores[name] = await self._score(name, case, control_output, meter)
                scores[name] = await self._score(name, case, output, meter)
                self._record(shadow, name, scores[name], meter, control=self._scores[name].score)
        if self.sample.captured:
            self._write_capture(await self._as_capture(shadow, case, output, scores))

    async def _answer_as(self, shadow: Selection) -> Output | None:
        exchange, document = self._exchange, self.sample.document.copy()
        given = exchange.request.headers
        headers = {name: given[name] for name in _VERSION_HEADERS if name in given}
        started, reply = monotonic(), None
        status: int | None = 200
        try:
            shadow.apply_variant(document, given)
            for name, value in document.dialect.shadow_fields.items():
                document.set(name, value)
            reply = await self._send_copy(shadow.variant.spec.model, document, headers)
        except (ModelError, InputError) as error:
            status = error.status if isinstance(error, ModelError) else 400
        row = shadow.shadow_row(exchange, reply, status, monotonic() - started)
        self._writer.put(row)
        self._metrics.observe([row])
        return reply.output if reply else None

    async def _send_copy(self, alias: str, document: Document, headers: dict[str, str]) -> Reply:
        """Retry once if the provider rejects earlier turns because they were made under another prompt."""
        try:
            return await self._models.send(alias, document, headers)
        except ModelError as error:
            if not (more := document.dialect.amend(document.fields, str(error).encode(errors="replace"))):
                raise
        joined = {
            name: f"{headers[name]},{value}" if name in headers else value for name, value in more.items()
        }
        return await self._models.send(alias, document, headers | joined)

    def _record(
        self,
        selection: Selection,
        name: str,
        scored: _ScoreOrError,
        meter: JudgeMeter,
        control: Score | None = None,
    ) -> None:
        score = scored.score
        record = OnlineScore(
            created_at=time(),
            request_id=self._exchange.request_id,
            experiment=selection.test.name,
            variant=selection.variant.name,
            revision=selection.test.revision,
            role=selection.role,
            unit=selection.unit,
            score=name,
            score_revision=self._rules[name].revision,
            passed=score.passed if score else None,
            control_passed=control.passed if control else None,
            value=score.value if score else None,
            error=scored.error,
            judge_calls=meter.calls,
            judge_cost=meter.cost if meter.calls else None,
        )
        self._writer.put(record)
        self._metrics.observe_score(record)

    async def _as_capture(
        self, selection: Selection, case: Case, output: Output, scores: Mapping[str, _ScoreOrError]
    ) -> Capture:
        settings, document = selection.test.spec.capture, self.sample.document
        assert settings
        reasons = {name: score.reason for name, (score, _) in scores.items() if score}

        def encode() -> Capture:
            return Capture(
                created_at=time(),
                expires_at=time() + settings.retention_days * DAY,
                request_id=self._exchange.request_id,
                experiment=selection.test.name,
                variant=selection.variant.name,
                role=selection.role,
                input=_json(case.messages),
                variables=_json(selection.variables or {}),
                output=output.text,
                reasons=_json(reasons),
                tools=_json(document.dialect.tools(document.fields)),
                tool_calls=_json([asdict(call) for call in output.tool_calls]),
                ending=output.ending,
            )

        return await self._parse(encode)

    def _write_capture(self, capture: Capture) -> None:
        characters = len(capture.input) + len(capture.output) + len(capture.tools) + len(capture.tool_calls)
        self._writer.put(capture, extra_weight=characters >> 10)


def _json(value: Any) -> str:
    return rawjson.encode(value).decode()
