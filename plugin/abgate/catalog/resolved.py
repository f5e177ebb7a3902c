"""The catalog: what each variant sends once every reference is resolved, and which revision that makes."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from urllib.parse import quote

from abgate.catalog.prompts import Prompts, ResolvedPrompt
from abgate.catalog.scores import OnlineScores
from abgate.config.load import Config
from abgate.config.settings import AbTest, Eval, Experiments, OutcomeMetric, Price, Variant
from abgate.errors import InputError, NotFoundError, suggest
from abgate.fingerprint import fingerprint
from abgate_hooks.split import Split

_HEADER_SAFE = "".join(map(chr, range(0x20, 0x7F)))


@dataclass(frozen=True)
class ResolvedVariant:
    name: str
    spec: Variant
    prompt: ResolvedPrompt | None  # its own, else its alias's
    sends: str  # a fingerprint of its prompt's text, its provider models and its params
    headers: Mapping[str, str]


@dataclass(frozen=True)
class ResolvedTest:
    name: str
    spec: AbTest
    variants: tuple[ResolvedVariant, ...]

    @property
    def control(self) -> ResolvedVariant:
        return self.variants[0]

    @cached_property
    def split(self) -> Split[ResolvedVariant]:
        return Split(self.name, ((variant, variant.spec.weight) for variant in self.variants))

    @cached_property
    def revision(self) -> str:
        """What live evidence belongs to."""
        total = sum(variant.spec.weight for variant in self.variants)
        arms = [(each.name, each.sends, round(each.spec.weight / total, 12)) for each in self.variants]
        return fingerprint(self.name, self.spec.assign_by, arms)

    @property
    def sends(self) -> str:
        return fingerprint(self.name, [(each.name, each.sends) for each in self.variants])

    def variant(self, name: str) -> ResolvedVariant:
        variants = {variant.name: variant for variant in self.variants}
        if name not in variants:
            raise InputError(f"the test {self.name!r} has no variant {name!r}; {suggest(name, variants)}")
        return variants[name]


@dataclass(frozen=True)
class Catalog:
    """Build one with `resolve`. `test_of` and `prompt_of` go by alias."""

    declared: Config  # as the file has it
    config: Config  # in effect
    prompts: Prompts
    tests: Mapping[str, ResolvedTest]
    online_scores: OnlineScores
    evals: Mapping[str, Eval]
    metrics: Mapping[str, OutcomeMetric]
    pricing: Mapping[str, Price]
    test_of: Mapping[str, ResolvedTest]
    prompt_of: Mapping[str, ResolvedPrompt]

    def test(self, name: str) -> ResolvedTest:
        if name not in self.tests:
            raise NotFoundError(f"there is no A/B test {name!r}; {suggest(name, self.tests)}")
        return self.tests[name]

    def reference_of(self, variant: Variant) -> str | None:
        return _reference_of(self.config, variant)

    def models_behind(self, alias: str) -> object:
        return self.config.models_behind(alias)

    def with_overrides(self, overrides: Mapping[str, str]) -> "Catalog":
        return resolve(self.declared, self.online_scores, overrides)


def resolve(config: Config, online_scores: OnlineScores, overrides: Mapping[str, str]) -> Catalog:
    """`config` must have passed the validator. It reads no file and runs no scorer."""
    ai = config.settings.ai
    experiments = ai.experiments or Experiments()
    prompts = Prompts(experiments.prompts, overrides)
    tests = {
        name: ResolvedTest(name, test, tuple(_variant(config, prompts, name, each) for each in test.variants))
        for name, test in experiments.ab_tests.items()
    }
    return Catalog(
        declared=config,
        config=config,
        prompts=prompts,
        tests=tests,
        online_scores=online_scores,
        evals=experiments.evals,
        metrics=experiments.metrics,
        pricing=ai.pricing,
        test_of={name: tests[alias.ab_test] for name, alias in ai.models.items() if alias.ab_test},
        prompt_of={name: prompts.resolve(alias.prompt) for name, alias in ai.models.items() if alias.prompt},
    )


def _reference_of(config: Config, variant: Variant) -> str | None:
    alias = config.settings.ai.models.get(variant.model)
    return variant.prompt or (alias.prompt if alias else None)


def _variant(config: Config, prompts: Prompts, test: str, variant: Variant) -> ResolvedVariant:
    reference = _reference_of(config, variant)
    prompt = prompts.resolve(reference) if reference else None
    text = prompt and (prompt.template, prompt.defaults, variant.replace_system)
    sends = fingerprint(text, config.models_behind(variant.model), variant.params)
    names = {"x-abgate-experiment": test, "x-abgate-variant": variant.name}
    headers = {header: quote(name, _HEADER_SAFE) for header, name in names.items()}
    return ResolvedVariant(variant.name, variant, prompt, sends, headers)
