"""`abgate compare`, and the report options that `abgate run` shares with it."""

import argparse
import sys
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from abgate.cli import DONE, GATE_FAILED, INCONCLUSIVE, add_json_option
from abgate.compare.combined import combined_sheet
from abgate.compare.comparison import Comparison
from abgate.compare.gates import Gate, max_broken, min_pass_rate, no_regression, not_worse_by, overall
from abgate.compare.summary import Summary, summarize
from abgate.datasets.cells import read_number
from abgate.datasets.sheets import write_sheet
from abgate.errors import InputError
from abgate.files import refuse_overwriting
from abgate.margin import Margin
from abgate.reports.compare_files import choose_output, compare_files
from abgate.reports.terminal import print_summary, summary_json


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--inputs",
        nargs="+",
        action="extend",
        required=True,
        metavar="FILE",
        help="results files, the baseline first",
    )
    parser.add_argument(
        "--output", metavar="FILE", help="the combined CSV (default: experiments/<timestamp>-comparison.csv)"
    )
    parser.add_argument(
        "--fail-on-regression",
        action="store_true",
        help="fail if a score is significantly worse than the baseline's",
    )
    parser.add_argument(
        "--max-broken", type=_limit, metavar="N", help="fail if a run breaks more than N cases"
    )
    parser.add_argument(
        "--not-worse-by",
        type=_margin,
        metavar="MARGIN",
        help="fail unless each score is shown to be within this of the baseline's: 0.05, or 5%% of it",
    )
    parser.add_argument(
        "--common-only", action="store_true", help="compare the cases that all inputs have, and name the rest"
    )
    add_report_options(parser)


def run(args: argparse.Namespace) -> int:
    output = choose_output(args.output)
    refuse_overwriting([output, args.html, args.junit], args.inputs)
    comparison = compare_files(args.inputs, common_only=args.common_only)
    summary = summarize(comparison)
    gates: list[Gate] = []
    if args.min_pass_rate is not None:
        gates += min_pass_rate(summary.runs[1:], args.min_pass_rate)
    if args.max_broken is not None:
        gates += max_broken(comparison, args.max_broken)
    if args.fail_on_regression:
        gates += no_regression(comparison, summary)
    if args.not_worse_by is not None:
        gates += not_worse_by(comparison, summary, args.not_worse_by)
    write_sheet(output, *combined_sheet(comparison))
    print(f"Wrote {output}", file=sys.stderr)
    return report(args, comparison, summary, gates, changes_only=True, output=str(output))


def add_report_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--min-pass-rate", type=_share, metavar="RATE", help="fail if fewer cases pass than this: 0.9 or 90%%"
    )
    parser.add_argument("--html", type=Path, metavar="FILE", help="write a page with every case")
    parser.add_argument("--junit", type=Path, metavar="FILE", help="write JUnit XML")
    add_json_option(parser)


def report(
    args: argparse.Namespace,
    comparison: Comparison,
    summary: Summary,
    gates: Sequence[Gate],
    *,
    changes_only: bool = False,
    verdict_reason: str = "",
    **more: object,
) -> int:
    """Write and print what `add_report_options` asked for, and give the gates' exit status.

    `more` is added to the JSON.
    """
    if args.html:
        from abgate.reports.report import write_html

        write_html(args.html, comparison, summary, gates, verdict=verdict_reason)
        print(f"Wrote {args.html}", file=sys.stderr)
    if args.junit:
        from abgate.reports.junit import write_junit

        write_junit(args.junit, comparison, gates, changes_only=changes_only)
        print(f"Wrote {args.junit}", file=sys.stderr)
    with suppress(BrokenPipeError):  # a failed gate still fails in `abgate compare ... | head`
        if args.json:
            print(summary_json(summary, gates, **more))
        else:
            print_summary(summary, gates)
    return {"passed": DONE, "failed": GATE_FAILED, "inconclusive": INCONCLUSIVE}[overall(gates)]


def _share(text: str) -> float:
    share = read_number(text)
    if share is None or not 0 <= share <= 1:
        raise argparse.ArgumentTypeError(f"{text!r} is not a share; write 0.9 or 90%")
    return share


def _margin(text: str) -> Margin:
    try:
        return Margin.parse(text)
    except InputError as error:
        raise argparse.ArgumentTypeError(str(error)) from None


def _limit(text: str) -> int:
    if not text.isdecimal():
        raise argparse.ArgumentTypeError(f"{text!r} is not a number of cases; write 0 or more")
    return int(text)
