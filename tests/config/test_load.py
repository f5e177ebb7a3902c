import pytest
import yaml

from abgate.catalog.resolved import resolve
from abgate.config.problems import ConfigError, format_key
from abgate.loading import load_again, load_for_reading
from tests.config.example import EXAMPLE, SECRET, edited, line_with

LOCAL = "http://127.0.0.1:8000/v1"
CHAT = "chat: {ab_test: tone"


def test_the_example_loads_with_its_variables_files_and_paths(load, tmp_path):
    config = load(EXAMPLE)
    assert config.settings.gateway.consumers[0].key == f"{SECRET}-storefront_key"
    assert config.experiments.prompts["support"].versions["v2"].system == "Be brief."
    assert config.experiments.store == str(tmp_path / "abgate.db")
    assert config.routes.using_stored_keys == {"small", "rollout", "desk", "chat"}
    assert SECRET not in repr(config)


def test_paths_are_relative_to_the_file(load, tmp_path, monkeypatch):
    settings = load(EXAMPLE).settings
    monkeypatch.chdir("prompts")
    assert load_for_reading("../abgate.yaml").config.experiments.prompts == settings.ai.experiments.prompts


def test_names_and_texts_stay_as_typed(load):
    text = edited("expected: 366", "expected: 007", "active: v1", "active: 1.10", "v1: {", "1.10: {")
    experiments = load(text.replace("support/v1", "support/1.10")).experiments
    assert experiments.prompts["support"].active == "1.10"
    assert [case.expected for case in experiments.evals["basics"].golden_set] == ["007", "no"]


def test_params_are_typed_as_json_would_type_them(load):
    config = load(edited("temperature: 0.2", "a: 0.2, b: 5, c: true, d: null, e: no, f: 007, g: '5'"))
    params = config.experiments.ab_tests["tone"].variants[1].params
    assert params == {"a": 0.2, "b": 5, "c": True, "d": None, "e": "no", "f": "007", "g": "5"}


def test_variables_do_not_expand_in_prompts_cases_or_params(load):
    spots = ["You answer", "How many", "Which team"]
    replacements = [each for spot in spots for each in (spot, "${LOCAL_KEY} ${UNSET}")]
    replacements += ["temperature: 0.2", 'api_key: "${LOCAL_KEY}"', "shop: our shop", 'token: "${LOCAL_KEY}"']
    experiments = repr(load(edited(*replacements)).experiments)
    assert experiments.count("${LOCAL_KEY}") == 5
    assert "local_key" not in experiments


