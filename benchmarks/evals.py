"""`abgate run` against Ragas on an instant provider, as whole processes: python -m benchmarks.evals"""

import argparse
import csv
import os
import sys
from collections import Counter
from contextlib import chdir
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.compare import SENTENCES
from benchmarks.rig.commands import Usage, measure, tabulate
from benchmarks.rig.processes import GATEWAY_CORE, peer, pinned
from benchmarks.rig.provider import provider
from benchmarks.rig.rounds import interleave, ratios
from benchmarks.rig.tables import Target, judge
from benchmarks.rig.workloads import LAST_WORDS, PROMPTS, PROVIDER_KEY, PROVIDER_MODEL, Workload

CONCURRENCY = 8  # abgate's default
EXPECTED = ("one month at a time", "restart the app")  # the provider's answer holds the first
ABGATE = [
    *(sys.executable, "-m", "abgate", "run", "--dataset", "cases.csv", "--model", PROVIDER_MODEL),
    *("--prompt-file", "prompt.txt", "--scorer", "contains", "--name", "abgate"),
]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", type=int, default=2_000)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--sizes", type=int, nargs=2, default=[10_000, 100_000])
    args = parser.parse_args()
    with provider(Workload(size=200)) as server:
        url = f"{server.url}/v1"
        os.environ.update(OPENAI_BASE_URL=url, OPENAI_API_KEY=PROVIDER_KEY, RAGAS_DO_NOT_TRACK="true")
        judge([against_ragas(url, args.cases, args.rounds), growth(args.sizes)])


def against_ragas(url: str, cases: int, rounds: int) -> Target:
    script = Path(__file__).with_name("evals_ragas.py")
    commands = {"abgate": ABGATE, "ragas": [peer("ragas"), script, ".", url, PROVIDER_MODEL, CONCURRENCY]}
    for command in commands.values():
        run(command, cases=2)  # to warm up
    usages = interleave(commands, lambda command: run(command, cases), rounds)
    tabulate(f"{cases:,} cases, {CONCURRENCY} at once, on one core", usages)
    ours, theirs = ([each.seconds for each in used] for used in usages.values())
    return Target(f"Time of {cases:,} eval cases, over that of Ragas", ratios(ours, theirs), 1 / 6)


def growth(sizes: list[int]) -> Target:
    small, large = (run(ABGATE, cases) for cases in sizes)
    tabulate("Cases", {f"{sizes[0]:,}": [small], f"{sizes[1]:,}": [large]})
    grown = large.megabytes / small.megabytes
    return Target(f"Memory of a run of {sizes[1]:,} cases, over {sizes[0]:,}", [grown], 1.1)


def run(command: list[object], cases: int) -> Usage:
    """In a new folder, and so with a new store. Every case must come out as it should."""
    with TemporaryDirectory() as folder, chdir(folder):
        Path("prompt.txt").write_text(PROMPTS["control"])
        with Path("cases.csv").open("w", encoding="utf-8", newline="") as file:
            writer = csv.writer(file)
            writer.writerow(["id", "input", "expected"])
            writer.writerows(
                [case, f"{SENTENCES[case % 8]} Order {case}. {LAST_WORDS}", EXPECTED[case % 2]]
                for case in range(cases)
            )
        used = measure(pinned(command, GATEWAY_CORE))
        (results,) = Path("experiments").glob("*.csv")
        with results.open(encoding="utf-8", newline="") as file:
            scores = Counter(result["answer_score"] for result in csv.DictReader(file))
    if scores != {"correct": cases - cases // 2, "incorrect": cases // 2}:
        sys.exit(f"{results.stem} scored {dict(scores)}, where half of {cases:,} cases are correct")
    return used


if __name__ == "__main__":
    main()
