"""Checks of the aliases, prompts and params that tests, evals and judges name."""

from collections.abc import Mapping
from dataclasses import dataclass

from abgate.config.load import Config
from abgate.config.problems import Findings, Key
from abgate.config.settings import EXPERIMENTS, Experiments, Judge

MODELS: Key = ("ai", "models")
PROMPTS, TESTS, EVALS, JUDGE = ((*EXPERIMENTS, name) for name in ("prompts", "ab_tests", "evals", "judge"))

NOT_PARAMS = ("model", "messages", "input", "stream", "stream_options")


@dataclass(frozen=True)
class References:
    config: Config
    findings: Findings

    @property
    def experiments(self) -> Experiments:
        return self.config.settings.ai.experiments or Experiments()

    def check_plain_alias(self, name: str, key: Key) -> None:
        if self.config.is_passed_through(name):
            return
        if nested := self.config.alias_keys.get(name, frozenset()) & {"ab_test", "routing_policy"}:
            message = f"{name!r} has {min(nested)}; name a plain alias, since experiments cannot be nested"
            self.findings.add(key, message)
        elif not self.config.has_foreign_aliases:
            self.findings.refer(key, "alias", name, self.config.settings.ai.models, declared_at=MODELS)

    def check_prompt(self, reference: str | None, key: Key) -> None:
        if not reference:
            return
        name, pinned, version = reference.partition("/")
        prompts, refer = self.experiments.prompts, self.findings.refer
        refer(key, "prompt", name, prompts, declared_at=PROMPTS)
        if pinned and name in prompts:
            versions = (*PROMPTS, name, "versions")
            refer(key, f"version of {name} called", version, prompts[name].versions, declared_at=versions)

    def check_params(self, params: Mapping[str, object], key: Key) -> None:
        for name in NOT_PARAMS:
            if name in params:
                self.findings.add((*key, "params", name), "belongs to the request, and cannot be set here")

    def check_judge(self, judge: Judge, key: Key) -> None:
        self.check_plain_alias(judge.model, (*key, "model"))
        self.check_params(judge.params, key)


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