@pytest.mark.parametrize(
    ("old", "new", "key", "said"),
    [
        ("support/v1, weight: 5", "support/v1", "variants[0].weight", "missing from 'control'"),
        ("weight: 5, params", "params", "variants[1].weight", "missing from 'brief'"),
        ("weight: 0, ", "", "variants[2].weight", "missing from 'next'"),
        ("weight: 5}", "wieght: 5}", "variants[0].wieght", "did you mean 'weight'"),
        ("weight: 5}", "weight: 1e400}", "variants[0].weight", "must be a number"),
        ("weight: 5}", "weight: -1}", "variants[0].weight", "at least 0"),
        ("name: brief", "name: control", "variants[1].name", "duplicate"),
        ("name: brief", 'name: "br\\e[2Jief"', "variants[1].name", "control character"),
        ("brief, model: small", "brief, model: smal", "variants[1].model", "did you mean 'small'"),
        ("brief, model: small", "brief, model: SMALL", "variants[1].model", "did you mean 'small'"),
        ("judge: {model: small}", "judge: model:\xa0small", "judge", "no-break"),
        ("brief, model: small", "brief, model: chat", "variants[1].model", "cannot be nested"),
        ("support/v2, weight", "support/v3, weight", "variants[1].prompt", "no version of support"),
        ("temperature: 0.2", "stream: true", "params.stream", "belongs to the request"),
        ("  models:", "  modles:", "ai.modles", "did you mean 'models'"),
        ("    prompts:", "    prompt:", "experiments.prompt", "did you mean 'prompts'"),
        ("  versions:", "  version:", "support.version", "did you mean 'versions'"),
        ("    judge:", "    jugde:", "jugde", "did you mean 'judge'"),
        ("  pricing:", "  prices:", "ai.prices", "did you mean 'pricing'"),
        ("  online_scores:", "  online_score:", "online_score", "did you mean 'online_scores'"),
        ("desk: {provider:", "desk: {provder:", "desk.provder", "did you mean 'provider'"),
        ("desk: {", "desk: {routing_policy: cheap, ", "desk.routing_policy", "does not implement"),
        ("kind: openai_compatible", "kind: OpenAI", "providers[0].kind", "did you mean 'openai'"),
        ("name: local", "name: [local]", "providers[0].name", "must be text"),
        (CHAT, CHAT + ", prompt: support", "chat.ab_test", "ab_test and prompt are mutually exclusive"),
        (CHAT, CHAT + "s", "chat.ab_test", "did you mean 'tone'"),
        ("assign_by: user", "assign_by: users", "assign_by", "did you mean 'user'"),
        ("[basics, routing]", "[basic, routing]", "evals[0]", "did you mean 'basics'"),
        ("sample: 0.05", "sampel: 0.05", "calm.sampel", "did you mean 'sample'"),
        ("expected: no", "expcted: no", "golden_set[1].expcted", "did you mean 'expected'"),
        ("scorer: contains", "scorrer: contains", "golden_set[0].scorrer", "did you mean 'scorer'"),
        ('{input: "Is', '{inptu: "Is', "golden_set[1].inptu", "did you mean 'input'"),
        ("field: team", "feild: team", "scores.team", "did you mean 'field'"),
        ("dataset: questions", "datset: questions", "routing.datset", "did you mean 'dataset'"),
        ("support-v2.txt", "support-v3.txt", "v2.system_file", "support-v3.txt"),
        ("{system_file:", "{sytem_file:", "v2.sytem_file", "did you mean 'system_file'"),
        ("${LOCAL_KEY}", "${NOT_SET_ANYWHERE}", "api_key", "NOT_SET_ANYWHERE is not set"),
        ("${LOCAL_KEY}", "${LOCAL_KEY:-" + SECRET + "}", "api_key", "as ${NAME}"),
        ("${ABGATE_ADMIN_TOKEN}", "$ABGATE_ADMIN_TOKEN", "admin_token", "as ${NAME}"),
        ("${FEEDBACK_TOKEN}", "${ABGATE_ADMIN_TOKEN}", "feedback.token", "must differ"),
        ('token: "${FEEDBACK_TOKEN}"', f"token:{SECRET}", "feedback.token", "a plain space"),
        ("listen: 127.0.0.1:8080", "listen: http://127.0.0.1:8080", "listen", "HOST:PORT"),
        (LOCAL, f"http://me:{SECRET}@127.0.0.1/v1", "base_url", "no credentials"),
        (LOCAL, LOCAL + "/chat/completions", "base_url", "must end before"),
        (LOCAL, "http://localhost:8080/v1", "base_url", "leads back"),
        (LOCAL, "${NOT_SET_ANYWHERE}", "base_url", "is not set"),
        ("store: abgate.db", f"store: mysql://me:{SECRET}@db/x", "store", "postgresql://"),
    ],
)
def test_one_mistake_is_one_problem_at_its_line(problems, old, new, key, said):
    (problem,) = problems(edited(old, new))
    assert (problem.file, problem.line) == ("abgate.yaml", line_with(old, EXAMPLE))
    assert format_key(problem.key).endswith(key)
    assert said in problem.message


@pytest.mark.parametrize(
    ("removed", "said"),
    [
        ("judge: {model: small}", "llm_judge needs"),
        ("tiny-1: {input_per_million: 0.10, output_per_million: 0.40}", "price in ai.pricing for tiny-1"),
        ("calm: {scorer: llm_judge, expected: The answer is calm., sample: 0.05}", "entry in online_scores"),
    ],
)
def test_what_could_never_work_is_refused(problems, removed, said):
    (problem,) = problems(edited(removed, ""))
    assert said in problem.message


