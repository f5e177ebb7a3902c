"""`abgate export`."""

import argparse
import asyncio
import json
import sys
from collections.abc import AsyncIterator
from pathlib import Path

from abgate.catalog.resolved import Catalog
from abgate.cli import DONE, add_config_option, add_json_option
from abgate.datasets.rows import table_chunks
from abgate.datasets.times import read_time
from abgate.errors import InputError, NotFoundError, suggest
from abgate.evidence.metrics import THUMBS, Metric, outcome_metrics
from abgate.files import refuse_overwriting, write_atomically
from abgate.loading import load_for_reading
from abgate.numbers import count
from abgate.reports.export import Export, Row, metric_columns
from abgate.runtime.process import Runtime
from abgate.store.database import Reader
from abgate.store.export import ExportScope, stored_revisions
from abgate.store.ledger import read_ledgers

_ALL = "all"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_config_option(parser)
    add_json_option(parser)
    parser.add_argument("--experiment", metavar="TEST", required=True, help="the test to export")
    parser.add_argument("--output", metavar="FILE", type=Path, required=True, help="a .csv or .jsonl file")
    parser.add_argument("--units", action="store_true", help="a row for each unit, instead of each request")
    parser.add_argument(
        "--since", metavar="TIME", help="only from this ISO date or time on, by default in UTC"
    )
    parser.add_argument("--revision", help=f"a revision of the test, or {_ALL} (default: the current one)")


def run(args: argparse.Namespace) -> int:
    catalog = load_for_reading(args.config)
    refuse_overwriting([args.output], catalog.config.files())
    rows = asyncio.run(_export(catalog, args))
    if args.json:
        print(json.dumps({"output": str(args.output), "rows": rows}))
    else:
        print(f"Wrote {count(rows, 'unit' if args.units else 'request')} to {args.output}.", file=sys.stderr)
    return DONE


async def _export(catalog: Catalog, args: argparse.Namespace) -> int:
    written = 0

    async def counted(batches: AsyncIterator[list[Row]]) -> AsyncIterator[list[Row]]:
        nonlocal written
        async for batch in batches:
            written += len(batch)
            yield batch

    async with Runtime(catalog, creates_store=False) as runtime:
        export = await _plan(runtime.database, runtime.catalog, args)
        batches = counted(export.unit_rows() if args.units else export.request_rows())
        with write_atomically(args.output) as file:
            async for text in table_chunks(args.output.name, batches, export.columns(units=args.units)):
                file.write(text)
    return written


async def _plan(reader: Reader, catalog: Catalog, args: argparse.Namespace) -> Export:
    since = read_time(args.since)[0] if args.since else 0
    name, test = args.experiment, catalog.tests.get(args.experiment)
    known = await stored_revisions(reader, name)
    if test:  # the current one comes last, also where the config has gone back to it
        known = [*(revision for revision in known if revision != test.revision), test.revision]
    if not known:
        raise NotFoundError(f"there is no test {name!r}; {suggest(name, catalog.tests)}")
    revisions = _chosen_revisions(name, known, args.revision)
    ledgers = await read_ledgers(reader, revisions)
    tallies = [tally for ledger in ledgers.values() for tally in ledger.tallies.values()]
    scores = catalog.online_scores.get(name, {})
    declared = [Metric.rating(THUMBS), *outcome_metrics(catalog.metrics).values()]
    declared += [Metric.score(score_name, score.revision) for score_name, score in scores.items()]
    segments = [
        *(test.spec.segments if test else ()),
        *(each for tally in tallies for each in tally.segments),
    ]
    return Export(
        reader,
        ExportScope(name, revisions, since),
        metrics=metric_columns(declared, {measure for tally in tallies for measure in tally.measures}),
        segments=list(dict.fromkeys(segments)),
    )


def _chosen_revisions(name: str, known: list[str], given: str | None) -> list[str]:
    """By default the latest alone, since each revision has results of its own."""
    if given == _ALL:
        return known
    if given is None:
        if earlier := known[:-1]:
            print(
                f"Note: this is revision {known[-1]} of {name}. "
                f"--revision also takes {', '.join(earlier)} or {_ALL}.",
                file=sys.stderr,
            )
        return known[-1:]
    chosen = [revision for revision in known if revision.startswith(given)]
    if len(chosen) != 1:
        raise InputError(f"{name} has no revision {given!r}; {suggest(given, [*known, _ALL])}")
    return chosen
