"""`abgate run`."""

import argparse
import asyncio
import logging
import shlex
import signal
import sys
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from functools import partial

from abgate.cli import DONE, INCONCLUSIVE, INTERRUPTED, add_config_option
from abgate.cli.compare import add_report_options, report
from abgate.cli.run_files import check_outputs, write_results_files
from abgate.cli.run_request import add_request_options, catalog_for, request_of
from abgate.compare.gates import min_pass_rate
from abgate.compare.results import RecordedResults
from abgate.compare.summary import summarize
from abgate.compare.variants import align_variants
from abgate.config.routing import keyless_providers
from abgate.config.settings import Concurrency
from abgate.decide.eval_verdict import Verdict, describe_errors, verdict
from abgate.errors import InputError
from abgate.evals.execution import Execution
from abgate.evals.runs import RunOptions, Runs
from abgate.loop import run_with_uvloop
from abgate.numbers import count, money
from abgate.reports.progress import show_progress
from abgate.reports.terminal import printable
from abgate.results.live_evidence import confidence_of
from abgate.runtime.process import Runtime
from abgate.store.recipes import RunRequest
from abgate.store.runs import Run, read_case_counts


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_config_option(parser)
    add_request_options(parser)
    again = parser.add_mutually_exclusive_group()
    again.add_argument("--resume", metavar="RUN", type=int, help="do only what that run missed or erred on")
    again.add_argument("--rescore", metavar="RUN", type=int, help="score that run's stored answers again")
    parser.add_argument("--promote", action="store_true", help="let auto_promotion act on the result")
    parser.add_argument(
        "--concurrency", metavar="N", type=_concurrency, help="calls at once (default: the eval's, or auto)"
    )
    parser.add_argument("--store", metavar="FILE", help="keep the run here, not in the config's store")
    add_report_options(parser)


def run(args: argparse.Namespace) -> int:
    logging.getLogger("abgate.proxy").setLevel(logging.ERROR)  # the results already report each failure
    return run_with_uvloop(_run(args, request_of(args)))


async def _run(args: argparse.Namespace, request: RunRequest) -> int:
    is_new = args.resume is None and args.rescore is None
    async with Runtime(await catalog_for(args, request), creates_store=is_new) as runtime:
        if args.promote and runtime.config.experiments.auto_promotion is None:
            raise InputError("--promote needs an auto_promotion block in the config")
        options = RunOptions(
            args.promote, args.concurrency, check=partial(check_outputs, args, runtime.config)
        )
        execution = await _start(runtime.runs, args, request, options)
        print(f"Run {execution.run_id}: {count(execution.job.count, 'case')}", file=sys.stderr)
        for note in execution.job.notes:
            print(f"Note: {note}", file=sys.stderr)
        ended = await _watch(execution)
        if ended.status != "finished":
            return _stopped(args, ended, keyless_providers(runtime.config.settings.ai))
        results = await write_results_files(runtime.database, ended.id, execution.job)
        counts = await read_case_counts(runtime.database, ended.id)
    assert counts
    found = None
    if ended.experiment:
        test = runtime.catalog.tests.get(ended.experiment)  # a rescored run may outlive its test
        goal = test.spec.goal if test else None
        found = verdict(counts, confidence_of(runtime.config), experiment=ended.experiment, goal=goal)
    status = _report(args, ended, results, found)
    if counts.too_many_errors:
        retry = _retry_command(args, ended)
        print(f"Inconclusive: {describe_errors(counts)}. To retry them: {retry}", file=sys.stderr)
        return INCONCLUSIVE if status == DONE else status
    return status


async def _start(runs: Runs, args: argparse.Namespace, request: RunRequest, options: RunOptions) -> Execution:
    if args.resume is not None:
        return await runs.resume(args.resume, options)
    if args.rescore is not None:
        return await runs.rescore(args.rescore, request, options)
    return await runs.start(request, options)


async def _watch(execution: Execution) -> Run:
    """Ctrl-C stops the run in good order, so that every answer that has arrived is stored."""
    loop = asyncio.get_running_loop()
    with ExitStack() as handlers:
        for number in (signal.SIGINT, signal.SIGTERM):
            with suppress(RuntimeError, ValueError):  # on Windows, or outside the main thread
                loop.add_signal_handler(number, execution.task.cancel)
                handlers.callback(loop.remove_signal_handler, number)
        return await show_progress(execution.ended(), lambda: execution.done, execution.total)


def _retry_command(args: argparse.Namespace, ended: Run) -> str:
    """The command that does what a run missed or erred on."""
    config = [] if args.config == "abgate.yaml" else ["-c", args.config]
    kept = [f"--{name}={value}" for name in ("store", "concurrency") if (value := getattr(args, name))]
    if ended.rescored_from:
        changes = ("eval", "name", "dataset", "input", "expected", "scorer", "judge")
        given = [f"--{name}={value}" for name in changes if (value := getattr(args, name))]
        which = ["--rescore", str(ended.rescored_from), *given]
    else:
        which = ["--resume", str(ended.id), *(["--promote"] if args.promote else [])]
    return shlex.join(["abgate", "run", *config, *kept, *which])


def _stopped(args: argparse.Namespace, ended: Run, notes: list[str]) -> int:
    resume = f"{ended.done:,} of {ended.total:,} results are stored. To go on: {_retry_command(args, ended)}"
    if ended.status == "failed":
        raise InputError("\n".join([f"the run stopped: {printable(ended.error or '')}", *notes, resume]))
    print(f"The run was {ended.status}. {resume}", file=sys.stderr)
    return INTERRUPTED


def _report(
    args: argparse.Namespace, ended: Run, variants: list[RecordedResults], found: Verdict | None
) -> int:
    comparison = align_variants(variants)
    summary = summarize(comparison, failures=5)
    gates = [] if args.min_pass_rate is None else list(min_pass_rate(summary.runs, args.min_pass_rate))
    paths = [results.source for results in variants]
    status = report(
        args,
        comparison,
        summary,
        gates,
        verdict_reason=found.reason if found else "",
        run=ended,
        verdict=found,
        files=paths,
    )
    if not args.json:
        for line in _closing_lines(ended, found):
            print(printable(line))
    return status


def _closing_lines(ended: Run, found: Verdict | None) -> Iterator[str]:
    for counts in ended.variants:
        if counts.unsteady:
            yield f"{counts.name}: {count(counts.unsteady, 'case')} unsteady across their repeats."
        if counts.judge_calls:
            cost = "unknown" if counts.judge_cost is None else money(counts.judge_cost)
            yield f"{counts.name}: {count(counts.judge_calls, 'call')} to the judge; cost {cost}."
    if found:
        yield ""
        yield f"Verdict: {found.reason}"
    if decision := ended.promotion:
        outcome = f"Promoted {decision.promote}" if decision.promote else "Nothing is promoted"
        yield f"{outcome}: {decision.reason}"


def _concurrency(text: str) -> Concurrency:
    if text == "auto":
        return "auto"
    if not (text.isdecimal() and 1 <= int(text) <= 1000):
        raise argparse.ArgumentTypeError(f"{text!r} is neither auto nor a number from 1 to 1000")
    return int(text)
