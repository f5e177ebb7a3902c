"""Stored versions and tests, and how they live beside the config."""

import asyncio
from contextlib import AsyncExitStack

import pytest
import yaml

from abgate.rollout.authoring import MAX_PROMPT
from abgate.testing import Scripted
from tests.harness import V1, V2, abgate, in_process, make_config, write_config

V3 = "Answer in verse."
VARIANTS = [
    {"name": "control", "model": "helper", "weight": 1},
    {"name": "verse", "model": "helper", "prompt": "greeting/v3", "weight": 1},
]
VERSE = {"alias": "helper", "variants": VARIANTS}


async def add_v3(gateway, *, status=200, **keys):
    body = {"version": "v3", "system": V3, **keys}
    return await gateway.admin("POST", "/prompts/greeting/versions", body, status=status)


async def start(gateway, **keys):
    await add_v3(gateway)
    return await gateway.admin("PUT", "/ab-tests/verse", VERSE | keys)


async def prompts_sent(gateway, provider, model="helper"):
    provider.received.clear()
    for number in range(16):
        assert (await gateway.chat(model=model, request_id=f"r{number}")).status == 200
    return {request.system for request in provider.received}


async def events(gateway):
    return (await gateway.admin("GET", "/events"))["events"]


async def effective(gateway):
    status, text, said = await abgate("check", "-c", gateway.path, "--effective")
    assert status == 0, said
    return text


async def test_a_stored_version_never_changes_and_works_wherever_a_declared_one_does(gateway, provider):
    await add_v3(gateway, reason="An idea.")
    await add_v3(gateway)
    await add_v3(gateway, system="Other.", status=409)
    await add_v3(gateway, version="v1", status=409)
    await gateway.admin(
        "POST",
        "/prompts/fresh/versions",
        {"version": "1", "system": "Hi, {{who}}.", "variables": {"who": "you"}},
    )

    await gateway.chat(model="small", prompt="greeting/v3")
    await gateway.chat(model="small", prompt="fresh")
    await gateway.chat(model="helper")
    await gateway.admin("PUT", "/prompt-overrides", {"prompt_name": "greeting", "version": "v3"})
    await gateway.chat(model="helper")

    assert [request.system for request in provider.received] == [V3, "Hi, you.", V1, V3]
    version = (await gateway.admin("GET", "/prompts"))["prompts"][0]["versions"]["v3"]
    assert (version["author"], version["reason"]) == ("admin", "An idea.")
    assert [event["kind"] for event in await events(gateway)].count("version_added") == 2


async def test_a_draft_never_becomes_active_because_the_config_drops_its_prompt(gateway, provider):
    await add_v3(gateway)
    config = make_config(provider.url, prompts={}, ab_tests={})
    del config["ai"]["models"]["chat"]

    assert "there is no prompt 'greeting'" in (await gateway.reload(config, status=400))["error"]["message"]

    del config["ai"]["models"]["helper"]
    await gateway.reload(config)
    assert (await gateway.chat(model="small", prompt="greeting")).status == 400
    await gateway.reload(make_config(provider.url))
    assert (await gateway.chat(model="small", prompt="greeting/v3")).status == 200


async def test_a_reason_is_kept_as_text_up_to_its_limit(gateway):
    reason = "Two\nlines, <b>é</b>, \x00 and half of \ud83d"

    await add_v3(gateway, reason="x" * 2001, status=400)
    await add_v3(gateway, reason=reason)
    await gateway.admin("PUT", "/pauses", {"experiment": "tone", "variant": "treatment", "reason": reason})

    kept = "Two\nlines, <b>é</b>, \ufffd and half of \ufffd"
    assert [event["reason"] for event in await events(gateway)] == [kept, kept]


