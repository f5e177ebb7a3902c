"""An eval of numbered questions, and a provider that gets a chosen number of them right."""

from abgate.testing import Scripted
from tests.harness import V2

DOWN = Scripted("overloaded", 503)


def quiz(cases=10, **spec):
    golden_set = [{"input": str(number), "expected": "right"} for number in range(cases)]
    return {"quiz": {"model": "small", "golden_set": golden_set, "retries": 0, **spec}}


def knows(control, treatment):
    """Each variant gets that many of the first questions right."""
    return lambda request: (
        "right" if int(request.question) < (treatment if V2 in request.system else control) else "wrong"
    )


async def run_quiz(gateway, **fields):
    return await gateway.admin("POST", "/evals/runs", {"eval": "quiz", "wait": True, **fields})


def tallies(run):
    return [(each["passed"], each["failed"], each["errors"]) for each in run["variants"]]
