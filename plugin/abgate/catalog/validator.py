"""The validator of prompts, tests and evals, wherever they were defined. It reads no file."""

from collections.abc import Mapping
from dataclasses import dataclass

from abgate.catalog.stored import StoredTest
from abgate.config.gateway_checks import HEADER_NAME, check_unique, check_weights
from abgate.config.load import Config
from abgate.config.outside import is_postgres
from abgate.config.problems import Findings, Key
from abgate.config.settings import EXPERIMENTS, AbTest, Ai, Alias, Eval, Experiments, OnlineScore
from abgate.errors import suggest
from abgate_hooks.proxy.routes import Routes

_ASSIGN_BY = ("request_id", "user", "conversation", "consumer")
_EXCLUDED_BY_TEST = ("failover", "canary", "routing_policy", "prompt")
_NOT_PARAMS = ("model", "messages", "input", "stream", "stream_options")
_MODELS: Key = ("ai", "models")
_PROMPTS, _TESTS, _EVALS, _JUDGE = (
    (*EXPERIMENTS, name) for name in ("prompts", "ab_tests", "evals", "judge")
)


def validate(config: Config, findings: Findings) -> None:
    """Report each reference that does not resolve, and whatever could never work."""
    _Validator.of(config, findings).run()


def validate_stored_test(config: Config, test: StoredTest, findings: Findings) -> None:
    """The checks of a test in the config, and those that keep it from reaching further than its alias."""
    key = key_of_test(test.name)
    validator = _Validator.of(config, findings)
    validator.check_test(test.spec, key)
    validator.check_plain_alias(test.alias, (*key, "alias"))
    for name, rule in test.spec.online_scores.items():
        if ":" in rule.scorer:
            message = "a stored test cannot name an import path; name a built-in or an installed scorer"
            findings.reject((*key, "online_scores", name, "scorer"), message)


def check_stored_keys(
    config: Config, test: StoredTest, models: Mapping[Key, str], findings: Findings
) -> None:
    """Refuse each of `models` that spends a stored key, where anyone may call the test's alias."""
    gateway, keyed = config.settings.gateway, config.routes.keyed
    if gateway.consumers or gateway.allow_anonymous or test.alias in keyed:
        return
    for key, model in models.items():
        if model in keyed:
            message = (
                f"{model!r} spends a stored key, which the callers of {test.alias!r} may not; "
                "choose another model, or declare gateway.consumers"
            )
            findings.add((*key_of_test(test.name), *key), message)


def names_undeclared_prompts(config: Config) -> bool:
    """Whether the config can be valid only with the help of stored versions."""
    ai = config.settings.ai
    if ai.experiments is None:
        return False
    prompts = ai.experiments.prompts
    variants = (variant for test in ai.experiments.ab_tests.values() for variant in test.variants)
    named = {
        each.prompt
        for users in (ai.models.values(), variants, ai.experiments.evals.values())
        for each in users
    }
    named |= {f"{name}/{prompt.active}" for name, prompt in prompts.items()}
    declared = {f"{name}/{version}" for name, prompt in prompts.items() for version in prompt.versions}
    return bool(named - declared - prompts.keys() - {None})


def key_of_test(name: str) -> Key:
    return (*_TESTS, name)