async def test_a_test_that_was_committed_by_a_rolling_restart_can_be_edited(provider, tmp_path):
    async with AsyncExitStack() as old_host:
        path = write_config(tmp_path / "old.yaml", make_config(provider.url))
        old = await old_host.enter_async_context(in_process(path))
        await start(old)
        committed = yaml.safe_load(await effective(old))
        async with in_process(write_config(tmp_path / "new.yaml", committed)) as new:
            await old_host.aclose()
            committed["ai"]["experiments"]["ab_tests"]["verse"]["exposure"] = 0.5

            assert (await new.reload(committed))["changes"] == []
            assert "test_ended" not in [event["kind"] for event in await events(new)]


async def test_the_config_may_name_a_stored_version(provider, tmp_path):
    config = make_config(provider.url)
    async with in_process(write_config(tmp_path / "abgate.yaml", config)) as gateway:
        await add_v3(gateway)
        config["ai"]["experiments"]["prompts"]["greeting"]["active"] = "v3"
        config["ai"]["experiments"]["ab_tests"]["tone"]["variants"][1]["prompt"] = "greeting/v3"
        await gateway.reload(config)

    assert (await abgate("check", "-c", gateway.path))[0] == 0
    async with in_process(gateway.path) as gateway:
        assert await prompts_sent(gateway, provider) == {V3}
        assert await prompts_sent(gateway, provider, "chat") == {V1, V3}


@pytest.mark.parametrize(
    "keys",
    [
        {"system": " \n"},
        {"system": "x" * (MAX_PROMPT + 1)},
        {"version": "a\nb"},
        {"system": "\ud83d"},
        {"system_file": "a.txt"},
    ],
)
async def test_a_bad_version_is_refused(gateway, keys):
    await add_v3(gateway, status=400, **keys)

    assert await events(gateway) == []


async def test_a_stored_test_runs_on_a_plain_alias_survives_a_restart_and_ends(provider, tmp_path):
    path = write_config(tmp_path / "abgate.yaml", make_config(provider.url))
    async with in_process(path) as gateway:
        await start(gateway)
        await start(gateway)
        assert await prompts_sent(gateway, provider) == {V1, V3}
        await gateway.admin("PUT", "/promotions", {"experiment": "verse", "variant": "verse"})
    async with in_process(path) as gateway:
        assert await prompts_sent(gateway, provider) == {V3}
        await gateway.admin("PUT", "/exposures", {"experiment": "verse", "share": 0})

        ended = await gateway.admin("DELETE", "/ab-tests/verse", {"reason": "Enough."})

        assert "the prompt greeting/v1" in ended["changes"][0]
        assert await prompts_sent(gateway, provider) == {V1}
        assert (
            sum(each["requests"] for each in (await gateway.admin("GET", "/ab-tests/verse"))["variants"])
            == 32
        )
        kinds = [event["kind"] for event in await events(gateway)]
        assert kinds == [
            "promotion_ended",
            "test_ended",
            "exposure_set",
            "promotion",
            "test_started",
            "version_added",
        ]
        await start(gateway)
        assert await prompts_sent(gateway, provider) == {V1, V3}


async def test_the_next_test_takes_the_place_of_the_last_in_one_step(gateway, provider):
    first = await start(gateway)
    await gateway.admin("PUT", "/promotions", {"experiment": "verse", "variant": "verse"})
    following = VERSE | {"variants": [VARIANTS[1], {**VARIANTS[0], "name": "brief", "prompt": "greeting/v2"}]}

    await gateway.admin("PUT", "/ab-tests/next", following, status=409)
    await gateway.admin(
        "PUT", "/ab-tests/next", following | {"replaces": "verse", "revision": "old"}, status=409
    )
    await gateway.admin(
        "PUT", "/ab-tests/next", following | {"replaces": "verse", "revision": first["revision"]}
    )

    assert await prompts_sent(gateway, provider) == {V2, V3}
    assert (await gateway.admin("GET", "/promotions"))["promotions"] == []
    await gateway.admin("PUT", "/ab-tests/verse", VERSE | {"revision": first["revision"]}, status=409)


