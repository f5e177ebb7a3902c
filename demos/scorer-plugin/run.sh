#!/usr/bin/env bash
# Runs the example's eval on the simulated provider, and fails unless the installed scorer gave the scores.
set -euo pipefail
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cp "$(dirname "$0")/abgate.yaml" "$scratch"
cd "$scratch"

python3 - <<'PYTHON'
import asyncio, csv, os, sys
from abgate.testing import SimulatedProvider

def answer(request):
    return "Open Reports and click Export." if "export" in request.question else "Reauthenticate first."

async def run():
    async with SimulatedProvider(answer) as provider:
        os.environ.update(OPENAI_BASE_URL=provider.url, OPENAI_API_KEY="unused")
        process = await asyncio.create_subprocess_exec("abgate", "run")
        return await process.wait()

if status := asyncio.run(run()):
    sys.exit(status)
with open("experiments/plain.csv", newline="") as file:
    scores = [(row["plain_score"], row["plain_reason"]) for row in csv.DictReader(file)]
if scores != [("correct", "long words: none"), ("incorrect", "long words: reauthenticate")]:
    sys.exit(f"The scorer did not run as it should: {scores}")
print("\nThe installed scorer passed one answer and failed the other, as it should.")
PYTHON
