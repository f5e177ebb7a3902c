"""Cross-checks of the gateway, its providers and its aliases."""

from collections.abc import Iterable, Iterator

from abgate.config.problems import Finding, Key, below
from abgate.config.routing import UNDECLARED, address, all_providers, listen_address
from abgate.config.settings import Ai, Alias, Gateway, Provider, Settings
from abgate.errors import suggest
from abgate_hooks.proxy.routes import KINDS


def check_gateway(settings: Settings) -> Iterator[Finding]:
    ai = settings.ai
    yield from below(("gateway",), _listening(settings.gateway))
    yield from below(("ai", "providers"), _providers(ai))
    providers = all_providers(ai)
    for name, alias in ai.models.items():
        if not alias.ab_test:  # which may name any placeholder
            yield from below(("ai", "models", name), _targets(alias, providers))


def repeated(key: Key, field: str, values: Iterable[str]) -> Iterator[Finding]:
    """It never shows the value, which may be a key."""
    first: dict[str, int] = {}
    for index, value in enumerate(values):
        if value and first.setdefault(value, index) != index:
            yield (*key, index, field), f"is a duplicate of the {field} of entry [{first[value]}]"


def _listening(gateway: Gateway) -> Iterator[Finding]:
    try:
        listen_address(gateway.listen)
    except ValueError as error:
        yield ("listen",), str(error)
    yield from repeated(("consumers",), "key", (consumer.key for consumer in gateway.consumers))


def _providers(ai: Ai) -> Iterator[Finding]:
    yield from repeated((), "name", (provider.name for provider in ai.providers))
    gateways = [index for index, provider in enumerate(ai.providers) if KINDS[provider.kind].is_gateway]
    for index in gateways[1:]:
        yield (index, "kind"), "only one provider can be a gateway, since it takes every unknown alias"
    for index, provider in enumerate(ai.providers):
        if provider.base_url and not address(provider):
            yield (index, "base_url"), "must be an http:// or https:// address, with no credentials in it"
        elif not address(provider):
            yield (index, "base_url"), f"is missing; a provider of kind {provider.kind} has no default"


def _targets(alias: Alias, providers: dict[str, Provider]) -> Iterator[Finding]:
    named: list[tuple[Key, str]] = []
    if alias.canary:
        yield from repeated(("canary",), "version", (version.version for version in alias.canary))
        if not any(version.weight for version in alias.canary):
            yield ("canary",), "needs a version with a weight above 0"
    elif alias.provider and alias.provider_model:
        named.append(((), alias.provider))
    else:
        missing = "provider_model" if alias.provider else "provider"
        yield (missing,), "is missing; an alias needs provider and provider_model, or canary, or ab_test"
    named += [(("canary", index), target.provider) for index, target in enumerate(alias.canary)]
    named += [(("failover", index), target.provider) for index, target in enumerate(alias.failover)]
    for key, name in named:
        if name not in providers:
            yield (*key, "provider"), f"there is no provider {name!r}; {suggest(name, providers)}"
        elif (provider := providers[name]).kind in UNDECLARED and not address(provider):
            variable = f"{UNDECLARED[provider.kind]}_BASE_URL"
            yield (*key, "provider"), f"its base_url, or else {variable}, must be an http(s):// address"
