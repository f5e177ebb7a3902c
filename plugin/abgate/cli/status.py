"""`abgate status`."""

import argparse
import asyncio
import shlex
import sys

import msgspec

from abgate.catalog.resolved import Catalog
from abgate.cli import DONE, add_config_option, add_json_option
from abgate.errors import InputError
from abgate.rollout.load import load_for_reading
from abgate.rollout.results import LiveResults, all_live_results, live_results, revisions
from abgate.rollout.runtime import Runtime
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
        print(
            msgspec.json.format(
                msgspec.json.encode(tests[0] if args.experiment else {"ab_tests": tests})
            ).decode()
        )
    else:
        from abgate.reports.status import print_status

        print_status(tests)
    return DONE


async def _read(catalog: Catalog, experiment: str | None, revision: str | None) -> list[LiveResults]:
    async with Runtime(catalog, creates_store=False) as runtime:
        tests = (
            [await live_results(runtime.database, runtime.snapshot, experiment, revision)]
            if experiment
            else await all_live_results(runtime.database, runtime.snapshot)
        )
        for test in () if revision else tests:
            served = [
                each.revision for each in await revisions(runtime.database, runtime.snapshot, test.name)
            ]
            if served and test.revision not in served:
                print(
                    f"Note: no gateway has served {test.name} as the file has it. Reload, or see what was "
                    f"served: abgate status --experiment {shlex.quote(test.name)} --revision {served[0]}",
                    file=sys.stderr,
                )
        if unmatched := await count_unmatched(runtime.database):
            print(
                f"Note: {unmatched:,} of the feedback records match no request of a test. "
                "Their request_id must be the answer's x-request-id header.",
                file=sys.stderr,
            )
    return tests
