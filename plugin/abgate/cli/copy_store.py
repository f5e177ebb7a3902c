"""`abgate copy-store`."""

import argparse
import asyncio
import json
import sys

from abgate.cli import DONE, add_config_option, add_json_option
from abgate.config.external import is_postgres
from abgate.errors import InputError
from abgate.loading import load_for_reading
from abgate.store.copy import copy_store
from abgate.store.schema import open_database


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_config_option(parser)
    add_json_option(parser)
    parser.add_argument(
        "--from", dest="source", metavar="FILE", help="the SQLite store (default: the config's)"
    )
    parser.add_argument(
        "--to", dest="target", metavar="URL", required=True, help="an empty postgresql:// database"
    )


def run(args: argparse.Namespace) -> int:
    source = args.source or load_for_reading(args.config).config.experiments.store
    if is_postgres(source) or not is_postgres(args.target):
        raise InputError("copy-store copies from an SQLite file (--from) to a postgresql:// address (--to)")
    counts = asyncio.run(_copy(source, args.target))
    if args.json:
        print(json.dumps({"tables": counts}, indent=2))
    else:
        print("\n".join(f"{count:>12,}  {table}" for table, count in counts.items()))
        print("The counts match. Set ai.experiments.store to the new address, and start abgate.")
    return DONE


async def _copy(source: str, target: str) -> dict[str, int]:
    async with (
        open_database(source, create=False) as reading,
        open_database(target, long_running=True) as writing,
    ):
        return await copy_store(reading, writing, _show_progress)


def _show_progress(table: str, rows: int) -> None:
    if sys.stderr.isatty():
        print(f"{table}: {rows:,}\x1b[K", end="\r", file=sys.stderr)
