"""What the forms offer to choose from, as values with their words."""

from abgate.catalog.resolved import Catalog


def plain_aliases(catalog: Catalog) -> dict[str, str]:
    """Those that stand for a model. One that a stored test splits still does."""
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
    users = {alias for alias, prompt in pairs if prompt.reference.partition("/")[0] == prompt_name}
    return sorted(plain_aliases(catalog), key=lambda alias: alias not in users)
