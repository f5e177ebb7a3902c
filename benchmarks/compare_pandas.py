"""The usual way to compare runs, with pandas: what `benchmarks.compare` measures abgate against.

Run by the peer's interpreter as `compare_pandas.py OUTPUT INPUT...`.
"""

import sys

import pandas as pd

SHARED = ["id", "text", "expected_labels", "expected_priority"]
SCORES = ["labels_score", "priority_score"]


def main(output: str, *inputs: str) -> None:
    frames = [pd.read_csv(path) for path in inputs]
    names = [str(frame["experiment_name"].iloc[0]) for frame in frames]
    ids = [frame["id"].astype(str) for frame in frames]
    if any(each.duplicated().any() for each in ids):
        sys.exit("an id is repeated")
    first, *others = (set(each.tolist()) for each in ids)
    if any(other != first for other in others):
        sys.exit("the ids differ")

    table = frames[0][SHARED].copy()
    for name, frame, its_ids in zip(names, frames, ids, strict=True):
        by_id = frame.set_index(its_ids)
        for column in ("response", *SCORES):
            table[f"{name}_{column}"] = ids[0].map(by_id[column])
    table.sort_values("id").to_csv(output, index=False)
    for name, frame in zip(names, frames, strict=True):
        for score in SCORES:
            print(f"{name} {score}: {frame[score].eq('correct').mean():.2%}")


if __name__ == "__main__":
    main(*sys.argv[1:])