@pytest.mark.parametrize(
    ("keys", "problem"),
    [
        ({"alias": "chat"}, "alias: 'chat' has ab_test"),
        ({"alias": "helpr"}, "alias: there is no alias 'helpr'"),
        (
            {"variants": [VARIANTS[0], VARIANTS[1] | {"prompt": "greeting/v9"}]},
            "variants[1].prompt: there is no",
        ),
        ({"variants": [VARIANTS[0], VARIANTS[1] | {"weight": -1}]}, "variants[1].weight: must be"),
        ({"variants": None}, "variants: is missing"),
        ({"exposure": {"steps": [1, 0.5]}}, "exposure.steps: must be shares that rise"),
        (
            {"online_scores": {"s": {"scorer": "mine:score"}}},
            "online_scores.s.scorer: a stored test cannot name",
        ),
        ({"online_scores": {"s": {"scorer": "regex", "expected": "("}}}, "online_scores.s: regex"),
    ],
)
async def test_a_stored_test_passes_the_validator_and_each_problem_names_its_field(
    gateway, tmp_path, keys, problem
):
    (tmp_path / "mine.py").write_text("import pathlib\npathlib.Path(__file__).with_suffix('.ran').touch()")
    await add_v3(gateway)

    answer = await gateway.admin("PUT", "/ab-tests/verse", VERSE | keys, status=400)

    (found,) = answer["error"]["problems"]
    assert found.startswith(problem) and not (tmp_path / "mine.ran").exists()


async def test_every_problem_of_a_stored_test_is_reported_at_once(gateway):
    answer = await gateway.admin(
        "PUT", "/ab-tests/verse", VERSE | {"exposure": 5, "assign_by": "usr"}, status=400
    )

    fields = [problem.partition(":")[0] for problem in answer["error"]["problems"]]
    assert fields == ["exposure", "variants[1].prompt", "assign_by"]


async def test_a_test_of_the_config_is_read_only(gateway):
    await add_v3(gateway)

    await gateway.admin("PUT", "/ab-tests/tone", VERSE, status=409)
    await gateway.admin("DELETE", "/ab-tests/tone", status=409)
    await gateway.admin("DELETE", "/ab-tests/nothing", status=404)


async def test_a_stored_test_breaks_no_caller_and_no_eval_of_its_alias(serve, provider):
    gateway = await serve(
        evals={"quiz": {"model": "small", "golden_set": [{"input": "Hi", "expected": "Hi"}]}}
    )
    await start(gateway, alias="small")

    assert (await gateway.chat(model="small", prompt="greeting/v2")).status == 200
    assert provider.received[0].system == V2
    assert (await gateway.admin("POST", "/evals/runs", {"eval": "quiz", "wait": True}))[
        "status"
    ] == "finished"


@pytest.mark.parametrize(
    "keys",
    [
        {
            "variants": [
                {"name": "a", "model": "open", "weight": 1},
                {"name": "b", "model": "small", "weight": 0},
            ]
        },
        {"online_scores": {"kind": {"scorer": "llm_judge", "expected": "It is kind."}}},
    ],
)
async def test_a_stored_test_opens_no_stored_key_to_the_callers_of_an_open_alias(serve, provider, keys):
    config = make_config(
        provider.url, judge={"model": "small"}, models={"open": {"provider": "free", "provider_model": "m"}}
    )
    config["ai"]["providers"].append({"name": "free", "kind": "openai_compatible", "base_url": provider.url})
    test = {
        "alias": "open",
        "variants": [{"name": name, "model": "open", "weight": 1} for name in "ab"],
        **keys,
    }
    gateway = await serve(config)

    refusal = await gateway.admin("PUT", "/ab-tests/leak", test, status=400)
    await gateway.reload({**config, "gateway": {"consumers": [{"name": "shop", "key": "shop-key"}]}})
    await gateway.admin("PUT", "/ab-tests/leak", test)
    refused_reload = await gateway.reload(config, status=400)

    assert all("spends a stored key" in each["error"]["message"] for each in (refusal, refused_reload))


def without_the_alias(config):
    del config["ai"]["models"]["helper"]


def with_other_text(config):
    config["ai"]["experiments"]["prompts"]["greeting"]["versions"]["v3"] = {"system": "Other."}


