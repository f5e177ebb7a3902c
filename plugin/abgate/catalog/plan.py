"""A config and its overrides, resolved: what each variant sends, and which revision that makes."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING
from urllib.parse import quote

from msgspec import structs

from abgate.catalog.prompts import Prompts, Wording
from abgate.config.load import Config
from abgate.config.settings import AbTest, OnlineScore, Variant
from abgate.errors import InputError, NotFoundError, suggest
from abgate.fingerprint import fingerprint
from abgate_hooks.split import Split

if TYPE_CHECKING:
    from abgate.scoring.binding import BoundScore

_HEADER_SAFE = "".join(map(chr, range(0x20, 0x7F)))


@dataclass(frozen=True)
class PlannedVariant:
    name: str
    spec: Variant
    prompt: Wording | None  # its own, else its alias's
    sends: str  # a fingerprint of its prompt's text, its provider models and its params
    headers: Mapping[str, str]


@dataclass(frozen=True)
class PlannedTest:
    name: str
    spec: AbTest
    variants: tuple[PlannedVariant, ...]

    @property
    def control(self) -> PlannedVariant:
        return self.variants[0]

    @cached_property
    def split(self) -> Split[PlannedVariant]:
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

    def variant(self, name: str) -> PlannedVariant:
        variants = {variant.name: variant for variant in self.variants}
        if name not in variants:
            raise InputError(f"the test {self.name!r} has no variant {name!r}; {suggest(name, variants)}")
        return variants[name]


@dataclass(frozen=True)
class PlannedScore:
    bound: "BoundScore"
    revision: str  # what its evidence belongs to, within its test's revision


class Plan:
    def __init__(self, config: Config, overrides: Mapping[str, str]) -> None:
        self.config = config
        self.pricing = config.settings.ai.pricing
        self.prompts = Prompts(config.experiments.prompts, overrides)
        self.tests = {
            name: PlannedTest(name, test, tuple(self._variant(name, variant) for variant in test.variants))
            for name, test in config.experiments.ab_tests.items()
        }
        self.online_scores = {
            name: {score: self._online_score(rule) for score, rule in test.online_scores.items()}
            for name, test in config.experiments.ab_tests.items()
        }
        self.eval_revisions: dict[object, str] = {}  # found by reading datasets, so only when asked for
        self.overlaps: dict[tuple[int, ...], bool] = {}  # whether some runs share an input; likewise
        aliases = config.settings.ai.models.items()
        self.test_of = {name: self.tests[alias.ab_test] for name, alias in aliases if alias.ab_test}
        self.prompt_of = {name: self.prompts.resolve(alias.prompt) for name, alias in aliases if alias.prompt}

    def test(self, name: str) -> PlannedTest:
        if name not in self.tests:
            raise NotFoundError(f"there is no A/B test {name!r}; {suggest(name, self.tests)}")
        return self.tests[name]

    def reference_of(self, variant: Variant) -> str | None:
        alias = self.config.settings.ai.models.get(variant.model)
        return variant.prompt or (alias.prompt if alias else None)

    def models_behind(self, alias: str) -> object:
        """The provider models that an alias stands for. A failover is a fallback, not part of the test."""
        declared = self.config.settings.ai.models.get(alias)
        if declared and declared.canary:
            return [(each.provider, each.provider_model, each.weight) for each in declared.canary]
        return (declared.provider, declared.provider_model) if declared and declared.provider_model else alias

    def _online_score(self, rule: OnlineScore) -> PlannedScore:
        from abgate.scoring.binding import bind  # most gateways never need the scorers

        judge = self.config.experiments.judge
        bound = bind(structs.replace(rule, sample=1), folder=self.config.folder, judge=judge)
        graded_by = self.models_behind(judge.model) if judge and bound.uses_judge else None
        return PlannedScore(bound, fingerprint(bound.identity(), graded_by))

    def _variant(self, test: str, variant: Variant) -> PlannedVariant:
        reference = self.reference_of(variant)
        prompt = self.prompts.resolve(reference) if reference else None
        text = prompt and (prompt.template, prompt.defaults, variant.replace_system)
        sends = fingerprint(text, self.models_behind(variant.model), variant.params)
        names = {"x-abgate-experiment": test, "x-abgate-variant": variant.name}
        headers = {header: quote(name, _HEADER_SAFE) for header, name in names.items()}
        return PlannedVariant(variant.name, variant, prompt, sends, headers)
