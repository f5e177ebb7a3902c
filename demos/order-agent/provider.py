"""A stand-in for a model, which calls the tool whose description shares most words with the question."""

import asyncio
import re
import sys
from contextlib import suppress

from abgate.testing import Received, Scripted, SimulatedProvider


def words(text: str) -> set[str]:
    return set(re.findall(r"[a-z]{4,}", text.lower()))


def next_step(request: Received) -> str | Scripted:
    last = request.messages[-1]
    if last["role"] == "tool":
        return f"Here is what I found: {last['content']}"
    asked = words(request.question)
    shared = {name: len(asked & words(tool["description"])) for name, tool in request.tools.items()}
    if not any(shared.values()):
        return "Is there anything else that I can do?"
    name, number = max(shared, key=lambda name: shared[name]), re.search(r"\d+", request.question)
    if name == "lookup_order" and number:
        return Scripted(tool_call=(name, {"number": int(number[0])}))
    return Scripted(tool_call=("search_help", {"query": request.question}))


async def serve(port: int) -> None:
    async with SimulatedProvider(next_step, port=port, record=False) as provider:
        print(f"export OPENAI_BASE_URL={provider.url} OPENAI_API_KEY=unused", flush=True)
        await asyncio.Event().wait()


if __name__ == "__main__":
    with suppress(KeyboardInterrupt):
        asyncio.run(serve(int(sys.argv[1]) if sys.argv[1:] else 0))
