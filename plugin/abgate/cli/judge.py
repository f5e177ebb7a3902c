"""`abgate judge`."""

import argparse
import logging
from collections.abc import Iterator
from pathlib import Path

import msgspec

from abgate.cli import DONE, INCONCLUSIVE, add_config_option, add_json_option
from abgate.cli.run_request import load_for_calls
from abgate.decide.agreement import Agreement, agreement
from abgate.decide.paired import exceeds_error_limit
from abgate.errors import InputError
from abgate.evals.judge_calibration import Disagreement, JudgeCalibration
from abgate.evals.planning import choose_judge
from abgate.loop import run_with_uvloop
from abgate.models.client import ModelClient
from abgate.numbers import count, money, percent
from abgate.reports.progress import show_progress
from abgate.reports.terminal import printable

_MAX_SHOWN = 20


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_config_option(parser)
    add_json_option(parser)
    parser.add_argument(
        "--labels",
        metavar="FILE",
        type=Path,
        required=True,
        help="with the columns input, response and label",
    )
    parser.add_argument("--rubric", metavar="TEXT", required=True, help="what a good answer does")
    parser.add_argument(
        "--judge", metavar="MODEL", help="default: the config's judge; with no config, an OpenAI model"
    )


def run(args: argparse.Namespace) -> int:
    logging.getLogger("abgate.proxy").setLevel(logging.ERROR)  # the results already report each failure
    calibration = run_with_uvloop(_calibrate(args))
    found = agreement(calibration.matrix)
    if args.json:
        print(msgspec.json.encode(_as_json(calibration, found)).decode())
    else:
        print("\n".join(_lines(calibration, found)))
    return INCONCLUSIVE if exceeds_error_limit(calibration.errors, calibration.total) else DONE


async def _calibrate(args: argparse.Namespace) -> JudgeCalibration:
    if not args.rubric.strip():
        raise InputError("--rubric is empty; say what a good answer does")
    if not args.judge and not Path(args.config).exists():
        raise InputError(f"there is no {args.config} here; name a config with -c, or a model with --judge")
    catalog = load_for_calls(args.config, [args.judge] if args.judge else [])
    if not (judge := choose_judge(catalog, args.judge)):
        raise InputError("the config has no judge; name one with --judge")
    catalog.config.require_secrets(judge.model)
    async with ModelClient(catalog.config) as models:
        calibration = JudgeCalibration(args.labels, args.rubric, judge, models.ask)
        await show_progress(calibration.run(), lambda: calibration.done, calibration.total)
    return calibration


def _as_json(calibration: JudgeCalibration, found: Agreement | None) -> dict[str, object]:
    figures = (
        msgspec.structs.asdict(found)
        if found
        else {**dict.fromkeys(Agreement.__struct_fields__), "answers": 0}
    )
    return {
        **figures,
        "errors": calibration.errors,
        "unlabelled": calibration.unlabelled,
        "judge_calls": calibration.meter.calls,
        "judge_cost": calibration.meter.cost,
        "differences": calibration.disagreements,
    }


def _lines(calibration: JudgeCalibration, found: Agreement | None) -> Iterator[str]:
    if found:
        yield from _figures(found)
    if calibration.errors:
        total = count(calibration.total, "answer")
        yield f"The judge erred on {calibration.errors:,} of {total}; they are left out."
    if exceeds_error_limit(calibration.errors, calibration.total):
        yield "Inconclusive: that is too many."
    if calibration.unlabelled:
        yield f"Left out: {count(calibration.unlabelled, 'row')} with no label."
    cost = "have no price" if calibration.meter.cost is None else f"cost {money(calibration.meter.cost)}"
    yield f"The judge's {count(calibration.meter.calls, 'call')} {cost}."
    disagreements = calibration.disagreements
    for disagreement in disagreements[:_MAX_SHOWN]:
        yield from _describe(disagreement)
    if len(disagreements) > _MAX_SHOWN:
        yield f"\n{len(disagreements) - _MAX_SHOWN:,} more differ; --json lists them all."


def _figures(found: Agreement) -> Iterator[str]:
    low, high = map(percent, found.agreement_interval)
    yield f"Agreement       {percent(found.agreement)} of {count(found.answers, 'answer')} ({low} to {high})"
    if found.kappa_interval:
        lowest, highest = found.kappa_interval
        yield f"Cohen's kappa   {found.kappa:.2f} ({lowest:.2f} to {highest:.2f})"
    else:
        yield "Cohen's kappa   unknown; label some answers of each kind"
    yield f"False passes    {found.false_passes:,}"
    yield f"False failures  {found.false_failures:,}"
    yield ""
    if found.no_better_than_chance:
        yield "This agreement is no better than chance."


def _describe(disagreement: Disagreement) -> Iterator[str]:
    kind = {"pass": "False pass", "fail": "False failure", None: "Error"}[disagreement.verdict]
    yield f"\n{kind}: {printable(disagreement.id or disagreement.place)}"
    for name, text in (
        ("input", disagreement.input),
        ("response", disagreement.response),
        ("judge", disagreement.reason),
    ):
        yield f"  {name:<9} {printable(text[:200])}"
