"""`abgate run` against Ragas, as whole processes: python -m benchmarks.evals"""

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

INSTANT_CONCURRENCY = 8  # for Ragas, which is slower on an instant provider with every row at once
SLOW_TARGETS = {400: 1, 5_000: 0.5}  # by the number of cases, when an answer takes a second
EXPECTED = ("one month at a time", "restart the app")  # the provider's answer holds the first
ABGATE = [
    *(sys.executable, "-m", "abgate", "run", "--dataset", "cases.csv", "--model", PROVIDER_MODEL),
    *("--prompt-file", "prompt.txt", "--scorer", "contains", "--name", "abgate"),
]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", type=int, default=2_000)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--slow-rounds", type=int, default=1)
    parser.add_argument("--sizes", type=int, nargs=2, default=[10_000, 100_000])
    args = parser.parse_args()
    os.environ.update(OPENAI_API_KEY=PROVIDER_KEY, RAGAS_DO_NOT_TRACK="true")
    with provider(Workload(size=200)) as server:
        os.environ["OPENAI_BASE_URL"] = f"{server.url}/v1"
        targets = [
            against_ragas("at once", args.cases, args.rounds, INSTANT_CONCURRENCY, limit=1 / 6),
            growth(args.sizes),
        ]
    with provider(Workload(size=200), delay=1) as server:
        os.environ["OPENAI_BASE_URL"] = f"{server.url}/v1"
        for cases, limit in SLOW_TARGETS.items():
            targets.append(against_ragas("in a second", cases, args.slow_rounds, cases, limit=limit))
    judge(targets)


def against_ragas(answered: str, cases: int, rounds: int, ragas_at_once: int, *, limit: float) -> Target:
    """abgate runs with its defaults."""
    script, url = Path(__file__).with_name("evals_ragas.py"), os.environ["OPENAI_BASE_URL"]
    commands = {"abgate": ABGATE, "ragas": [peer("ragas"), script, ".", url, PROVIDER_MODEL, ragas_at_once]}
    for command in commands.values():
        run(command, cases=2)  # to warm up
    usages = interleave(commands, lambda command: run(command, cases), rounds)
    tabulate(f"{cases:,} cases answered {answered}, on one core", usages)
    ours, theirs = ([each.seconds for each in used] for used in usages.values())
    return Target(f"Time of {cases:,} cases answered {answered}, over Ragas's", ratios(ours, theirs), limit)


def growth(sizes: list[int]) -> Target:
    """With a fixed concurrency, since `auto` would keep to half of the rate limit that the provider names."""
    small, large = (run([*ABGATE, "--concurrency", 16], cases) for cases in sizes)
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
