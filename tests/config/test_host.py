import pytest

from abgate.config.problems import format_key
from tests.config.example import edited

POLICY = ("    desk:", "    cheapest: {routing_policy: by-price}\n    desk:")
BEDROCK = (
    *("  providers:\n", "  providers:\n    - {name: aws, kind: bedrock, base_url: 'http://127.0.0.1:9'}\n"),
    *("    desk:", "    big: {provider: aws, provider_model: large}\n    desk:"),
)


def test_the_hosts_own_keys_are_left_alone_only_when_embedded(load, problems):
    text = edited(*POLICY, "ai:\n", "listeners: !include more.yaml\nai:\n  guardrails: {pii: true}\n")
    assert "tone" in load(text, embedded=True).experiments.ab_tests
    refused = {format_key(problem.key) for problem in problems(text)}
    assert refused == {"listeners", "ai.guardrails", "ai.models.cheapest.routing_policy"}


@pytest.mark.parametrize("host_calls_models", [False, True])
@pytest.mark.parametrize(
    ("old", "new", "said"),
    [
        (
            "{ab_test: tone",
            "{routing_policy: by-price, ab_test: tone",
            "routing_policy are mutually exclusive",
        ),
        ("{ab_test: tone", "{failover: [small], ab_test: tone", "failover are mutually exclusive"),
        ("brief, model: small", "brief, model: cheapest", "cannot be nested"),
        ("assign_by", "asign_by", "did you mean 'assign_by'"),
    ],
)
def test_the_rules_of_experiments_still_hold(problems, old, new, said, host_calls_models):
    (problem,) = problems(edited(*POLICY, old, new), embedded=True, host_calls_models=host_calls_models)
    assert said in problem.message


def test_a_provider_that_only_the_host_understands_is_never_called(load):
    config = load(edited(*BEDROCK), embedded=True)
    assert config.routes.chain("big", "key") == ()
    assert config.routes.chain("small", "key")


def test_it_is_a_problem_once_abgate_would_have_to_call_it(load, problems):
    text = edited(*BEDROCK, "judge: {model: small}", "judge: {model: big}")
    (problem,) = problems(text, embedded=True)
    assert format_key(problem.key) == "ai.providers[0].kind"
    assert load(text, embedded=True, host_calls_models=True).experiments.judge.model == "big"


def test_a_host_may_keep_its_aliases_elsewhere(load):
    variants = [{"name": name, "model": f"theirs-{name}", "weight": 1} for name in "ab"]
    ai = {"models": {"chat": {"ab_test": "t"}}, "experiments": {"ab_tests": {"t": {"variants": variants}}}}
    assert load({"ai": ai}, embedded=True).experiments.ab_tests["t"].variants[1].model == "theirs-b"


def test_an_alias_given_twice_cannot_silently_lose_its_test(problems):
    text = edited("    chat:", "    chat: {provider: local, provider_model: tiny-1}\n    chat:")
    (problem,) = problems(text, embedded=True, host_calls_models=True)
    assert "given twice" in problem.message
