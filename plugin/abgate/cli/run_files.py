"""The files that `abgate run` writes, and those that it must never write over."""

import argparse
import sys
from pathlib import Path

from abgate.compare.results import RecordedResults
from abgate.compare.results_file import results_path, write_results
from abgate.config.load import Config
from abgate.evals.job import Job
from abgate.evals.recorded import recorded_results
from abgate.files import back_up, refuse_overwriting
from abgate.store.database import Reader
from abgate.store.recipes import RunRequest
from abgate.store.runs import read_recipe


def check_outputs(args: argparse.Namespace, config: Config, job: Job, request: RunRequest) -> None:
    """Raises InputError. Results may replace a `--dataset` of earlier results, which gets a dated name."""
    reports = [args.html, args.junit]
    results = [results_path(Path(), name) for name in _results_names(job, request)]
    holds_results = "experiment_name" in job.cases.columns
    refuse_overwriting(reports if holds_results else [*reports, *results], [request.dataset])
    refuse_overwriting([*reports, *results], [*config.files(), request.prompt_file, *job.scorer_files])


async def write_results_files(reader: Reader, run_id: int, job: Job) -> list[RecordedResults]:
    """One file for each variant, so that any two can be compared."""
    names = _results_names(job, (await read_recipe(reader, run_id)).request)
    variants = await recorded_results(reader, run_id, dict(enumerate(names)))
    for results in variants:
        path = results_path(Path(), results.name)
        back_up(path)
        write_results(path, results)
        results.source = str(path)
        print(f"Wrote {path}", file=sys.stderr)
    return variants


def _results_names(job: Job, request: RunRequest) -> list[str]:
    base, names = request.name or _as_file_name(job.name), list[str]()
    for number, target in enumerate(job.targets, 1):
        name = f"{base}-{_as_file_name(target.variant)}" if target.variant else base
        is_taken = name.casefold() in map(str.casefold, names)  # `a/b` and `A-B` would share a file
        names.append(f"{name}-{number}" if is_taken else name)
    return names


def _as_file_name(name: str) -> str:
    return name.replace("/", "-").replace("\\", "-")
