import asyncio
import csv
from pathlib import Path

import pytest

from abgate import Dataset, MetricResult, compare_inputs_to_output, discrete_metric, experiment


@discrete_metric(name="same", allowed_values=["correct", "incorrect"])
def same(prediction, wanted):
    return MetricResult(value="correct" if prediction == wanted else "incorrect", reason="compared")


@experiment()
async def shout(row, experiment_name, broken=()):
    if row["id"] in broken:
        raise RuntimeError("no luck")
    score = same.score(prediction=row["text"].upper(), wanted="WORD 1")
    return {
        **row,
        "response": row["text"].upper(),
        "experiment_name": experiment_name,
        "same_score": score.value,
    }


@pytest.fixture
def dataset(tmp_path):
    dataset = Dataset(name="words", backend="local/csv", root_dir=str(tmp_path))
    for number in range(12):
        dataset.append({"id": f"{number:03}", "text": f"word {number}"})
    return dataset


def rows_of(path):
    with Path(path).open(newline="") as file:
        return list(csv.DictReader(file))


async def test_a_run_returns_and_writes_its_rows_in_order(dataset, tmp_path):
    results = await shout.arun(dataset, name="first", experiment_name="one")
    assert (results.name, len(results)) == ("first", len(dataset))
    assert rows_of(tmp_path / "experiments/first.csv") == results
    assert [row["id"] for row in results] == [row["id"] for row in dataset]


async def test_a_row_that_raises_stays_as_an_error_and_can_be_compared(dataset, tmp_path):
    first = await shout.arun(dataset, name="a", experiment_name="a")
    second = await shout.arun(dataset, name="b", experiment_name="b", broken=["000"])
    assert (second[0]["error"], second[0]["same_score"]) == ("RuntimeError: no luck", None)
    combined = compare_inputs_to_output([str(first.path), str(second.path)], str(tmp_path / "both.csv"))
    assert rows_of(combined)[0]["b_same_change"] == "erred"
    with pytest.raises(ValueError, match="two"):
        compare_inputs_to_output([str(first.path)])


async def test_concurrency_is_bounded(dataset):
    running, most = set(), []

    @experiment(concurrency=3)
    async def count(row):
        running.add(row["id"])
        await asyncio.sleep(0.005)
        most.append(len(running))
        running.remove(row["id"])
        return row

    await count.arun(dataset)
    assert max(most) == 3


async def test_a_plain_function_runs_too_and_the_earlier_file_is_kept(dataset, tmp_path):
    for word in ("old", "new"):
        await experiment()(lambda row, word: {**row, "response": word}).arun(dataset, name="x", word=word)
    (kept,) = (tmp_path / "experiments").glob("x-*.csv")
    assert (rows_of(kept)[0]["response"], rows_of(kept.with_name("x.csv"))[0]["response"]) == ("old", "new")


async def test_a_wrong_call_raises_at_once(dataset):
    with pytest.raises(TypeError, match="experiment_name"):
        await shout.arun(dataset, name="x")
    with pytest.raises(ValueError, match="cannot name a file"):
        await shout.arun(dataset, name="../x", experiment_name="x")


def test_a_dataset_comes_back_as_it_was_saved(dataset, tmp_path):
    dataset.append({"id": "=1+1", "text": 'two\n"lines"'})
    dataset.save()
    assert list(Dataset.load("words", root_dir=tmp_path)) == list(dataset)


async def test_with_auto_a_row_that_was_refused_for_the_load_is_tried_again(tmp_path):
    running = 0

    class RateLimitError(Exception):
        status_code = 429

    @experiment(concurrency="auto")
    async def answer(row):
        nonlocal running
        if row["id"] == 0:
            raise KeyError("its own mistake")
        if running >= 3:
            raise RateLimitError
        running += 1
        await asyncio.sleep(0.005)
        running -= 1
        return {**row, "response": "yes"}

    results = await answer.arun(Dataset("d", root_dir=tmp_path, data=[{"id": n} for n in range(40)]))
    assert [row["response"] for row in results] == [None] + ["yes"] * 39 and "KeyError" in results[0]["error"]
