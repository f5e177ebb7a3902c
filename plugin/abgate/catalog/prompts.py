"""Prompt references: `greeting/v1` is pinned; `greeting` follows the override, else the active version."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

from abgate import template
from abgate.config.settings import Prompt
from abgate.errors import InputError, suggest


@dataclass(frozen=True)
class ResolvedPrompt:
    """One version of a prompt."""

    reference: str  # pinned, as rows record it
    template: str
    defaults: Mapping[str, str]

    def fill(self, variables: Mapping[str, str] | None = None) -> str:
        """Raises InputError for a variable that has no value."""
        return template.fill(self.template, {**self.defaults, **variables}) if variables else self._by_default

    @property
    def name(self) -> str:
        return self.reference.partition("/")[0]

    @property
    def version(self) -> str:
        return self.reference.partition("/")[2]

    @property
    def required(self) -> list[str]:
        """The variables that have no default."""
        return [name for name in template.variables(self.template) if name not in self.defaults]

    @cached_property
    def uses(self) -> Counter[str]:
        return template.uses(self.template)

    @cached_property
    def _by_default(self) -> str:
        return template.fill(self.template, self.defaults)


class PromptLibrary:
    def __init__(self, declared: Mapping[str, Prompt], overrides: Mapping[str, str]) -> None:
        self.declared = declared
        # Another host, on a newer config, may have set an override that this one cannot follow.
        self.overrides = {
            name: version
            for name, version in overrides.items()
            if name in declared and version in declared[name].versions
        }
        self._by_reference = {
            f"{name}/{version}": ResolvedPrompt(f"{name}/{version}", text.system, text.variables)
            for name, prompt in declared.items()
            for version, text in prompt.versions.items()
        }
        for name in declared:
            self._by_reference[name] = self._by_reference[f"{name}/{self.effective(name)}"]

    def effective(self, name: str) -> str:
        return self.overrides.get(name, self.declared[name].active)

    def resolve(self, reference: str) -> ResolvedPrompt:
        if wording := self._by_reference.get(reference):
            return wording
        name, _, version = reference[:400].partition("/")
        if name not in self.declared:
            raise InputError(f"there is no prompt {name!r}; {suggest(name, self.declared)}")
        hint = suggest(version, self.declared[name].versions)
        raise InputError(f"the prompt {name!r} has no version {version!r}; {hint}")
