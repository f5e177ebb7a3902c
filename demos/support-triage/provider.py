"""A stand-in for a model, which sorts tickets by keyword and follows only the rules that it is given."""

import asyncio
import json
import sys
from contextlib import suppress

from abgate.testing import Received, SimulatedProvider

KEYWORDS = {
    "503": ("Outage", "P0"),
    "locked out": ("Access", "P1"),
    "crashes": ("Bug", "P2"),
    "invoice": ("Billing", "P2"),
    "how do i": ("HowTo", "P3"),
    "handy": ("Idea", "P3"),
}


def triage(request: Received) -> str:
    ticket = request.question.lower()
    found = [meaning for keyword, meaning in KEYWORDS.items() if keyword in ticket]
    labels = [label for label, _ in found]
    if "every label" not in request.system:
        labels = labels[:1]
    if "by the harm" in request.system:
        priority = min((priority for _, priority in found), default="P3")
    else:
        priority = "P0" if "urgent" in ticket else "P3" if "no rush" in ticket else "P2"
    return json.dumps({"labels": labels, "priority": priority})


async def serve(port: int) -> None:
    async with SimulatedProvider(triage, port=port, record=False) as provider:
        print(f"export OPENAI_BASE_URL={provider.url} OPENAI_API_KEY=unused", flush=True)
        await asyncio.Event().wait()


if __name__ == "__main__":
    with suppress(KeyboardInterrupt):
        asyncio.run(serve(int(sys.argv[1]) if sys.argv[1:] else 0))
