"""Prompts as an operator sees them: their versions, which is in effect, and where it is used."""

from collections import defaultdict
from collections.abc import Iterable

from msgspec import Struct
from msgspec.structs import replace

from abgate.catalog.resolved import Catalog
from abgate.config.settings import PromptVersion


class VersionView(Struct, frozen=True):
    """Only a stored version has an author, a reason and a time."""

    system: str
    variables: dict[str, str]
    pinned_by: list[str]
    author: str | None = None
    reason: str | None = None
    created_at: float | None = None


class PromptView(Struct, frozen=True):
    """`active` is what the config declares; `effective` is the override, if there is one."""

    name: str
    versions: dict[str, VersionView]
    active: str
    override: str | None
    effective: str
    used_by: list[str]


def prompt_views(catalog: Catalog, names: Iterable[str] | None = None) -> list[PromptView]:
    users = _users(catalog)
    stored = {each.reference: each for each in catalog.stored.versions}

    def version_view(reference: str, text: PromptVersion) -> VersionView:
        version = VersionView(text.system, text.variables, users[reference])
        if (added := stored.get(reference)) and added.equals(text):
            return replace(version, author=added.author, reason=added.reason, created_at=added.created_at)
        return version

    def view(name: str) -> PromptView:
        prompt = catalog.prompts.declared[name]
        return PromptView(
            name=name,
            versions={each: version_view(f"{name}/{each}", text) for each, text in prompt.versions.items()},
            active=prompt.active,
            override=catalog.prompts.overrides.get(name),
            effective=catalog.prompts.effective(name),
            used_by=users[name],
        )

    return [view(name) for name in (catalog.prompts.declared if names is None else names)]


def users_of(catalog: Catalog, reference: str) -> list[str]:
    """The aliases, variants and evals that hold exactly this reference."""
    return _users(catalog)[reference]


def _users(catalog: Catalog) -> defaultdict[str | None, list[str]]:
    users = defaultdict(list)
    for name, alias in catalog.config.settings.ai.models.items():
        users[alias.prompt].append(f"alias {name}")
    for name, test in catalog.tests.items():
        for variant in test.spec.variants:
            users[catalog.reference_of(variant)].append(f"variant {name}/{variant.name}")
    for name, spec in catalog.evals.items():
        users[spec.prompt].append(f"eval {name}")
    return users
