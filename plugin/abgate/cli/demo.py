"""`abgate demo`."""

import argparse
import asyncio
import json
import logging
import os
import signal
from contextlib import AsyncExitStack, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from aiohttp import ClientSession, ClientTimeout, web

import abgate.demo
from abgate.cli import DONE
from abgate.cli.serve import listen, url_of
from abgate.datasets.sheets import write_sheet
from abgate.demo.shop import SimulatedModel, order
from abgate.demo.tour import Tour
from abgate.errors import InputError
from abgate.loading import load_catalog
from abgate.runtime.process import Runtime
from abgate.serve.gateway import Gateway
from abgate.store.copy import count_rows
from abgate.testing import SimulatedProvider

_TABLES = ("ai_experiment_assignments", "ai_feedback", "ai_eval_results", "ai_events")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--keep", action="store_true", help="go on serving afterwards, to try the dashboard")
    parser.add_argument("--listen", metavar="HOST:PORT", default="127.0.0.1:0", help="default: a free port")
    parser.add_argument(
        "--base-url", metavar="URL", help="a real provider, which gets OPENAI_API_KEY if it is set"
    )
    parser.add_argument("--model", help="the real provider's model")


def run(args: argparse.Namespace) -> int:
    if bool(args.base_url) != bool(args.model):
        raise InputError("--base-url and --model go together")
    logging.getLogger("abgate.rollout").setLevel(logging.ERROR)  # the demo prints each event itself
    with TemporaryDirectory(prefix="abgate-demo-") as folder:
        asyncio.run(_demo(args, Path(folder)))
    return DONE


async def _demo(args: argparse.Namespace, folder: Path) -> None:
    async with AsyncExitStack() as stack:
        provider = (
            None if args.model else await stack.enter_async_context(SimulatedProvider(SimulatedModel()))
        )
        os.environ["DEMO_BASE_URL"] = provider.url if provider else args.base_url
        os.environ["DEMO_API_KEY"] = "" if provider else os.environ.get("OPENAI_API_KEY", "")
        if provider:
            os.environ["no_proxy"] = "*"
        gateway = Gateway(load_catalog(_write_files(folder, args.model)))
        assert gateway.plugin
        listener, runner = stack.enter_context(listen(args.listen)), gateway.runner()
        await runner.setup()
        stack.push_async_callback(runner.cleanup)
        await web.SockSite(runner, listener).start()
        url, token = url_of(listener), gateway.plugin.admin.tokens.admin_token(gateway.config)
        behind = (
            "a simulated provider: no key is used, and no answer is a real model's"
            if provider
            else args.model
        )
        print(f"abgate is serving on {url}, in front of {behind}.")
        async with ClientSession(url, timeout=ClientTimeout(total=None)) as session:
            await Tour(session, token, provider).run()
        await _show_store(gateway.plugin.runtime)
        if args.keep:
            print(f"\nThe dashboard is at {url}/experiments/ui\nThe admin token is {token}")
            print(
                f"The config is {gateway.config.source}\nCtrl-C stops the demo and deletes its files.",
                flush=True,
            )
            await _until_stopped()
        else:
            print("\nNext: `abgate demo --keep` for the dashboard, or `abgate init` to start your own.")


def _write_files(folder: Path, real_model: str | None) -> Path:
    cases = [[str(number), *order(5000 + number)] for number in range(1, 11 if real_model else 121)]
    write_sheet(folder / "orders.csv", ("id", "question", "total"), cases)
    text = Path(abgate.demo.__file__).with_name("abgate.yaml").read_text()
    if real_model:
        text = text.replace("provider_model: simulated-standard", f"provider_model: {json.dumps(real_model)}")
    (folder / "abgate.yaml").write_text(text)
    return folder / "abgate.yaml"


async def _show_store(runtime: Runtime) -> None:
    await runtime.writer.flush(timeout=10)
    print("\nThe store now holds")
    for table in _TABLES:
        print(f"   {await count_rows(runtime.database, table):>6,} rows in {table}")


async def _until_stopped() -> None:
    stopped = asyncio.Event()
    with suppress(NotImplementedError):  # Windows has only Ctrl-C, which cancels the wait
        for number in (signal.SIGINT, signal.SIGTERM):
            asyncio.get_running_loop().add_signal_handler(number, stopped.set)
    await stopped.wait()
