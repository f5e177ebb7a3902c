"""What is read when a config is loaded, and what is not read again until the next load."""

from tests.harness import abgate, eventually, make_config, write_config

TREATMENT = {"experiment": "tone", "variant": "treatment"}
SCORER = "def polite(case, output):\n    return True\n"
SCORED = {"metric": "polite", "online_scores": {"polite": {"scorer": "manners:polite"}}}


async def rated_units(gateway):
    return sum(
        variant["rated_units"] for variant in (await gateway.admin("GET", "/ab-tests/tone"))["variants"]
    )


async def test_a_scorer_file_that_breaks_stops_no_control_before_a_reload(serve, provider, tmp_path):
    (tmp_path / "manners.py").write_text(SCORER)
    gateway = await serve(test=SCORED)
    await gateway.admin("PUT", "/promotions", TREATMENT)

    (tmp_path / "manners.py").write_text("def polite(:")

    await gateway.admin("DELETE", "/promotions", {"experiment": "tone"})
    await gateway.admin("PUT", "/pauses", TREATMENT)
    await gateway.admin("PUT", "/prompt-overrides", {"prompt_name": "greeting", "version": "v2"})
    await gateway.admin("POST", "/prompts/greeting/versions", {"version": "v3", "system": "Rhyme."})
    assert "SyntaxError" in (await gateway.admin("POST", "/reload", status=400))["error"]["message"]


async def test_an_edited_scorer_keeps_its_evidence_until_a_reload_says_that_it_restarts(serve, tmp_path):
    (tmp_path / "manners.py").write_text(SCORER)
    gateway = await serve(test=SCORED)
    for _ in range(10):
        await gateway.chat()

    async def all_rated():
        return await rated_units(gateway) == 10

    await eventually(all_rated)
    (tmp_path / "manners.py").write_text(f"# a comment\n{SCORER}")
    await gateway.admin("PUT", "/pauses", TREATMENT)
    await gateway.admin("DELETE", "/pauses", TREATMENT)

    assert await rated_units(gateway) == 10
    (change,) = (await gateway.admin("POST", "/reload"))["changes"]
    assert "The score polite of tone restarts" in change


async def test_a_bad_dataset_stops_only_check_and_its_own_eval(serve, provider, tmp_path):
    (tmp_path / "cases.csv").write_text("input,expected\nfine,a\n,b\n")
    evals = {
        "bad": {"dataset": "cases.csv", "model": "small"},
        "gone": {"dataset": "no.csv", "model": "small"},
    }
    gateway = await serve(evals=evals)

    assert (await gateway.chat()).status == 200
    await gateway.admin("POST", "/reload")
    assert (await abgate("status", "-c", gateway.path))[0] == 0
    refusal = await gateway.admin("POST", "/evals/runs", {"eval": "bad"}, status=400)
    status, _, said = await abgate("check", "-c", gateway.path)
    assert "the input is empty" in refusal["error"]["message"]
    assert status == 2 and "the input is empty" in said and "no.csv" in said


async def test_check_warns_of_a_missing_judge_and_of_a_misspelt_metric(tmp_path):
    config = make_config(
        "http://127.0.0.1:9/v1",
        test={"guardrails": {"max_harm": {"escalted": "5%"}}},
        metrics={"escalated": {"better": "lower"}},
        evals={"tone": {"golden_set": [{"input": "Hi", "expected": "It is kind.", "scorer": "llm_judge"}]}},
    )

    status, _, said = await abgate("check", "-c", write_config(tmp_path / "abgate.yaml", config))

    assert status == 0 and "llm_judge with no judge" in said and "did you mean 'escalated'" in said
