"""Prompt versions and tests that people added at run time, and how they join those of the config."""

from collections.abc import Iterable, Mapping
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
    committed: bool = False  # a config has had the same test; this copy serves hosts that await that file


class Stored(Struct, frozen=True):
    versions: tuple[StoredVersion, ...] = ()  # oldest first
    tests: Mapping[str, StoredTest] = {}

    def with_test(self, test: StoredTest) -> "Stored":
        return Stored(self.versions, {**self.tests, test.name: test})

    def without_test(self, name: str) -> "Stored":
        return Stored(self.versions, {each: test for each, test in self.tests.items() if each != name})


def add_versions(config: Config, stored: Iterable[StoredVersion]) -> Config:
    """The config's own text wins. A prompt that it lacks has its first stored version as the active one."""
    declared = config.experiments.prompts
    versions = {name: dict(prompt.versions) for name, prompt in declared.items()}
    for each in stored:
        text = PromptVersion(system=each.system, variables=each.variables)
        versions.setdefault(each.prompt_name, {}).setdefault(each.version, text)
    prompts = {
        name: Prompt(versions=texts, active=declared[name].active if name in declared else next(iter(texts)))
        for name, texts in versions.items()
    }
    return _with_experiments(config, prompts=prompts)


def add_tests(config: Config, stored: Iterable[StoredTest]) -> Config:
    added = {test.name: test.spec for test in stored}
    return _with_experiments(config, ab_tests=config.experiments.ab_tests | added)


def _with_experiments(config: Config, **changes: object) -> Config:
    ai = structs.replace(config.settings.ai, experiments=structs.replace(config.experiments, **changes))
    return replace(config, settings=structs.replace(config.settings, ai=ai))
