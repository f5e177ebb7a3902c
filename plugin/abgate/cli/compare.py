"""`abgate compare`, and the report options that `abgate run` shares with it."""

import argparse
import sys
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from abgate.cli import DONE, GATE_FAILED, INCONCLUSIVE, add_json_option
from abgate.compare.alignment import Comparison
from abgate.compare.files import choose_output, combined_sheet, compare_files, refuse_overwriting
from abgate.compare.gates import Gate, max_broken, min_pass_rate, no_regression, overall
from abgate.compare.scales import read_number
from abgate.compare.summary import Summary, summarize
from abgate.datasets.sheets import write_sheet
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
    add_report_options(parser)


def run(args: argparse.Namespace) -> int:
    comparison = compare_files(args.inputs)
    output = choose_output(args.output, args.inputs)
    for path in filter(None, (args.html, args.junit)):
        refuse_overwriting(path, args.inputs)
    summary = summarize(comparison)
    gates: list[Gate] = []
    if args.min_pass_rate is not None:
        gates += min_pass_rate(summary.runs[1:], args.min_pass_rate)
    if args.max_broken is not None:
        gates += max_broken(comparison, args.max_broken)
    if args.fail_on_regression:
        gates += no_regression(comparison, summary)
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
    **more: object,
) -> int:
    """Write and print what `add_report_options` asked for, and give the gates' exit status.

    `more` is added to the JSON.
    """
    if args.html:
        from abgate.reports.report import write_html

        write_html(args.html, comparison, summary, gates)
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


def _limit(text: str) -> int:
    if not text.isdecimal():
        raise argparse.ArgumentTypeError(f"{text!r} is not a number of cases; write 0 or more")
    return int(text)
