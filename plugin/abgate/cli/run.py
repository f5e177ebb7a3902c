"""`abgate run`."""

import argparse
import asyncio
import logging
import shlex
import signal
import sys
from contextlib import ExitStack, suppress
from pathlib import Path

from abgate.cli import DONE, INCONCLUSIVE, INTERRUPTED, add_config_option
from abgate.cli.compare import add_report_options, report
from abgate.cli.run_request import add_request_options, config_for, request_of
from abgate.compare.gates import min_pass_rate
from abgate.compare.results import RecordedResults
from abgate.compare.results_file import results_path, write_results
from abgate.compare.summary import summarize
from abgate.compare.variants import align_variants
from abgate.config.routing import keyless_providers
from abgate.decide.verdict import Verdict, describe_errors, verdict
from abgate.errors import InputError
from abgate.evals.execution import Execution
from abgate.evals.recorded import recorded_results
from abgate.files import keep_earlier, refuse_overwriting
from abgate.loop import run_fast
from abgate.reports.progress import show_progress
from abgate.reports.terminal import printable
from abgate.rollout.evidence import confidence_of
from abgate.rollout.runtime import Runtime
from abgate.store.recipes import RunRequest
from abgate.store.runs import Run, read_case_counts, read_recipe


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_config_option(parser)
    add_request_options(parser)
    again = parser.add_mutually_exclusive_group()
    again.add_argument("--resume", metavar="RUN", type=int, help="do only what that run missed or erred on")
    again.add_argument("--rescore", metavar="RUN", type=int, help="score that run's stored answers again")
    parser.add_argument("--promote", action="store_true", help="let auto_promotion act on the result")
    add_report_options(parser)


def run(args: argparse.Namespace) -> int:
    refuse_overwriting([args.html, args.junit], [args.config, args.dataset, args.prompt_file])
    logging.getLogger("abgate.proxy").setLevel(logging.ERROR)  # the results tell of each failure once
    return run_fast(_run(args, request_of(args)))


async def _run(args: argparse.Namespace, request: RunRequest) -> int:
    async with Runtime(await config_for(args, request)) as runtime:
        if args.promote and runtime.config.experiments.auto_promotion is None:
            raise InputError("--promote needs an auto_promotion block in the config")
        execution = await _start(runtime, args, request)
        cases = execution.job.count
        print(f"Run {execution.run_id}: {cases:,} case{'s' * (cases != 1)}", file=sys.stderr)
        for note in execution.job.notes:
            print(f"Note: {note}", file=sys.stderr)
        ended = await _watch(execution)
        if ended.status != "finished":
            return _stopped(args, ended, keyless_providers(runtime.config.settings.ai))
        results = await _write_results(runtime, execution)
        counts = await read_case_counts(runtime.database, ended.id)
    assert counts
    found = None
    if ended.experiment:
        found = verdict(counts, confidence_of(runtime.config), experiment=ended.experiment)
    status = _report(args, ended, results, found)
    if counts.too_many_errors:
        retry = _again(args, ended)
        print(f"Inconclusive: {describe_errors(counts)}. To retry them: {retry}", file=sys.stderr)
        return INCONCLUSIVE if status == DONE else status
    return status


async def _start(runtime: Runtime, args: argparse.Namespace, request: RunRequest) -> Execution:
    if args.resume is not None:
        return await runtime.runs.resume(args.resume, may_promote=args.promote)
    if args.rescore is not None:
        return await runtime.runs.rescore(args.rescore, request)
    return await runtime.runs.start(request, may_promote=args.promote)


async def _watch(execution: Execution) -> Run:
    """Ctrl-C stops the run in good order, so that every answer that has arrived is stored."""
    loop = asyncio.get_running_loop()
    with ExitStack() as handlers:
        for number in (signal.SIGINT, signal.SIGTERM):
            with suppress(RuntimeError, ValueError):  # on Windows, or outside the main thread
                loop.add_signal_handler(number, execution.task.cancel)
                handlers.callback(loop.remove_signal_handler, number)
        return await show_progress(execution.ended(), lambda: execution.done, execution.total)


def _again(args: argparse.Namespace, ended: Run) -> str:
    """The command that does what a run missed or erred on."""
    config = [] if args.config == "abgate.yaml" else ["-c", args.config]
    if ended.rescored_from:
        changes = ("eval", "name", "dataset", "input", "expected", "scorer")
        given = [f"--{name}={value}" for name in changes if (value := getattr(args, name))]
        which = ["--rescore", str(ended.rescored_from), *given]
    else:
        which = ["--resume", str(ended.id), *(["--promote"] if args.promote else [])]
    return shlex.join(["abgate", "run", *config, *which])


def _stopped(args: argparse.Namespace, ended: Run, notes: list[str]) -> int:
    resume = f"{ended.done:,} of {ended.total:,} results are stored. To go on: {_again(args, ended)}"
    if ended.status == "failed":
        raise InputError("\n".join([f"the run stopped: {printable(ended.error or '')}", *notes, resume]))
    print(f"The run was {ended.status}. {resume}", file=sys.stderr)
    return INTERRUPTED


async def _write_results(runtime: Runtime, execution: Execution) -> list[RecordedResults]:
    """One file for each variant, so that any two can be compared."""
    request, job = (await read_recipe(runtime.database, execution.run_id)).request, execution.job
    base = request.name or _as_file_name(job.name)
    names: dict[int, str] = {}
    for place, target in enumerate(job.targets):
        name = f"{base}-{_as_file_name(target.variant)}" if target.variant else base
        if name.casefold() in map(str.casefold, names.values()):  # `a/b` and `A-B` would share a file
            name += f"-{place + 1}"
        names[place] = name
    variants = await recorded_results(runtime.database, execution.run_id, names)
    for results in variants:
        path = results_path(Path(), results.name)
        keep_earlier(path)
        write_results(path, results)
        results.source = str(path)
        print(f"Wrote {path}", file=sys.stderr)
    return variants


def _report(
    args: argparse.Namespace, ended: Run, variants: list[RecordedResults], found: Verdict | None
) -> int:
    comparison = align_variants(variants)
    summary = summarize(comparison, failures=5)
    gates = [] if args.min_pass_rate is None else list(min_pass_rate(summary.runs, args.min_pass_rate))
    paths = [results.source for results in variants]
    status = report(args, comparison, summary, gates, run=ended, verdict=found, files=paths)
    if not args.json:
        for counts in ended.variants:
            if counts.unsteady:
                print(
                    printable(f"{counts.name}: {counts.unsteady:,} cases were unsteady across their repeats.")
                )
        if found:
            print(f"\nVerdict: {printable(found.reason)}")
        if ended.promotion:
            outcome = (
                f"Promoted {ended.promotion.promote}" if ended.promotion.promote else "Nothing is promoted"
            )
            print(printable(f"{outcome}: {ended.promotion.reason}"))
    return status


def _as_file_name(name: str) -> str:
    return name.replace("/", "-").replace("\\", "-")
