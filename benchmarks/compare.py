"""`abgate compare` against the pandas method, as whole processes: python -m benchmarks.compare"""

import argparse
import csv
import json
import random
import sys
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.rig.commands import measure, tabulate
from benchmarks.rig.processes import peer
from benchmarks.rig.rounds import interleave, ratios
from benchmarks.rig.tables import Target, judge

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
# pandas keeps text in pyarrow where that is installed, as it is beside Ragas: faster, in more memory.
PEERS = {"pandas": "pandas", "pandas with pyarrow": "ragas"}
LINEAR = 1.25  # what counts as the same time for each row


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=100_000)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--sizes", type=int, nargs=2, default=[100_000, 1_000_000])
    args = parser.parse_args()
    with TemporaryDirectory() as name:
        folder = Path(name)
        races = [target for order in ORDERS for target in race(folder, args.rows, order, args.rounds)]
        judge([*races, growth(folder, args.sizes)])


def race(folder: Path, rows: int, order: str, rounds: int) -> Iterator[Target]:
    inputs = write_inputs(folder, rows, order)
    script = Path(__file__).with_name("compare_pandas.py")
    theirs = {name: [peer(home), script, folder / "pandas.csv", *inputs] for name, home in PEERS.items()}
    commands = {"abgate": abgate_command(folder, inputs), **theirs}
    interleave(commands, measure, 1)  # to warm up
    usages = interleave(commands, measure, rounds)
    require_same_cells(folder / "abgate.csv", folder / "pandas.csv")
    tabulate(f"2 files, {rows:,} rows and {inputs[0].stat().st_size / 1e6:.0f} MB each, {order}", usages)
    for what, field in {"Time": "seconds", "Memory": "megabytes"}.items():
        ours, *others = ([getattr(each, field) for each in used] for used in usages.values())
        best = list(map(min, *others))
        yield Target(f"{what} to compare, {order}, over the better pandas", ratios(ours, best), 0.5)


def growth(folder: Path, sizes: list[int]) -> Target:
    usages = [measure(abgate_command(folder, write_inputs(folder, rows, "shuffled"))) for rows in sizes]
    tabulate("Rows, shuffled", {f"{rows:,}": [used] for rows, used in zip(sizes, usages, strict=True)})
    small, large = (used.seconds / rows for rows, used in zip(sizes, usages, strict=True))
    return Target(f"Time for each of {sizes[1]:,} rows, over {sizes[0]:,}", [large / small], LINEAR)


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


def require_same_cells(ours: Path, theirs: Path) -> None:
    with ours.open(encoding="utf-8", newline="") as left, theirs.open(encoding="utf-8", newline="") as right:
        for our_row, their_row in zip(csv.reader(left), csv.reader(right), strict=True):
            if our_row[: len(their_row)] != their_row:
                sys.exit(f"the two outputs differ:\n{our_row}\n{their_row}")


if __name__ == "__main__":
    main()
