"""The catalog: what each variant sends once every reference is resolved, and which revision that makes."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from urllib.parse import quote

from msgspec import structs

from abgate.catalog.identity import live_revision, sent_by
from abgate.catalog.merge import MergedConfig, merge
from abgate.catalog.prompts import PromptLibrary, ResolvedPrompt
from abgate.catalog.scores import OnlineScores
from abgate.catalog.stored import Stored, StoredTest
from abgate.config.load import Config
from abgate.config.problems import Finding
from abgate.config.settings import AbTest, Eval, Experiments, OutcomeMetric, Price, Ramp, Variant
from abgate.errors import InputError, NotFoundError, suggest
from abgate.fingerprint import fingerprint
from abgate_hooks.split import Split

_HEADER_SAFE = "".join(map(chr, range(0x20, 0x7F)))


@dataclass(frozen=True)
class ResolvedVariant:
    name: str
    spec: Variant
    prompt: ResolvedPrompt | None  # its own, else its alias's
    content_hash: str  # a fingerprint of its prompt's text, its provider models, its params and its tools
    part_hashes: Mapping[str, str]  # a fingerprint of each of those
    headers: Mapping[str, str]
    tool_wording: Mapping[str, Mapping[str, object]]  # its `tools`, with only the keys that they set


@dataclass(frozen=True)
class ResolvedTest:
    name: str
    spec: AbTest
    variants: tuple[ResolvedVariant, ...]
    models: tuple[str, ...]  # the aliases of its variants
    split: Split[ResolvedVariant]
    revision: str  # what live evidence belongs to
    content_hash: str  # a fingerprint of what its variants send, whatever their weights
    stored: StoredTest | None  # None for a test of the config

    @property
    def control(self) -> ResolvedVariant:
        return self.variants[0]

    @property
    def ramp(self) -> Ramp | None:
        return self.spec.exposure if isinstance(self.spec.exposure, Ramp) else None

    def variant(self, name: str) -> ResolvedVariant:
        variants = {variant.name: variant for variant in self.variants}
        if name not in variants:
            raise InputError(f"the test {self.name!r} has no variant {name!r}; {suggest(name, variants)}")
        return variants[name]


@dataclass(frozen=True)
class Catalog:
    """All that is in effect, from the config and the store. Build one with `resolve`."""

    merged: MergedConfig
    config: Config  # with the stored versions and tests in it
    prompts: PromptLibrary
    tests: Mapping[str, ResolvedTest]
    online_scores: OnlineScores
    evals: Mapping[str, Eval]
    metrics: Mapping[str, OutcomeMetric]
    pricing: Mapping[str, Price]
    test_of: Mapping[str, ResolvedTest]  # by alias
    prompt_of: Mapping[str, ResolvedPrompt]  # by alias

    @property
    def declared(self) -> Config:
        """The config as its file has it."""
        return self.merged.declared

    @property
    def stored(self) -> Stored:
        return self.merged.stored

    @property
    def unsupported(self) -> Mapping[str, Sequence[Finding]]:
        """The stored tests that are left out, with what keeps this config from serving each."""
        return self.merged.unsupported

    def test(self, name: str) -> ResolvedTest:
        if name not in self.tests:
            raise NotFoundError(f"there is no A/B test {name!r}; {suggest(name, self.tests)}")
        return self.tests[name]

    def reference_of(self, variant: Variant) -> str | None:
        return self.config.prompt_reference(variant)

    def models_behind(self, alias: str) -> object:
        return self.config.models_behind(alias)

    def with_overrides(self, overrides: Mapping[str, str]) -> "Catalog":
        return self if overrides == self.prompts.overrides else _resolve(self.merged, overrides)

    def with_stored(self, stored: Stored) -> "Catalog":
        if stored == self.stored:
            return self
        return resolve(self.declared, self.online_scores, self.prompts.overrides, stored)


def resolve(
    config: Config, online_scores: OnlineScores, overrides: Mapping[str, str], stored: Stored | None = None
) -> Catalog:
    """`config` must have passed the validator. This reads no file and runs no scorer."""
    return _resolve(merge(config, online_scores, stored or Stored()), overrides)


def _resolve(merged: MergedConfig, overrides: Mapping[str, str]) -> Catalog:
    config = merged.config
    ai = config.settings.ai
    experiments = ai.experiments or Experiments()
    prompts = PromptLibrary(experiments.prompts, overrides)
    tests = {
        name: _test(config, prompts, name, spec, merged.stored_tests.get(name))
        for name, spec in experiments.ab_tests.items()
    }
    test_of = {name: tests[alias.ab_test] for name, alias in ai.models.items() if alias.ab_test}
    return Catalog(
        merged=merged,
        config=config,
        prompts=prompts,
        tests=tests,
        online_scores=merged.online_scores,
        evals=experiments.evals,
        metrics=experiments.metrics,
        pricing=ai.pricing,
        test_of=test_of | {test.stored.alias: test for test in tests.values() if test.stored},
        prompt_of={name: prompts.resolve(alias.prompt) for name, alias in ai.models.items() if alias.prompt},
    )


def _test(
    config: Config, prompts: PromptLibrary, name: str, spec: AbTest, stored: StoredTest | None
) -> ResolvedTest:
    variants = tuple(_variant(config, prompts, name, variant) for variant in spec.variants)
    total = sum(variant.weight for variant in spec.variants)
    shares = [(each.name, each.content_hash, each.spec.weight / total) for each in variants]
    return ResolvedTest(
        name=name,
        spec=spec,
        variants=variants,
        models=tuple(variant.spec.model for variant in variants),
        split=Split(name, ((each, each.spec.weight) for each in variants)),
        revision=live_revision(name, spec.assign_by, shares),
        content_hash=fingerprint(name, [(each.name, each.content_hash) for each in variants]),
        stored=stored,
    )


def _variant(config: Config, prompts: PromptLibrary, test: str, spec: Variant) -> ResolvedVariant:
    reference = config.prompt_reference(spec)
    prompt = prompts.resolve(reference) if reference else None
    sent = sent_by(spec, prompt, config.models_behind(spec.model))
    names = {"x-abgate-experiment": test, "x-abgate-variant": spec.name}
    return ResolvedVariant(
        name=spec.name,
        spec=spec,
        prompt=prompt,
        content_hash=fingerprint(*sent.values()),
        part_hashes={part: fingerprint(value) for part, value in sent.items()},
        headers={header: quote(name, _HEADER_SAFE) for header, name in names.items()},
        tool_wording={
            name: {key: value for key, value in structs.asdict(tool).items() if value is not None}
            for name, tool in spec.tools.items()
        },
    )
