"""`python -m abgate.testing` serves the simulated provider until it is interrupted."""

import asyncio
from argparse import ArgumentParser
from contextlib import suppress

from abgate.testing import Received, SimulatedProvider


def _echo(request: Received) -> str:
    return f"[{request.model}] I was told: {request.system} You said: {request.question}"


async def _serve(port: int) -> None:
    async with SimulatedProvider(_echo, port=port, record=False) as provider:
        print(f"A simulated provider is serving on {provider.url}", flush=True)
        await asyncio.Event().wait()


if __name__ == "__main__":
    parser = ArgumentParser(prog="python -m abgate.testing", description="Serve a simulated provider.")
    parser.add_argument("--port", type=int, default=8000)
    try:
        with suppress(KeyboardInterrupt):
            asyncio.run(_serve(parser.parse_args().port))
    except (OSError, OverflowError) as error:
        parser.exit(2, f"Cannot listen there: {error}. Choose another port with --port.\n")
