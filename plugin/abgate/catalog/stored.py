"""Prompt versions and tests that people added at run time, and how they join those of the config."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from time import time

from msgspec import Struct, field, structs

from abgate.config.load import Config
from abgate.config.settings import AbTest, Prompt, PromptVersion


class StoredVersion(Struct, frozen=True):
    prompt_name: str
    version: str
    system: str
    variables: dict[str, str]
    author: str
    reason: str
    starts_prompt: bool = False  # there was no such prompt before, so this is its active version
    created_at: float = field(default_factory=time)

    @property
    def reference(self) -> str:
        return f"{self.prompt_name}/{self.version}"

    def equals(self, declared: PromptVersion) -> bool:
        return (self.system, self.variables) == (declared.system, declared.variables)


class StoredTest(Struct, frozen=True):
    """Its alias keeps its own route and prompt, so a variant may name it as its `model`."""

    name: str
    alias: str
    spec: AbTest
    author: str
    reason: str
    created_at: float = field(default_factory=time)
    # The test was added to a config; this copy serves hosts that still run the old file.
    committed: bool = False


class Stored(Struct, frozen=True):
    versions: tuple[StoredVersion, ...] = ()  # oldest first
    tests: Mapping[str, StoredTest] = {}

    def with_test(self, test: StoredTest) -> "Stored":
        return Stored(self.versions, {**self.tests, test.name: test})

    def without_test(self, name: str) -> "Stored":
        return Stored(self.versions, {each: test for each, test in self.tests.items() if each != name})


def usable_versions(config: Config, stored: Sequence[StoredVersion]) -> list[StoredVersion]:
    """Versions of a prompt that the config has dropped are left out, or a draft would become active."""
    prompts = config.experiments.prompts.keys() | {each.prompt_name for each in stored if each.starts_prompt}
    return [each for each in stored if each.prompt_name in prompts]


def add_versions(config: Config, stored: Sequence[StoredVersion]) -> Config:
    """The config's own text, and its choice of the active version, win."""
    declared = config.experiments.prompts
    active = {each.prompt_name: each.version for each in stored if each.starts_prompt}
    active |= {name: prompt.active for name, prompt in declared.items()}
    versions = {name: dict(prompt.versions) for name, prompt in declared.items()}
    for each in usable_versions(config, stored):
        text = PromptVersion(system=each.system, variables=each.variables)
        versions.setdefault(each.prompt_name, {}).setdefault(each.version, text)
    prompts = {name: Prompt(versions=texts, active=active[name]) for name, texts in versions.items()}
    return _with_experiments(config, prompts=prompts)


def add_tests(config: Config, stored: Iterable[StoredTest]) -> Config:
    added = {test.name: test.spec for test in stored}
    return _with_experiments(config, ab_tests=config.experiments.ab_tests | added)


def _with_experiments(config: Config, **changes: object) -> Config:
    ai = structs.replace(config.settings.ai, experiments=structs.replace(config.experiments, **changes))
    return replace(config, settings=structs.replace(config.settings, ai=ai))
