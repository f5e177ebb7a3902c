"""The validator of prompts, tests and evals, wherever they were defined. It reads no file."""

from collections.abc import Mapping

from abgate.catalog.ab_test_checks import AbTestChecks
from abgate.catalog.references import EVALS, JUDGE, MODELS, PROMPTS, TESTS, References
from abgate.catalog.stored import StoredTest
from abgate.config.external import is_postgres
from abgate.config.load import Config
from abgate.config.problems import Findings, Key
from abgate.config.settings import EXPERIMENTS, Alias, Eval, Prompt, ScoreRule

_EXCLUDED_BY_TEST = ("failover", "canary", "routing_policy", "prompt")


def validate(config: Config, findings: Findings) -> None:
    """Report each reference that does not resolve, and whatever could never work."""
    _ConfigChecks(config, findings).run()


def validate_stored_test(config: Config, test: StoredTest, findings: Findings) -> None:
    """The checks of a test in the config, and those that only a stored one needs."""
    checks = AbTestChecks(config, findings, test.name, test.spec, (*TESTS, test.name))
    checks.run()
    checks.check_plain_alias(test.alias, (*checks.key, "alias"))
    for name, rule in test.spec.online_scores.items():
        if ":" in rule.scorer:
            message = "a stored test cannot name an import path; name a built-in or an installed scorer"
            findings.reject((*checks.key, "online_scores", name, "scorer"), message)


def check_stored_keys(
    config: Config, test: StoredTest, models: Mapping[Key, str], findings: Findings
) -> None:
    """Refuse each of `models` that spends a stored key, where anyone may call the test's alias."""
    gateway, using_stored_keys = config.settings.gateway, config.routes.using_stored_keys
    if gateway.consumers or gateway.allow_anonymous or test.alias in using_stored_keys:
        return
    for key, model in models.items():
        if model in using_stored_keys:
            message = (
                f"{model!r} spends a stored key, which the callers of {test.alias!r} may not; "
                "choose another model, or declare gateway.consumers"
            )
            findings.add((*TESTS, test.name, *key), message)


class _ConfigChecks(References):
    def run(self) -> None:
        experiments, findings = self.experiments, self.findings
        for name, alias in self.config.settings.ai.models.items():
            self._alias(name, alias)
        if "://" in experiments.store and not is_postgres(experiments.store):
            findings.add((*EXPERIMENTS, "store"), "must be an SQLite file's path, or a postgresql:// address")
        if experiments.admin_token and experiments.admin_token == experiments.feedback.token:
            message = "must differ from admin_token, or it opens every route"
            findings.add((*EXPERIMENTS, "feedback", "token"), message)
        for name, prompt in experiments.prompts.items():
            self._prompt(name, prompt)
        for name, test in experiments.ab_tests.items():
            AbTestChecks(self.config, findings, name, test, (*TESTS, name)).run()
        for name, spec in experiments.evals.items():
            self._eval(spec, (*EVALS, name))
        if experiments.judge:
            self.check_judge(experiments.judge, JUDGE)

    def _alias(self, name: str, alias: Alias) -> None:
        if not alias.ab_test:
            self.check_prompt(alias.prompt, (*MODELS, name, "prompt"))
            return
        key = (*MODELS, name, "ab_test")
        self.findings.refer(key, "A/B test", alias.ab_test, self.experiments.ab_tests, declared_at=TESTS)
        for other in _EXCLUDED_BY_TEST:
            if other in self.config.alias_keys[name]:
                self.findings.add(key, f"ab_test and {other} are mutually exclusive; the variants decide")

    def _prompt(self, name: str, prompt: Prompt) -> None:
        key = (*PROMPTS, name)
        if "/" in name:
            self.findings.add(key, "a prompt's name cannot hold '/', which sets off its version")
        versions = (*key, "versions")
        self.findings.refer((*key, "active"), "version", prompt.active, prompt.versions, declared_at=versions)

    def _eval(self, spec: Eval, key: Key) -> None:
        self.check_prompt(spec.prompt, (*key, "prompt"))
        self.check_params(spec.params, key)
        if spec.model:
            self.check_plain_alias(spec.model, (*key, "model"))
        for place, rule in score_rules(spec).items():
            if rule.scorer == "llm_judge" and rule.own_judge:
                self.check_judge(rule.own_judge, (*key, *place, "judge"))


def score_rules(spec: Eval) -> dict[Key, ScoreRule]:
    """Every rule that an eval or one of its inline cases gives, by its key within the eval."""
    rules: dict[Key, ScoreRule] = {("scores", name): rule for name, rule in spec.scores.items()}
    if spec.scorer and spec.dataset:
        rules[()] = ScoreRule(scorer=spec.scorer)
    for index, case in enumerate(spec.golden_set):
        if scorer := case.scorer or spec.scorer:
            rules["golden_set", index] = ScoreRule(scorer=scorer, options=case.options)
        rules |= {("golden_set", index, "scores", name): rule for name, rule in case.scores.items()}
    return rules
