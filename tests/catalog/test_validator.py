import pytest

from abgate.config.problems import ConfigError, format_key
from abgate.loading import load_catalog
from tests.harness import make_config

URL = "http://127.0.0.1:9/v1"
METRICS = {"resolved": {"per_unit": "any"}}
JUDGED = {"scorer": "llm_judge", "expected": "It is kind."}


def goal(margin, saves="cost"):
    return {"not_worse_by": margin, "saves": saves}


def problems(config):
    with pytest.raises(ConfigError) as raised:
        load_catalog(config)
    return [
        (format_key(each.key).removeprefix("ai.experiments.ab_tests.tone."), each.message)
        for each in raised.value.problems
    ]


@pytest.mark.parametrize(
    ("keys", "key", "words"),
    [
        ({"metric": "resolved", "goal": goal(0.02)}, "goal.not_worse_by", "such as 5%"),
        ({"guardrails": {"max_harm": {"resolved": 0.1}}}, "guardrails.max_harm.resolved", "such as 5%"),
        ({"goal": goal(5)}, "goal.not_worse_by", "anything is within 5"),
        ({"guardrails": {"max_harm": {"thumbs": 1}}}, "guardrails.max_harm.thumbs", "between 0 and 1"),
        ({"goal": goal("a bit")}, "goal.not_worse_by", "not a margin"),
        ({"goal": goal("-5%")}, "goal.not_worse_by", "not a margin"),
        ({"guardrails": {"max_harm": {"thumbs": "150%"}}}, "guardrails.max_harm.thumbs", "not a margin"),
        ({"metric": "resolved", "assign_by": "conversation"}, "metric", "cannot name a conversation"),
        (
            {"assign_by": "conversation", "guardrails": {"max_harm": {"resolved": "5%"}}},
            "guardrails.max_harm.resolved",
            "cannot name a conversation",
        ),
        ({"exposure": {"steps": [0.5, 0.1]}}, "exposure.steps", "rise"),
        ({"exposure": {"steps": []}}, "exposure.steps", "rise"),
        ({"exposure": {"steps": [0.1, 50]}}, "exposure.steps[1]", "at most 1"),
        ({"exposure": 10}, "exposure", "at most 1"),
        (
            {"online_scores": {"resolved": {"scorer": "contains", "expected": "x"}}},
            "online_scores.resolved",
            "rename",
        ),
        (
            {"online_scores": {"kind": {**JUDGED, "judge": "smal"}}},
            "online_scores.kind.judge.model",
            "'small'",
        ),
        (
            {"online_scores": {"kind": {**JUDGED, "judge": "chat"}}},
            "online_scores.kind.judge.model",
            "nested",
        ),
    ],
)
def test_a_test_that_could_never_decide_rightly_is_refused(keys, key, words):
    ((found_key, message),) = problems(make_config(URL, test=keys, metrics=METRICS))

    assert found_key == key and words in message


def test_a_margin_in_stars_cannot_promote_on_a_pass_rate():
    evals = {"quiz": {"golden_set": [{"input": "Hello", "scorer": "contains", "expected": "Hi"}]}}
    keys = {"metric": "stars", "goal": goal(0.5)}

    ((key, message),) = problems(make_config(URL, test=keys, evals=evals, auto_promotion={}))

    assert key == "goal.not_worse_by" and "pass rate" in message
    assert load_catalog(make_config(URL, test=keys, evals=evals, auto_promotion={"evidence": "both"}))


def test_saving_cost_needs_prices_and_saving_time_does_not():
    config = make_config(URL, test={"goal": goal("5%")})
    del config["ai"]["pricing"]
    assert problems(config) == [("goal.saves", "needs a price in ai.pricing for smol")]

    config["ai"]["experiments"]["ab_tests"]["tone"]["goal"] = goal("5%", "latency")
    assert load_catalog(config).test("tone").spec.goal.saves == "latency"


@pytest.mark.parametrize("assign_by", ["user", "consumer", "header:X-Account", "request_id"])
def test_an_outcome_may_decide_wherever_the_application_knows_the_unit(assign_by):
    keys = {
        "metric": "resolved",
        "assign_by": assign_by,
        "goal": goal("5%"),
        "guardrails": {"max_harm": {"thumbs": 0.05}},
    }

    assert load_catalog(make_config(URL, test=keys, metrics=METRICS)).test("tone").spec.metric == "resolved"


def test_a_test_whose_own_judge_spends_a_key_is_guarded_like_that_key():
    config = make_config(URL, test={"online_scores": {"kind": {**JUDGED, "judge": "grader"}}})
    config["ai"]["providers"].append({"name": "free", "kind": "openai_compatible", "base_url": URL})
    config["ai"]["models"]["grader"] = dict(config["ai"]["models"]["small"])
    config["ai"]["models"]["small"]["provider"] = "free"

    assert load_catalog(config).config.routes.using_stored_keys == {"helper", "grader", "chat"}
