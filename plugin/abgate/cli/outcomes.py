"""`abgate outcomes`."""

import argparse
import asyncio
import sys
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import islice
from pathlib import Path

import msgspec

from abgate.cli import DONE, add_config_option, add_json_option
from abgate.config.settings import Experiments
from abgate.datasets.rows import Table, read_table
from abgate.errors import InputError
from abgate.evidence.metrics import outcome_metrics
from abgate.loading import load_for_reading
from abgate.loop import run_with_uvloop
from abgate.store.database import PAUSE_FOR_OTHER_WRITERS
from abgate.store.outcome_staging import staged
from abgate.store.outcomes import Receipt, Reported, add_outcomes
from abgate.store.schema import open_database
from abgate.store.state import read_salt
from abgate.traffic.outcome_reports import OutcomeReport, ReportReader

_COLUMNS = OutcomeReport.__struct_fields__
_BATCH = 8192  # which holds the write lock for about a third of a second


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "file",
        metavar="FILE",
        type=Path,
        help="with the columns unit and metric, and perhaps value, id and at",
    )
    add_config_option(parser)
    add_json_option(parser)


def run(args: argparse.Namespace) -> int:
    experiments = load_for_reading(args.config).config.experiments
    table = read_table(args.file, _COLUMNS)
    if missing := [name for name in ("unit", "metric") if name not in table.columns]:
        raise InputError(
            f"{args.file}: there is no column {missing[0]!r}; its columns are {', '.join(table.columns)}"
        )
    unused = [name for name in table.columns if name not in _COLUMNS]
    if unused and (absent := [name for name in _COLUMNS if name not in table.columns]):
        print(f"Note: ignoring {', '.join(unused)}. The file has no {' or '.join(absent)}.", file=sys.stderr)
    receipt = run_with_uvloop(_import(args.file, table, experiments))
    if args.json:
        print(msgspec.json.format(msgspec.json.encode(receipt)).decode())
    else:
        print(
            f"{receipt.accepted:,} accepted, {receipt.repeated:,} repeated, {receipt.unmatched:,} unmatched"
        )
        if receipt.unmatched:
            print(
                "An unmatched outcome's unit is in no test: it made no request, is outside the exposure, "
                "or is not the id that `assign_by` names."
            )
    return DONE


async def _import(path: Path, table: Table, experiments: Experiments) -> Receipt:
    """Every row is checked first. Then they are stored in batches, between which the gateways write."""
    metrics, receipt = outcome_metrics(experiments.metrics), Receipt()
    async with open_database(experiments.store, create=False) as database:
        reader = ReportReader(metrics, await read_salt(database))
        with staged(_rows(path, table, reader)) as reports, ThreadPoolExecutor(1) as thread:
            reading = thread.submit(list, islice(reports, _BATCH))
            while batch := await asyncio.wrap_future(reading):
                async with database.write() as transaction:
                    receipt += await add_outcomes(transaction, batch, metrics)
                    # The next batch is read while this one is committed.
                    reading = thread.submit(list, islice(reports, _BATCH))
                await asyncio.sleep(PAUSE_FOR_OTHER_WRITERS)
    return receipt


def _rows(path: Path, table: Table, reader: ReportReader) -> Iterator[tuple[Reported, bool]]:
    for place, row in table.rows():
        report = OutcomeReport(*[row.get(name, "").strip() for name in _COLUMNS])
        outcome = reader.read(report, f"{path}, {place}")
        if not report.id:
            outcome = outcome._replace(key=reader.content_key(outcome))
        yield Reported(outcome, str(report.unit)), bool(report.id)