def test_a_cost_guardrail_needs_no_price_for_a_failover_or_a_shadow(load):
    config = load(edited("    tiny-2: {", "    other-1: {", "    gpt-4o-mini: {", "    other-2: {"))
    assert config.experiments.ab_tests["tone"].guardrails.max_cost_ratio == 2


def test_problems_of_every_stage_come_at_once_in_the_files_order(problems):
    mistakes = {
        "${STOREFRONT_KEY}": "${NOT_SET_ANYWHERE}",
        "weight: 9": "weight: most",
        "active: v1": "active: v9",
        "metric: thumbs": "assign_by: user",
        "scorer: contains": "scorer: contians",
        "min_cases": "min_case",
    }
    found = problems(edited(*[text for pair in mistakes.items() for text in pair]))
    assert [problem.line for problem in found] == [line_with(old, EXAMPLE) for old in mistakes]


def test_a_control_character_in_a_key_reaches_the_terminal_as_text(problems):
    (problem,) = problems(edited("desk:", '"de\\e[2Jsk":'))
    assert "de\\x1b[2Jsk" in str(problem)


def test_an_sdk_variable_that_points_at_this_gateway_is_a_loop(problems, monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", "http://127.0.0.1:8080/v1")
    (problem,) = problems(EXAMPLE)
    assert problem.message.startswith("OPENAI_BASE_URL leads back")


def test_a_provider_may_be_on_the_default_port_while_the_file_names_none(load):
    config = load(edited("listen: 127.0.0.1:8080", "", ":8000", ":8080"))
    assert config.routes.chain("desk", "key")[0].provider.base_url.port == 8080


def test_an_alias_of_the_gateway_behind_needs_only_its_prompt(load):
    config = load(edited("openai_compatible", "gateway", "provider: local, provider_model: tiny-1, pr", "pr"))
    assert config.routes.chain("desk", "key")[0].model == "desk"


@pytest.mark.parametrize("text", ["", "# nothing yet\n", "- a list\n", "words\n"])
def test_a_file_with_no_config_in_it_is_refused(problems, text):
    assert len(problems(text)) == 1


def test_thousands_of_problems_are_all_listed_and_the_first_have_hints(problems):
    aliases = "".join(f"    alias-{n}: {{provider: openai, provider_model: m}}\n" for n in range(2000))
    variants = "".join(f"          - {{name: v{n}, model: alais-{n}, weight: 1}}\n" for n in range(2000))
    tests = f"  experiments:\n    ab_tests:\n      t:\n        variants:\n{variants}"
    found = problems(f"ai:\n  models:\n{aliases}{tests}")
    assert len({problem.line for problem in found}) == 2000
    assert "did you mean 'alias-0'" in found[0].message


def test_rereading_takes_up_a_changed_prompt_file(load, tmp_path):
    config = load(EXAMPLE)
    (tmp_path / "prompts/support-v2.txt").write_bytes("Sé breve.\r\nDe verdad.\r\n".encode("utf-16"))
    assert (
        load_again(resolve(config, {}, {})).config.experiments.prompts["support"].versions["v2"].system
        == "Sé breve.\nDe verdad."
    )


def test_rereading_names_everything_that_needs_a_restart(load):
    config = load(EXAMPLE)
    load(edited(":8080", ":8081", "abgate.db", "other.db"))
    with pytest.raises(ConfigError, match="only with a restart") as raised:
        load_again(resolve(config, {}, {}))
    assert {format_key(each.key) for each in raised.value.problems} == {
        "gateway.listen",
        "ai.experiments.store",
    }


def test_a_mapping_whose_loader_guessed_a_type_is_refused_not_misread(problems):
    (problem,) = problems(yaml.safe_load(EXAMPLE))
    assert str(problem).endswith("golden_set[1].expected: must be text or a list; put it in quotes")
