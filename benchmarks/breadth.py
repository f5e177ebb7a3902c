"""The time of every admin route, page, command and Python call: python -m benchmarks.breadth"""

import argparse
import asyncio
import io
import json
import re
import shutil
import statistics
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, chdir, contextmanager, redirect_stdout
from dataclasses import dataclass
from functools import partial
from itertools import product
from pathlib import Path
from secrets import token_hex

from aiohttp import web

import abgate
from abgate_hooks import Pipeline
from benchmarks.compare import write_inputs
from benchmarks.rig.commands import measure
from benchmarks.rig.gateways import ABGATE, EVAL, TEST, Abgate, add_eval, configured, serve, settings
from benchmarks.rig.history import fill, request_id
from benchmarks.rig.processes import leave_the_gateway_core, seconds_of
from benchmarks.rig.provider import provider
from benchmarks.rig.rounds import interleave
from benchmarks.rig.tables import heading, row
from benchmarks.rig.workloads import LAST_WORDS, Workload
from tests.postgres import Server as PostgresServer

DATABASES = ("sqlite", "postgres")
UNUSED_STORE = "unused.db"  # copy-store refuses a store that a gateway is writing to


@dataclass(frozen=True)
class Stage:
    """A running gateway with a past. `blanks` fill the braces in the steps below."""

    gateway: Abgate
    blanks: dict[str, object]
    new_database: Callable[[], str]

    @property
    def folder(self) -> Path:
        return self.gateway.config.parent

    def run(self, *arguments: str) -> None:
        with chdir(self.folder):
            measure([ABGATE, *arguments])


Step = tuple[str, Callable[[Stage], object]]


def route(line: str, **body: object) -> Step:
    method, path = line.split()
    return line, lambda stage: stage.gateway.admin(method, path.format_map(stage.blanks), body or None)


def command(line: str) -> Step:
    return f"abgate {line}", lambda stage: stage.run(
        *(word.format_map(stage.blanks) for word in line.split())
    )


def start_and_cancel(stage: Stage) -> None:
    run = json.loads(stage.gateway.admin("POST", "/evals/runs", {"eval": EVAL, "experiment": TEST}))
    stage.gateway.admin("DELETE", f"/evals/runs/{run['id']}")


def add_version(stage: Stage) -> None:
    stage.gateway.admin("POST", "/prompts/support/versions", {"version": token_hex(4), "system": "Be brief."})


def start_test(stage: Stage) -> None:
    variants = [
        {"name": name, "model": "spare", "prompt": f"support/{name}", "weight": 1}
        for name in ("control", "treatment")
    ]
    stage.gateway.admin("PUT", "/ab-tests/stored", {"alias": "spare", "variants": variants})


def init(stage: Stage) -> None:
    stage.run("init", "-c", "starter.yaml")
    (stage.folder / "starter.yaml").unlink()


def copy_store(stage: Stage) -> None:
    """Its time includes that of making the empty database."""
    stage.run("copy-store", "--from", UNUSED_STORE, "--to", stage.new_database())


def setup(stage: Stage) -> None:
    abgate.setup(web.Application(), stage.gateway.config, pipeline=Pipeline())


def compare(stage: Stage) -> None:
    with chdir(stage.folder), redirect_stdout(io.StringIO()):
        abgate.compare_inputs_to_output(["baseline.csv", "improved.csv"], "combined.csv")


def load_and_save(stage: Stage) -> None:
    abgate.Dataset.load("tickets", root_dir=stage.folder).save()


def load_and_run(stage: Stage) -> None:
    @abgate.experiment()
    async def triage(row: dict) -> dict:
        return {"id": row["id"], "passed": row["predicted_priority"] == row["expected_priority"]}

    asyncio.run(triage.arun(abgate.Dataset.load("tickets", root_dir=stage.folder), "triage"))


