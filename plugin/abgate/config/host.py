"""Which parts of a host gateway's file matter to abgate."""

from collections.abc import Iterable, Iterator

from abgate.config.gateway_checks import providers_named
from abgate.config.problems import Key
from abgate.config.settings import EXPERIMENTS, Ai, Experiments, ScoreRule
from abgate_hooks.proxy.routes import KINDS


class HostConfig:
    """A host routes by itself. Its aliases and providers matter only where abgate calls a model by them."""

    def __init__(self, ai: Ai, *, host_calls_models: bool) -> None:
        self._ai = ai
        self._called = set() if host_calls_models else _called_aliases(ai.experiments or Experiments())
        declared = [ai.models[name] for name in self._called if name in ai.models]
        self._providers = {name for alias in declared for _, name in providers_named(alias)}
        if not self._providers <= {provider.name for provider in ai.providers}:
            self._providers.add("")  # a provider whose name is invalid may be the missing one
        if len(declared) < len(self._called):
            self._providers |= {each.name for each in ai.providers if KINDS[each.kind].is_gateway}

    def matters(self, key: Key) -> bool:
        match key:
            case () | ("ai",) | ("ai", "pricing", *_) | ("ai", "models", _, "ab_test" | "prompt"):
                return True
            case ("ai", "models" | "providers"):
                return bool(self._called)
            case ("ai", "models", name, *_):
                return name in self._called
            case ("ai", "providers", int(index), *_):
                return index < len(self._ai.providers) and self._ai.providers[index].name in self._providers
        return key[:2] == EXPERIMENTS

    @staticmethod
    def may_hide_ab_test(key: Key) -> bool:
        """Where a key given twice, or a tag, could hide an alias's `ab_test` from abgate."""
        return key[:2] == ("ai", "models") and len(key) <= 3

    def host_only_aliases(self, faulty: Iterable[Key]) -> frozenset[str]:
        """The aliases that abgate could not fully parse. It must not call a model through one of them."""
        entries = {key[:3] for key in faulty}
        declared = enumerate(self._ai.providers)
        providers = {provider.name for index, provider in declared if ("ai", "providers", index) in entries}
        return frozenset(
            name
            for name, alias in self._ai.models.items()
            if ("ai", "models", name) in entries
            or any(used in providers for _, used in providers_named(alias))
        )


def _called_aliases(experiments: Experiments) -> set[str]:
    variants = (variant for test in experiments.ab_tests.values() for variant in test.variants)
    called = {variant.model for variant in variants if variant.shadow or experiments.evals}
    called |= {spec.model for spec in experiments.evals.values() if spec.model}
    judges = [experiments.judge, *(rule.own_judge for rule in _score_rules(experiments))]
    return called | {judge.model for judge in judges if judge}


def _score_rules(experiments: Experiments) -> Iterator[ScoreRule]:
    for test in experiments.ab_tests.values():
        yield from test.online_scores.values()
    for spec in experiments.evals.values():
        yield from spec.scores.values()
        for case in spec.golden_set:
            yield ScoreRule(options=case.options)
            yield from case.scores.values()
