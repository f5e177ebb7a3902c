"""Trying a prompt on one conversation. Nothing is stored or counted."""

import asyncio
from collections.abc import Sequence
from time import perf_counter

from msgspec import Struct

from abgate.errors import BusyError
from abgate.models.calls import Ask, ModelError, Question
from abgate_hooks.output import ToolCall

MAX_CALLS_AT_ONCE = 20  # in each process
TIMEOUT = 120  # seconds


class TryResult(Struct, frozen=True):
    """`cut_off` says why the model did not get to finish. `cost` is in US dollars."""

    output: str
    tool_calls: tuple[ToolCall, ...]
    cut_off: str | None
    latency_ms: float
    input_tokens: int | None
    output_tokens: int | None
    cost: float | None


class Playground:
    def __init__(self, ask: Ask) -> None:
        self._ask = ask
        self._calls = 0

    async def try_all(self, questions: Sequence[Question]) -> list[TryResult | ModelError]:
        """Each is asked once, and all at the same time. Past the limit, none is."""
        if self._calls + len(questions) > MAX_CALLS_AT_ONCE:
            raise BusyError(
                f"the playground makes at most {MAX_CALLS_AT_ONCE} calls at once, "
                f"and {self._calls} are under way; try again when they have ended"
            )
        self._calls += len(questions)
        try:
            return await asyncio.gather(*map(self._try, questions))
        finally:
            self._calls -= len(questions)

    async def _try(self, question: Question) -> TryResult | ModelError:
        started = perf_counter()
        try:
            async with asyncio.timeout(TIMEOUT):
                reply = await self._ask(question)
        except TimeoutError:
            return ModelError(f"no answer came within {TIMEOUT} s")
        except ModelError as error:
            return error
        output = reply.output
        return TryResult(
            output=output.text,
            tool_calls=output.tool_calls,
            cut_off=output.cut_off,
            latency_ms=1000 * (perf_counter() - started),
            input_tokens=output.usage.input_tokens,
            output_tokens=output.usage.output_tokens,
            cost=reply.cost,
        )
