import asyncio
import sys

from tests.harness import ADMIN_TOKEN

# Names that exist, so that generated requests get past the first look-up as well.
SETTINGS = """
[dictionaries]
tests = {values = ["tone"]}
variants = {values = ["control", "treatment"]}
prompts = {values = ["greeting"]}
versions = {values = ["v1", "v2"]}
evals = {values = ["echo"]}
runs = {values = [1]}
requests = {values = ["known"]}

[parameters]
"path.name" = {dictionary = "tests", probability = 0.7}
"path.id" = {dictionary = "runs", probability = 0.7}
"path.request_id" = {dictionary = "requests", probability = 0.5}
"body.experiment" = {dictionary = "tests", probability = 0.7}
"body.variant" = {dictionary = "variants", probability = 0.7}
"body.prompt_name" = {dictionary = "prompts", probability = 0.7}
"body.version" = {dictionary = "versions", probability = 0.7}
"body.eval" = {dictionary = "evals", probability = 0.7}
"""
CHECKS = [
    "not_a_server_error",
    "status_code_conformance",
    "content_type_conformance",
    "response_schema_conformance",
    "negative_data_rejection",
    "unsupported_method",
    "ignored_auth",
]


async def test_schemathesis_finds_no_500_and_no_mismatch(serve, tmp_path):
    gateway = await serve(
        test={"capture": {}, "online_scores": {"said": {"scorer": "contains", "expected": "said"}}},
        evals={"echo": {"model": "small", "golden_set": [{"input": "hi", "expected": "You said: hi"}]}},
    )
    await gateway.chat(request_id="known")
    await gateway.admin("POST", "/feedback", {"request_id": "known", "label": "thumbs_up"})
    await gateway.admin("POST", "/evals/runs", {"eval": "echo", "experiment": "tone", "wait": True})
    (tmp_path / "schemathesis.toml").write_text(SETTINGS)

    process = await asyncio.create_subprocess_exec(
        *(sys.executable, "-m", "schemathesis.cli", "run", f"{gateway.url}/experiments/openapi.json"),
        *("--url", gateway.url, "--header", f"Authorization: Bearer {ADMIN_TOKEN}"),
        *(
            "--checks",
            ",".join(CHECKS),
            "--phases",
            "coverage,fuzzing",
            "--max-examples",
            "15",
            "--seed",
            "1",
        ),
        *("--suppress-health-check", "all", "--no-color"),
        cwd=tmp_path,
        stdout=asyncio.subprocess.PIPE,
        stderr=asyncio.subprocess.STDOUT,
    )
    output = (await process.communicate())[0].decode()

    assert process.returncode == 0 and "passed" in output, output
