"""The same eval as a Ragas experiment: python evals_ragas.py FOLDER PROVIDER_URL MODEL CONCURRENCY

Ragas starts every row at once, so a concurrency of as many as there are rows is its default.
"""

import asyncio
import csv
import sys
from pathlib import Path

from openai import AsyncOpenAI
from ragas import Dataset, experiment
from ragas.metrics import MetricResult, discrete_metric

folder, url, model, concurrency = sys.argv[1:]
prompt = Path(folder, "prompt.txt").read_text()
client = AsyncOpenAI(base_url=url, api_key="unused")
turn = asyncio.Semaphore(int(concurrency))


@discrete_metric(name="contains", allowed_values=["correct", "incorrect"])
def contains(prediction: str, expected: str) -> MetricResult:
    return MetricResult(value="correct" if expected in prediction else "incorrect")


@experiment()
async def ask(row: dict) -> dict:
    messages = [{"role": "system", "content": prompt}, {"role": "user", "content": row["input"]}]
    async with turn:
        completion = await client.chat.completions.create(model=model, messages=messages)
    answer = completion.choices[0].message.content
    score = await contains.ascore(prediction=answer, expected=row["expected"])
    return {**row, "response": answer, "experiment_name": "ragas", "answer_score": score.value}


dataset = Dataset(name="cases", backend="local/csv", root_dir=folder)
with Path(folder, "cases.csv").open(newline="") as file:
    for row in csv.DictReader(file):
        dataset.append(row)
asyncio.run(ask.arun(dataset, name="ragas"))