@dataclass(frozen=True)
class _Validator:
    ai: Ai
    experiments: Experiments
    routes: Routes
    findings: Findings
    alias_keys: Mapping[str, frozenset[str]]  # as the file gave them, with a host's own
    foreign_aliases: bool  # whether a host, or a gateway behind, knows aliases that the file does not

    @classmethod
    def of(cls, config: Config, findings: Findings) -> "_Validator":
        ai = config.settings.ai
        experiments = ai.experiments or Experiments()
        return cls(ai, experiments, config.routes, findings, config.alias_keys, config.has_foreign_aliases)

    def run(self) -> None:
        experiments, findings = self.experiments, self.findings
        for name, alias in self.ai.models.items():
            self._alias(name, alias)
        if "://" in experiments.store and not is_postgres(experiments.store):
            findings.add((*EXPERIMENTS, "store"), "must be an SQLite file's path, or a postgresql:// address")
        if experiments.admin_token and experiments.admin_token == experiments.feedback.token:
            message = "must differ from admin_token, or it opens every route"
            findings.add((*EXPERIMENTS, "feedback", "token"), message)
        for name, prompt in experiments.prompts.items():
            key = (*_PROMPTS, name)
            if "/" in name:
                findings.add(key, "a prompt's name cannot hold '/', which sets off its version")
            findings.refer(
                (*key, "active"), "version", prompt.active, prompt.versions, declared_at=(*key, "versions")
            )
        for name, test in experiments.ab_tests.items():
            self.check_test(test, (*_TESTS, name))
        for name, spec in experiments.evals.items():
            self._eval(spec, (*_EVALS, name))
        if experiments.judge:
            self.check_plain_alias(experiments.judge.model, (*_JUDGE, "model"))
            self._params(experiments.judge.params, _JUDGE)

    def _alias(self, name: str, alias: Alias) -> None:
        if not alias.ab_test:
            self._prompt(alias.prompt, (*_MODELS, name, "prompt"))
            return
        key = (*_MODELS, name, "ab_test")
        self.findings.refer(key, "A/B test", alias.ab_test, self.experiments.ab_tests, declared_at=_TESTS)
        for other in _EXCLUDED_BY_TEST:
            if other in self.alias_keys[name]:
                self.findings.add(key, f"ab_test and {other} are mutually exclusive; the variants decide")

    def check_test(self, test: AbTest, key: Key) -> None:
        findings, variants = self.findings, (*key, "variants")
        if len(test.variants) < 2:
            findings.add(variants, "a test needs at least two variants")
        else:
            check_weights(findings, variants, "variant", [variant.weight for variant in test.variants])
        check_unique(findings, variants, "name", (variant.name for variant in test.variants))
        for index in range(len(test.variants)):
            self._variant(test, index, key)
        source, _, header = test.assign_by.partition(":")
        if test.assign_by not in _ASSIGN_BY and not (
            source == "header" and HEADER_NAME.fullmatch(header.strip())
        ):
            hint = suggest(test.assign_by.lower(), (*_ASSIGN_BY, "header:NAME"))
            findings.add((*key, "assign_by"), f"{test.assign_by!r} is not known; {hint}")
        for index, name in enumerate(test.evals):
            findings.refer((*key, "evals", index), "eval", name, self.experiments.evals, declared_at=_EVALS)
        for name, rule in test.online_scores.items():
            self._online_score(rule, (*key, "online_scores", name))
        if test.guardrails and test.guardrails.max_cost_ratio and (unpriced := self._unpriced(test)):
            message = f"needs a price in ai.pricing for {', '.join(unpriced)}"
            findings.add((*key, "guardrails", "max_cost_ratio"), message, judged_from=[("ai", "pricing")])

    def _variant(self, test: AbTest, index: int, test_key: Key) -> None:
        variant, key, add = test.variants[index], (*test_key, "variants", index), self.findings.add
        self.check_plain_alias(variant.model, (*key, "model"))
        self._prompt(variant.prompt, (*key, "prompt"))
        self._params(variant.params, key)
        alias = self.ai.models.get(variant.model)
        if variant.replace_system and not variant.prompt and not (alias and alias.prompt):
            prompts = (*key, "prompt"), (*_MODELS, variant.model, "prompt")
            add((*key, "replace_system"), "needs a prompt to replace the caller's", judged_from=prompts)
        if not variant.shadow:
            return
        if index == 0:
            add((*key, "shadow"), "the first variant is the control, which shadows are compared with")
        elif not test.online_scores:
            message = "needs an entry in online_scores, or nothing would read the shadow's answers"
            add((*key, "shadow"), message, judged_from=[(*test_key, "online_scores")])
        elif not test.variants[0].weight:
            message = "copies the control's requests, so the control needs a weight above 0"
            add((*key, "shadow"), message, judged_from=[(*test_key, "variants", 0, "weight")])

    def _online_score(self, rule: OnlineScore, key: Key) -> None:
        judge = self.experiments.judge
        if rule.scorer == "llm_judge" and not judge:
            message = "llm_judge needs ai.experiments.judge to name the model that grades"
            self.findings.add((*key, "scorer"), message, judged_from=[_JUDGE])

    def _eval(self, spec: Eval, key: Key) -> None:
        self._prompt(spec.prompt, (*key, "prompt"))
        self._params(spec.params, key)
        if spec.model:
            self.check_plain_alias(spec.model, (*key, "model"))

    def check_plain_alias(self, name: str, key: Key) -> None:
        if nested := self.alias_keys.get(name, frozenset()) & {"ab_test", "routing_policy"}:
            message = f"{name!r} has {min(nested)}; name a plain alias, since experiments cannot be nested"
            self.findings.add(key, message)
        elif not self.foreign_aliases:
            self.findings.refer(key, "alias", name, self.ai.models, declared_at=_MODELS)

    def _prompt(self, reference: str | None, key: Key) -> None:
        if not reference:
            return
        name, pinned, version = reference.partition("/")
        prompts, refer = self.experiments.prompts, self.findings.refer
        refer(key, "prompt", name, prompts, declared_at=_PROMPTS)
        if pinned and name in prompts:
            versions = (*_PROMPTS, name, "versions")
            refer(key, f"version of {name} called", version, prompts[name].versions, declared_at=versions)

    def _params(self, params: Mapping[str, object], key: Key) -> None:
        for name in _NOT_PARAMS:
            if name in params:
                self.findings.add((*key, "params", name), "belongs to the request, and cannot be set here")

    def _unpriced(self, test: AbTest) -> list[str]:
        """The guardrail can do without the price of a failover, or of a variant that serves no caller."""
        models = set()
        for variant in (each for each in test.variants if each.weight):
            if route := self.routes.by_alias.get(variant.model):
                models |= {chain[0].model for chain, _ in route.weighted}
            elif self.foreign_aliases and (self.routes.gateway or not self.ai.pricing):
                models.add(variant.model)  # a host may know it by another name, but not price it from nothing
        return sorted(model for model in models if model and model not in self.ai.pricing)