STEPS: list[Step] = [
    route("GET /prompts"),
    route("PUT /prompt-overrides", prompt_name="support", version="treatment"),
    route("GET /prompt-overrides"),
    route("DELETE /prompt-overrides", prompt_name="support"),
    route("POST /feedback", request_id=request_id(1), label="thumbs_up"),
    route(
        "POST /outcomes", outcomes=[{"unit": request_id(each), "metric": "resolved"} for each in range(100)]
    ),
    route("GET /requests"),
    route("GET /requests/{request_id}"),
    route("GET /ab-tests"),
    route("GET /ab-tests/{name}"),
    route("GET /ab-tests/{name}/revisions"),
    route("GET /ab-tests/{name}/feedback"),
    route("POST /evals/runs", eval=EVAL, experiment=TEST, wait=True),
    route("GET /evals/runs"),
    route("GET /evals/runs/{id}"),
    route("POST /verdict", experiment=TEST),
    ("DELETE /evals/runs/{id}", start_and_cancel),
    route("POST /promotions/evaluate", experiment=TEST),
    route("PUT /promotions", experiment=TEST, variant="treatment"),
    route("GET /promotions"),
    route("DELETE /promotions", experiment=TEST),
    route("PUT /pauses", experiment=TEST, variant="treatment"),
    route("GET /pauses"),
    route("DELETE /pauses", experiment=TEST, variant="treatment"),
    route("PUT /exposures", experiment=TEST, share=0.5),
    route("DELETE /exposures", experiment=TEST),
    ("POST /prompts/{name}/versions", add_version),
    route("POST /try", model="spare", prompt="support", messages=[{"role": "user", "content": LAST_WORDS}]),
    ("PUT /ab-tests/{name}", start_test),
    ("DELETE /ab-tests/{name}", lambda stage: stage.gateway.admin("DELETE", "/ab-tests/stored")),
    route("GET /events"),
    route("POST /reload"),
    route("GET /metrics"),
    route("GET /openapi.json"),
    route("GET /ui"),
    route("GET /ui/test?name={name}"),
    route("GET /ui/change?experiment={name}&action=promote&variant=treatment"),
    route("GET /ui/evals"),
    route("GET /ui/run?id={id}"),
    route("GET /ui/compare?baseline={id}-0&other={id}-1"),
    route("GET /ui/results.csv?of={id}-0"),
    route("GET /ui/prompts"),
    route("GET /ui/prompt?prompt_name=support"),
    route("GET /ui/override?prompt_name=support&version=treatment"),
    route("GET /ui/request?id={request_id}"),
    route("GET /ui/requests"),
    route("GET /ui/playground?prompt_name=support"),
    route("GET /ui/new-test"),
    route("GET /ui/events"),
    command("check"),
    command("check --effective"),
    command("status"),
    command("run --experiment {name}"),
    command("dataset --experiment {name} --output captured.jsonl"),
    command("compare --inputs baseline.csv improved.csv --output combined.csv"),
    command("compare --inputs baseline.csv improved.csv --html report.html"),
    ("abgate init", init),
    ("abgate copy-store", copy_store),
    ("abgate.setup()", setup),
    ("abgate.compare_inputs_to_output()", compare),
    ("Dataset.load().save()", load_and_save),
    ("Experiment.arun(Dataset.load())", load_and_run),
]
SQLITE_ONLY = {copy_store}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", metavar="REGEX", default="", help="the steps whose names it matches")
    parser.add_argument("--databases", nargs="+", choices=DATABASES, default=DATABASES)
    parser.add_argument(
        "--stored",
        type=int,
        nargs="+",
        default=[1000, 1_000_000],
        help="assignments in each store; files have a tenth as many rows, and the eval a thousandth",
    )
    parser.add_argument("--rounds", type=int, default=3)
    args = parser.parse_args()
    leave_the_gateway_core()
    steps = [(name, action) for name, action in STEPS if re.search(args.only, name)]
    with ExitStack() as stack:
        url = stack.enter_context(provider(Workload(0))).url
        postgres = stack.enter_context(PostgresServer())
        stages = {
            f"{database}, {stored:,}": stack.enter_context(staged(url, database, stored, postgres))
            for database, stored in product(args.databases, args.stored)
        }
        times = interleave(stages, partial(play, steps), args.rounds)
        missing = list(routes_without_a_step(next(iter(stages.values())).gateway))
    heading("Median time, by database and assignments stored", *times)
    for name, _ in steps:
        row(f"`{name}`", *(cell([each.get(name) for each in rounds]) for rounds in times.values()))
    if missing:
        sys.exit(f"STEPS lacks these routes: {', '.join(missing)}")


@contextmanager
def staged(provider_url: str, database: str, stored: int, postgres: PostgresServer) -> Iterator[Stage]:
    ai = add_eval(settings(provider_url), provider_url, cases=max(10, stored // 1000))
    ai["experiments"]["ab_tests"][TEST] |= {"capture": {"sample": 1}, "evals": [EVAL]}
    ai["experiments"]["metrics"] = {"resolved": {}}
    ai["models"]["spare"] = dict(ai["models"]["evaluated"])
    if database == "postgres":
        ai["experiments"]["store"] = postgres.new_database()
    with configured(ai) as config:
        with serve(config) as gateway:
            fill(gateway, stored, ratings=stored // 100)
        if database == "sqlite":
            shutil.copy(gateway.store, config.with_name(UNUSED_STORE))
        baseline, _ = write_inputs(config.parent, stored // 10, "shuffled")
        config.with_name("datasets").mkdir()
        shutil.copy(baseline, config.with_name("datasets") / "tickets.csv")
        with serve(config) as gateway:
            run = gateway.admin("POST", "/evals/runs", {"eval": EVAL, "experiment": TEST, "wait": True})
            blanks = {"name": TEST, "request_id": request_id(0), "id": json.loads(run)["id"]}
            yield Stage(gateway, blanks, postgres.new_database)


def play(steps: list[Step], stage: Stage) -> dict[str, float]:
    """In order, since a step may undo the one before it."""
    is_sqlite = not stage.gateway.store.startswith("postgresql://")
    return {
        name: seconds_of(partial(action, stage))
        for name, action in steps
        if is_sqlite or action not in SQLITE_ONLY
    }


def cell(seconds: list[float | None]) -> str:
    return "" if None in seconds else f"{1000 * statistics.median(seconds):,.1f} ms"


def routes_without_a_step(gateway: Abgate) -> Iterator[str]:
    for path, methods in json.loads(gateway.admin("GET", "/openapi.json"))["paths"].items():
        for method in methods:
            if (line := f"{method.upper()} {path.removeprefix('/experiments')}") not in dict(STEPS):
                yield line


if __name__ == "__main__":
    main()