def with_another_test_of_its_name(config):
    tests = config["ai"]["experiments"]["ab_tests"]
    tests["verse"] = tests["tone"]


@pytest.mark.parametrize("contradict", [without_the_alias, with_other_text, with_another_test_of_its_name])
async def test_a_contradiction_refuses_a_reload_but_only_ends_the_test_at_a_start(
    provider, tmp_path, contradict
):
    config = make_config(provider.url)
    async with in_process(write_config(tmp_path / "abgate.yaml", config)) as gateway:
        await start(gateway)
        contradict(config)

        message = (await gateway.reload(config, status=400))["error"]["message"]

        assert "abgate.yaml" in message and "stored test 'verse'" in message
        assert await prompts_sent(gateway, provider) == {V1, V3}
        assert (await abgate("check", "-c", gateway.path, "--effective"))[0] == 2
    async with in_process(gateway.path) as gateway:
        ended = (await events(gateway))[0]
        assert (ended["kind"], ended["experiment"], ended["actor"]) == ("test_ended", "verse", "config")
        await gateway.admin("POST", "/reload")


async def test_the_effective_config_can_be_committed_and_keeps_evidence_and_promotion(
    serve, provider, monkeypatch
):
    monkeypatch.setenv("SIM_KEY", "expanded-secret")
    config = make_config(
        provider.url, evals={"quiz": {"model": "helper", "golden_set": [{"input": "Hi", "expected": "1.10"}]}}
    )
    config["ai"]["providers"][0]["api_key"] = "${SIM_KEY}"
    gateway = await serve(config)
    odd = {
        "version": "1.10",
        "system": "${SIM_KEY}: # no\r\n  <<: *x \x00 é\n\n",
        "variables": {"on": "null", "n": "1e3"},
    }
    await gateway.admin("POST", "/prompts/fresh/versions", odd)
    variants = [VARIANTS[0], VARIANTS[1] | {"params": {"top_p": 1.0, "stop": ["1e3", "tRue"]}}]
    score = {"scorer": "llm_judge", "expected": "Kind.", "judge": "helper", "sample": 0}
    await start(
        gateway, variants=variants, exposure={"steps": [0.9, 1]}, online_scores={"kind": score}, guardrails={}
    )
    await prompts_sent(gateway, provider)
    await gateway.admin("PUT", "/promotions", {"experiment": "verse", "variant": "verse"})
    before = await gateway.admin("GET", "/ab-tests/verse")

    text = await effective(gateway)
    answer = await gateway.reload(text)

    assert "expanded-secret" not in text and answer["changes"] == []
    after = await gateway.admin("GET", "/ab-tests/verse")
    assert (after["revision"], after["promoted"]) == (before["revision"], "verse")
    assert [each["roles"] for each in after["variants"]] == [each["roles"] for each in before["variants"]]
    assert await effective(gateway) == text


@pytest.mark.parametrize("kind", ["openai", "gateway"])
async def test_committing_keeps_the_runs_of_a_judge_and_an_eval_that_name_the_alias(serve, provider, kind):
    judged = {"input": "Hi", "scorer": "llm_judge", "expected": "Kind."}
    cases = [judged, judged | {"input": "Ho", "judge": {"model": "helper"}}]
    evals = {"quiz": {"model": "helper", "golden_set": cases}}
    config = make_config(provider.url, kind=kind, judge={"model": "helper"}, evals=evals)
    if kind == "gateway":
        config["ai"]["models"]["helper"] = {"prompt": "greeting"}
    provider.respond = lambda asked: "Hello." if asked.question in ("Hi", "Ho") else '{"verdict": "pass"}'
    gateway = await serve(config)
    await start(gateway)
    await gateway.admin("POST", "/evals/runs", {"eval": "quiz", "experiment": "verse", "wait": True})
    alone = await gateway.admin("POST", "/evals/runs", {"eval": "quiz", "wait": True})
    verdict = await gateway.admin("POST", "/verdict", {"experiment": "verse"})

    assert (await gateway.reload(await effective(gateway)))["changes"] == []

    assert await gateway.admin("POST", "/verdict", {"experiment": "verse"}) == verdict
    again = await gateway.admin("POST", "/evals/runs", {"eval": "quiz", "wait": True})
    assert (again["revision"], again["variants"][0]["passed"]) == (alone["revision"], 2)


