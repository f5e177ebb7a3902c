"""The options of the forms' select fields, as values with labels, and their defaults."""

from abgate.catalog.prompts import ResolvedPrompt
from abgate.catalog.resolved import Catalog
from abgate.traffic.snapshot import Snapshot


def plain_aliases(catalog: Catalog) -> dict[str, str]:
    """The aliases that route to a model, including any that a stored test splits."""
    return {
        name: f"{name} ({alias.provider_model})" if alias.provider_model not in (None, name) else name
        for name, alias in catalog.config.settings.ai.models.items()
        if not alias.ab_test
    }


def prompt_versions(catalog: Catalog) -> dict[str, str]:
    prompts = catalog.prompts.declared
    references = (f"{name}/{version}" for name in prompts for version in reversed(prompts[name].versions))
    return {reference: reference for reference in references}


def aliases_with(catalog: Catalog, prompt_name: str | None) -> list[str]:
    """The plain aliases, beginning with those that are given a version of this prompt."""
    pairs = [*catalog.prompt_of.items()]
    pairs += [(v.spec.model, v.prompt) for test in catalog.tests.values() for v in test.variants if v.prompt]
    users = {alias for alias, prompt in pairs if prompt.name == prompt_name}
    return sorted(plain_aliases(catalog), key=lambda alias: alias not in users)


def promoted_versions(snapshot: Snapshot, prompt_name: str) -> dict[str, str]:
    """By test, the version of this prompt that a promoted variant serves."""
    versions = {}
    for test, promotion in snapshot.promotions.items():
        prompt = snapshot.catalog.test(test).variant(promotion.variant).prompt
        if prompt and prompt.name == prompt_name and (test, promotion.variant) not in snapshot.pauses:
            versions[test] = prompt.version
    return versions


def current_version(snapshot: Snapshot, prompt_name: str) -> ResolvedPrompt:
    """The baseline: a promoted version, else the one in effect."""
    promoted = next(iter(promoted_versions(snapshot, prompt_name).values()), None)
    return snapshot.catalog.prompts.resolve(f"{prompt_name}/{promoted}" if promoted else prompt_name)
