"""`abgate status`."""

import argparse
import asyncio
import shlex
import sys

import msgspec

from abgate.catalog.resolved import Catalog
from abgate.cli import DONE, add_config_option, add_json_option
from abgate.errors import InputError
from abgate.loading import load_for_reading
from abgate.results.live import LiveResults, live_results
from abgate.results.revisions import revisions
from abgate.runtime.process import Runtime
from abgate.store.feedback import count_unmatched


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_config_option(parser)
    add_json_option(parser)
    parser.add_argument("--experiment", metavar="TEST", help="one test (default: all)")
    parser.add_argument("--revision", help="an earlier revision of that test")


def run(args: argparse.Namespace) -> int:
    if args.revision and not args.experiment:
        raise InputError("--revision needs --experiment")
    tests = asyncio.run(_read(load_for_reading(args.config), args.experiment, args.revision))
    if args.json:
        answer = tests[0] if args.experiment else {"ab_tests": tests}
        print(msgspec.json.format(msgspec.json.encode(answer)).decode())
    else:
        from abgate.reports.status import print_status

        print_status(tests)
    return DONE


async def _read(catalog: Catalog, experiment: str | None, revision: str | None) -> list[LiveResults]:
    async with Runtime(catalog, creates_store=False) as runtime:
        database, snapshot = runtime.database, runtime.snapshot
        names = [experiment] if experiment else snapshot.catalog.tests
        tests = [await live_results(database, snapshot, name, revision) for name in names]
        for test in () if revision else tests:
            served = [each.revision for each in await revisions(database, snapshot, test.name)]
            if test.name not in snapshot.catalog.tests:
                _note(f"{test.name} has ended; these are the results of its last revision.")
            elif served and test.revision not in served:
                _note(
                    f"no gateway has served {test.name} as the file has it. Reload, or see what was "
                    f"served: abgate status --experiment {shlex.quote(test.name)} --revision {served[0]}"
                )
        if unmatched := await count_unmatched(database):
            _note(
                f"{unmatched:,} of the feedback records match no request of a test. "
                "Their request_id must be the answer's x-request-id header, or the id in its body."
            )
    return tests


def _note(text: str) -> None:
    print(f"Note: {text}", file=sys.stderr)
