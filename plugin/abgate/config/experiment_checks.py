"""Cross-checks of prompts, tests and evals: references that resolve, and what could never work."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from abgate.config.gateway_checks import repeated
from abgate.config.outside import is_postgres
from abgate.config.problems import Finding, Key, below
from abgate.config.settings import AbTest, Ai, Eval, Experiments, Variant
from abgate.errors import InputError, suggest
from abgate_hooks.proxy.routes import Routes

_ASSIGN_BY = ("request_id", "user", "conversation", "consumer")
_BY_HEADER = re.compile(r"header: ?[\w.-]+")
_EXCLUDED_BY_TEST = ("failover", "canary", "routing_policy", "prompt")
_NOT_PARAMS = ("model", "messages", "input", "stream", "stream_options")


@dataclass(frozen=True)
class ExperimentChecks:
    ai: Ai
    experiments: Experiments
    routes: Routes
    folder: Path
    alias_keys: Mapping[str, frozenset[str]]  # as the file gave them, with a host's own
    foreign_aliases: bool  # whether a host, or a gateway behind, knows aliases that the file does not

    def findings(self) -> Iterator[Finding]:
        for name, alias in self.ai.models.items():
            key = ("ai", "models", name)
            if alias.ab_test:
                yield from _known((*key, "ab_test"), "A/B test", alias.ab_test, self.experiments.ab_tests)
                for other in self.alias_keys[name].intersection(_EXCLUDED_BY_TEST):
                    yield (
                        (*key, "ab_test"),
                        f"ab_test and {other} are mutually exclusive; its variants decide",
                    )
            else:
                yield from self._prompt((*key, "prompt"), alias.prompt)
        yield from below(("ai", "experiments"), self._experiments())

    def _experiments(self) -> Iterator[Finding]:
        experiments = self.experiments
        if "://" in experiments.store and not is_postgres(experiments.store):
            yield ("store",), "must be the path of an SQLite file, or a postgresql:// address"
        if experiments.admin_token and experiments.admin_token == experiments.feedback.token:
            yield ("feedback", "token"), "must differ from admin_token, or it opens every route"
        for name, prompt in experiments.prompts.items():
            if "/" in name:
                yield ("prompts", name), "a prompt's name cannot hold '/', which sets off its version"
            yield from _known(("prompts", name, "active"), "version", prompt.active, prompt.versions)
        for name, test in experiments.ab_tests.items():
            yield from below(("ab_tests", name), self._test(test))
        for name, spec in experiments.evals.items():
            yield from below(("evals", name), self._eval(spec))
        if experiments.judge:
            yield from self._plain_alias(("judge", "model"), experiments.judge.model)

    def _test(self, test: AbTest) -> Iterator[Finding]:
        if len(test.variants) < 2:
            yield ("variants",), "a test needs at least two variants"
        elif not any(variant.weight for variant in test.variants):
            yield ("variants",), "needs a variant with a weight above 0"
        yield from repeated(("variants",), "name", (variant.name for variant in test.variants))
        for index, variant in enumerate(test.variants):
            yield from below(("variants", index), self._variant(test, variant))
        if test.assign_by not in _ASSIGN_BY and not _BY_HEADER.fullmatch(test.assign_by):
            hint = suggest(test.assign_by.lower(), (*_ASSIGN_BY, "header:NAME"))
            yield ("assign_by",), f"{test.assign_by!r} is not known; {hint}"
        for index, name in enumerate(test.evals):
            yield from _known(("evals", index), "eval", name, self.experiments.evals)
        for name in test.online_scores:
            yield from below(("online_scores", name), self._online_score(test, name))
        if test.guardrails and test.guardrails.max_cost_ratio and (unpriced := self._unpriced(test)):
            yield ("guardrails", "max_cost_ratio"), f"needs a price in ai.pricing for {', '.join(unpriced)}"

    def _variant(self, test: AbTest, variant: Variant) -> Iterator[Finding]:
        yield from self._plain_alias(("model",), variant.model)
        yield from self._prompt(("prompt",), variant.prompt)
        yield from _params(variant.params)
        alias = self.ai.models.get(variant.model)
        if variant.replace_system and not variant.prompt and not (alias and alias.prompt):
            yield ("replace_system",), "needs a prompt to put in the place of the caller's"
        if not variant.shadow:
            return
        if variant is test.variants[0]:
            yield ("shadow",), "the first variant is the control, which shadows are compared with"
        elif not test.online_scores:
            yield ("shadow",), "needs an entry in online_scores, or nothing would read the shadow's answers"
        elif not test.variants[0].weight:
            yield ("shadow",), "copies the control's requests, so the control needs a weight above 0"

    def _online_score(self, test: AbTest, name: str) -> Iterator[Finding]:
        from abgate.evals.binding import bind

        rule, judge = test.online_scores[name], self.experiments.judge
        if rule.scorer == "llm_judge" and not judge:
            yield ("scorer",), "llm_judge needs ai.experiments.judge to name the model that grades"
            return
        try:
            bind(rule, folder=self.folder, judge=judge)
        except InputError as error:
            yield (), str(error)

    def _eval(self, spec: Eval) -> Iterator[Finding]:
        from abgate.evals.cases import problems

        yield from self._prompt(("prompt",), spec.prompt)
        yield from _params(spec.params)
        if spec.model:
            yield from self._plain_alias(("model",), spec.model)
        yield from problems(spec, folder=self.folder, judge=self.experiments.judge)

    def _plain_alias(self, key: Key, name: str) -> Iterator[Finding]:
        if nested := self.alias_keys.get(name, frozenset()) & {"ab_test", "routing_policy"}:
            yield key, f"{name!r} has {min(nested)}; name a plain alias, since experiments cannot be nested"
        elif not self.foreign_aliases:
            yield from _known(key, "alias", name, self.ai.models)

    def _prompt(self, key: Key, reference: str | None) -> Iterator[Finding]:
        if reference:
            name, pinned, version = reference.partition("/")
            prompts = self.experiments.prompts
            yield from _known(key, "prompt", name, prompts)
            if pinned and name in prompts:
                yield from _known(key, f"version of {name} called", version, prompts[name].versions)

    def _unpriced(self, test: AbTest) -> list[str]:
        models = set()
        for variant in test.variants:
            if route := self.routes.by_alias.get(variant.model):
                models |= {target.model for target in route.targets}
            elif self.routes.gateway or not self.ai.pricing:  # else only the host knows the model
                models.add(variant.model)
        return sorted(models - self.ai.pricing.keys())


def _known(key: Key, kind: str, name: str, known: Mapping[str, object]) -> Iterator[Finding]:
    if name not in known:
        yield key, f"there is no {kind} {name!r}; {suggest(name, known)}"


def _params(params: Mapping[str, object]) -> Iterator[Finding]:
    for name in _NOT_PARAMS:
        if name in params:
            yield ("params", name), "belongs to the request, and cannot be set here"
