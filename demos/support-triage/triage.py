"""The same two runs and their comparison, through the Python API. It needs `pip install openai`."""

import asyncio
import csv
import json
from pathlib import Path

from openai import AsyncOpenAI

from abgate import Dataset, MetricResult, compare_inputs_to_output, discrete_metric, experiment

HERE = Path(__file__).parent


@discrete_metric(allowed_values=["correct", "incorrect"])
def same_items(prediction: str, field: str, expected: str) -> MetricResult:
    """Whether a field of the answer holds the expected items, in any order."""
    try:
        given = json.loads(prediction)[field]
    except (ValueError, LookupError, TypeError):
        return MetricResult("incorrect", f"the answer has no {field}")
    items = sorted(map(str, given)) if isinstance(given, list) else [given]
    return MetricResult("correct" if items == sorted(expected.split(";")) else "incorrect", f"got {given}")


@experiment(concurrency=4)
async def triage(ticket: dict, client: AsyncOpenAI, prompt: str) -> dict:
    completion = await client.chat.completions.create(
        model="gpt-4o-mini",
        response_format={"type": "json_object"},
        messages=[
            {"role": "system", "content": prompt},
            {"role": "user", "content": f"A customer wrote: {ticket['text']}"},
        ],
    )
    answer = completion.choices[0].message.content or ""
    result = {"id": ticket["id"], "text": ticket["text"], "response": answer}
    for field in ("labels", "priority"):
        score = same_items.score(prediction=answer, field=field, expected=ticket[field])
        result |= {f"expected_{field}": ticket[field], f"{field}_score": score.value}
    return result


async def main() -> None:
    with (HERE / "tickets.csv").open(encoding="utf-8", newline="") as file:
        tickets = Dataset("tickets", data=csv.DictReader(file))
    async with AsyncOpenAI() as client:
        runs = [
            await triage.arun(tickets, name=name, client=client, prompt=(HERE / prompt_file).read_text())
            for name, prompt_file in {"baseline": "promptv1.txt", "improved": "promptv2.txt"}.items()
        ]
    print("Wrote", compare_inputs_to_output([run.path for run in runs]))


if __name__ == "__main__":
    asyncio.run(main())
