"""`abgate dataset`."""

import argparse
import asyncio
import json
from pathlib import Path

from abgate.catalog.resolved import Catalog
from abgate.cli import DONE, add_config_option, add_json_option
from abgate.datasets.rows import write_table
from abgate.datasets.spool import Spool
from abgate.errors import InputError
from abgate.evals.captured import dataset_row
from abgate.files import back_up, refuse_overwriting
from abgate.loading import load_for_reading
from abgate.numbers import count
from abgate.runtime.process import Runtime
from abgate.store.requests import captured_cases


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_config_option(parser)
    add_json_option(parser)
    parser.add_argument("--experiment", metavar="TEST", required=True, help="a test that has `capture`")
    parser.add_argument("--label", help="only the requests that got this feedback, such as thumbs_down")
    parser.add_argument(
        "--output", metavar="FILE", type=Path, required=True, help="a .jsonl, .yaml or .csv file"
    )


def run(args: argparse.Namespace) -> int:
    catalog = load_for_reading(args.config)
    refuse_overwriting([args.output], [args.config, catalog.config.experiments.store])
    rows = Spool[dict[str, object]]()
    cases, corrected = asyncio.run(_read_into(rows, catalog, args.experiment, args.label))
    back_up(args.output)  # it may hold answers that were filled in by hand
    write_table(args.output, rows)
    if args.json:
        print(json.dumps({"output": str(args.output), "cases": cases, "with_expected": corrected}))
    else:
        print(f"Wrote {count(cases, 'case')} to {args.output}, {corrected:,} with a correction.")
    return DONE


async def _read_into(
    rows: Spool[dict[str, object]], catalog: Catalog, experiment: str, label: str | None
) -> tuple[int, int]:
    """Returns how many cases there are, and how many of them have a correction."""
    cases = corrected = 0
    async with Runtime(catalog, creates_store=False) as runtime:
        async for case in captured_cases(runtime.database, experiment, label):
            rows.extend([dataset_row(case)])
            cases += 1
            corrected += case.expected is not None
        if not cases and runtime.catalog.test(experiment).spec.capture is None:
            raise InputError(f"the test {experiment!r} stores no prompts or answers; give it `capture`")
    if not cases:
        missing = f"has the label {label!r}" if label else "is stored"
        raise InputError(f"no captured request of {experiment!r} {missing}")
    return cases, corrected