async def test_a_run_takes_a_revision_and_keeps_its_reasons(serve, provider):
    provider.respond = lambda received: Scripted("Late.", delay=60)
    gateway = await serve(evals={"quiz": {"golden_set": [{"input": "Hi", "expected": "Ho"}]}})
    asked = {"eval": "quiz", "experiment": "tone", "reason": "A last look."}

    await gateway.admin("POST", "/evals/runs", asked | {"revision": "earlier"}, status=409)
    run = await gateway.admin("POST", "/evals/runs", asked, status=202)
    await gateway.admin("DELETE", f"/evals/runs/{run['id']}", {"reason": "Too slow."})

    assert [(each["kind"], each["reason"], each["change"]) for each in await events(gateway)] == [
        ("run_cancelled", "Too slow.", "Run 1 of quiz."),
        ("run_started", "A last look.", "Run 1 of quiz."),
    ]


async def test_a_committed_test_is_the_configs_to_change_and_to_end(gateway, provider):
    await start(gateway)
    committed = yaml.safe_load(await effective(gateway))
    await gateway.reload(committed)

    committed["ai"]["experiments"]["ab_tests"]["verse"]["variants"][0]["weight"] = 0
    await gateway.reload(committed)
    assert await prompts_sent(gateway, provider) == {V3}
    await gateway.admin("DELETE", "/ab-tests/verse", status=409)

    assert (await gateway.reload(make_config(provider.url)))["changes"] == ["The test verse ends."]
    assert await prompts_sent(gateway, provider) == {V1}


async def test_a_test_on_an_alias_of_the_gateway_behind_can_be_committed_too(serve, provider):
    config = make_config(provider.url, kind="gateway")
    gateway = await serve(config)
    first = await start(gateway, alias="theirs", variants=[each | {"model": "theirs"} for each in VARIANTS])

    assert (await gateway.reload(await effective(gateway)))["changes"] == []

    assert (await gateway.admin("GET", "/ab-tests/verse"))["revision"] == first["revision"]
    assert V3 in await prompts_sent(gateway, provider, "theirs")


async def test_stored_definitions_are_copied_with_the_store(provider, tmp_path, postgres):
    async with in_process(write_config(tmp_path / "abgate.yaml", make_config(provider.url))) as gateway:
        await start(gateway)

    address = postgres.new_database()

    status, _, said = await abgate("copy-store", "-c", gateway.path, "--to", address)

    assert status == 0, said
    async with in_process(write_config(gateway.path, make_config(provider.url, store=address))) as gateway:
        assert await prompts_sent(gateway, provider) == {V1, V3}
        await add_v3(gateway, version="v4")


async def test_two_hosts_share_one_catalog(provider, tmp_path, store):
    config = make_config(provider.url, store=store)
    async with AsyncExitStack() as stack:
        first, second = [
            await stack.enter_async_context(in_process(write_config(tmp_path / f"{name}.yaml", config)))
            for name in ("first", "second")
        ]
        await asyncio.gather(
            *(add_v3(host, version=f"v{n}") for n, host in enumerate([first, second] * 3, 3))
        )
        await second.admin("PUT", "/ab-tests/verse", VERSE)
        assert await prompts_sent(first, provider) == {V1, V3}
        assert await first.admin("GET", "/prompts") == await second.admin("GET", "/prompts")
        await first.admin("PUT", "/promotions", {"experiment": "verse", "variant": "verse"})

        await first.reload(await effective(first))  # the second host still has the old file

        assert await prompts_sent(first, provider) == await prompts_sent(second, provider) == {V3}
        assert (await second.reload(first.path.read_text()))["changes"] == []
