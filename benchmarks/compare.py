"""`abgate compare` against the pandas method, as whole processes: python -m benchmarks.compare"""

import argparse
import csv
import json
import os
import random
import statistics
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

LABELS = ("Account", "Billing", "Bug", "Feature", "HowTo", "Outage", "Refund")
PRIORITIES = ("P0", "P1", "P2", "P3")
SENTENCES = (
    "Our invoice shows two charges for the same seat.",
    "Since Tuesday, the export stops halfway and gives no error.",
    "I can’t sign in, though my colleagues can.",
    'The page says "try again later" whatever I do.',
    "Is there a way to move a board to another workspace?",
    "We need this sorted before the audit on Friday.",
    "Clearing the cache made no difference.",
    "Please cancel the renewal and confirm by email.",
)
COLUMNS = (
    *("id", "text", "response", "experiment_name", "expected_labels", "predicted_labels"),
    *("expected_priority", "predicted_priority", "labels_score", "priority_score"),
)
# Row n holds case n * stride. `abgate run` keeps the dataset's order; Ragas writes rows as they finish.
ORDERS = {"in order": (1, 1), "shuffled": (7919, 104729)}
ACCURACIES = {"baseline": 0.80, "improved": 0.85}


@dataclass(frozen=True)
class Usage:
    seconds: float
    cpu_seconds: float
    megabytes: float


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peer-python", default=".peers/ragas/bin/python", help="a Python that has pandas")
    parser.add_argument("--rows", type=int, default=100_000)
    parser.add_argument("--repeats", type=int, default=5, help="the median is shown")
    parser.add_argument("--sizes", type=int, nargs="*", default=[100_000, 300_000, 1_000_000])
    args = parser.parse_args()
    if not Path(args.peer_python).exists():
        parser.error(f"{args.peer_python} does not exist; give --peer-python a Python that has pandas")
    with TemporaryDirectory() as folder:
        for order in ORDERS:
            against_pandas(Path(folder), args.peer_python, args.rows, order, args.repeats)
        growth(Path(folder), args.sizes)


def against_pandas(folder: Path, peer_python: str, rows: int, order: str, repeats: int) -> None:
    inputs = write_inputs(folder, rows, order)
    script = Path(__file__).with_name("compare_pandas.py")
    commands = {
        "abgate": abgate_command(folder, inputs),
        "pandas": [peer_python, script, folder / "pandas.csv", *inputs],
    }
    rounds = [{name: measure(command) for name, command in commands.items()} for _ in range(repeats + 1)]
    require_same_cells(folder / "abgate.csv", folder / "pandas.csv")
    ours, theirs = (median([each[name] for each in rounds[1:]]) for name in commands)  # the first warms up
    size = inputs[0].stat().st_size / 1e6
    print(f"\n| 2 files, {rows:,} rows and {size:.0f} MB each, {order} | Time | CPU | Peak memory |")
    print("|---|---:|---:|---:|")
    for name, usage in zip(commands, (ours, theirs), strict=True):
        print(f"| {name} | {usage.seconds:.2f} s | {usage.cpu_seconds:.2f} s | {usage.megabytes:.0f} MB |")
    print(
        f"| pandas / abgate | {theirs.seconds / ours.seconds:.2f} "
        f"| {theirs.cpu_seconds / ours.cpu_seconds:.2f} | {theirs.megabytes / ours.megabytes:.2f} |"
    )


def growth(folder: Path, sizes: list[int]) -> None:
    print("\n| Rows, shuffled | Time | CPU | CPU for each row | Peak memory |\n|---:|---:|---:|---:|---:|")
    for rows in sizes:
        usage = measure(abgate_command(folder, write_inputs(folder, rows, "shuffled")))
        print(
            f"| {rows:,} | {usage.seconds:.2f} s | {usage.cpu_seconds:.2f} s "
            f"| {usage.cpu_seconds / rows * 1e6:.1f} µs | {usage.megabytes:.0f} MB |",
            flush=True,
        )


def abgate_command(folder: Path, inputs: list[Path]) -> list[str | Path]:
    return [sys.executable, "-m", "abgate", "compare", "--inputs", *inputs, "--output", folder / "abgate.csv"]


def write_inputs(folder: Path, rows: int, order: str) -> list[Path]:
    """Two runs of ticket triage, written a row at a time: a child's peak memory starts at its parent's."""
    for (name, accuracy), stride in zip(ACCURACIES.items(), ORDERS[order], strict=True):
        chance = random.Random(name)
        with (folder / f"{name}.csv").open("w", encoding="utf-8", newline="") as file:
            writer = csv.writer(file, lineterminator="\n")
            writer.writerow(COLUMNS)
            writer.writerows(result(at * stride % rows + 1, name, accuracy, chance) for at in range(rows))
    return [folder / f"{name}.csv" for name in ACCURACIES]


def result(case: int, name: str, accuracy: float, chance: random.Random) -> list[object]:
    text = " ".join(SENTENCES[case // 8**place % 8] for place in range(4)) + f" Order {case}."
    labels, priority = sorted({LABELS[case % 7], LABELS[case % 5]}), PRIORITIES[case % 4]
    given_labels = labels if chance.random() < accuracy else ["Other"]
    given_priority = priority if chance.random() < accuracy else "P4"
    response = json.dumps({"labels": given_labels, "priority": given_priority})
    scores = [
        "correct" if right else "incorrect" for right in (given_labels == labels, given_priority == priority)
    ]
    return [
        case,
        text,
        response,
        name,
        ";".join(labels),
        ";".join(given_labels),
        priority,
        given_priority,
        *scores,
    ]


def measure(command: list[str | Path]) -> Usage:
    # An installed package has its bytecode; an editable one must be allowed to write it.
    environment = {**os.environ, "PYTHONDONTWRITEBYTECODE": ""}
    start = time.perf_counter()
    process = subprocess.Popen(
        command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True, env=environment
    )
    messages = process.stderr.read()
    _, status, used = os.wait4(process.pid, 0)
    seconds = time.perf_counter() - start
    if status:
        sys.exit(f"{command[0]} failed:\n{messages}")
    return Usage(seconds, used.ru_utime + used.ru_stime, used.ru_maxrss / 1024)  # Linux counts in KiB


def median(usages: list[Usage]) -> Usage:
    return Usage(*map(statistics.median, zip(*(vars(usage).values() for usage in usages), strict=True)))


def require_same_cells(ours: Path, theirs: Path) -> None:
    with ours.open(encoding="utf-8", newline="") as left, theirs.open(encoding="utf-8", newline="") as right:
        for our_row, their_row in zip(csv.reader(left), csv.reader(right), strict=True):
            if our_row[: len(their_row)] != their_row:
                sys.exit(f"the two outputs differ:\n{our_row}\n{their_row}")


if __name__ == "__main__":
    main()
