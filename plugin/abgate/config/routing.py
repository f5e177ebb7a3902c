"""From providers and aliases to the frozen tables that the proxy is handed."""

import os
import re
from collections.abc import Collection, Iterator, Mapping

from msgspec import structs
from yarl import URL

from abgate.config import settings
from abgate.config.settings import Ai, GatewaySettings
from abgate_hooks.proxy.access import Access
from abgate_hooks.proxy.routes import KINDS, Chain, Provider, Route, Routes, Target

# These providers exist undeclared, and read the variables that their SDKs read.
UNDECLARED: Mapping[settings.ProviderKind, str] = {"openai": "OPENAI", "anthropic": "ANTHROPIC"}
_OPENAI_HEADERS = {"openai-organization": "OPENAI_ORG_ID", "openai-project": "OPENAI_PROJECT_ID"}

_LISTEN = re.compile(r"(?:\[?([\w.:%-]*)\]?:)?([0-9]{1,5})")


def build_routes(ai: Ai, judges: Mapping[str, Collection[str]] | None = None) -> Routes:
    """An alias with a target that cannot be built gets no route: it is a host's, or has been reported.

    `judges` are the aliases that each test's online scores call.
    """
    providers = {
        declared.name: Provider(
            declared.name,
            KINDS[declared.kind],
            url,
            declared.api_key,
            timeout=declared.timeout,
            headers=_headers(declared),
        )
        for declared in all_providers(ai).values()
        if (url := address(declared))
    }
    routes = {
        name: Route(name, chains)
        for name, alias in ai.models.items()
        if not alias.ab_test and (chains := list(_chains(alias, providers)))
    }
    using_stored_keys = {
        name for name, route in routes.items() if any(t.provider.spends_key for t in route.targets)
    }
    experiments = ai.experiments or settings.Experiments()
    tests_using_keys = {
        name
        for name, test in experiments.ab_tests.items()
        if any(variant.model in using_stored_keys for variant in test.variants)
        or (judges and using_stored_keys.intersection(judges.get(name, ())))
    }
    using_stored_keys |= {name for name, alias in ai.models.items() if alias.ab_test in tests_using_keys}
    gateway = next((provider for provider in providers.values() if provider.kind.is_gateway), None)
    return Routes(routes, tuple(ai.models), frozenset(using_stored_keys), gateway)


def build_access(gateway: GatewaySettings) -> Access:
    names = {consumer.key: consumer.name for consumer in gateway.consumers}
    return Access(names, gateway.consumer_header, gateway.allow_anonymous)


def all_providers(ai: Ai) -> dict[str, settings.ProviderSettings]:
    undeclared = (settings.ProviderSettings(name=kind, kind=kind) for kind in UNDECLARED)
    return {provider.name: _with_environment(provider) for provider in (*undeclared, *ai.providers)}


def address(provider: settings.ProviderSettings) -> URL | None:
    """None where the provider has no address, or not an HTTP one."""
    try:
        url = URL(provider.base_url or KINDS[provider.kind].base_url or "")
        is_http = url.scheme in ("http", "https") and url.host and url.port and " " not in url.host
    except (ValueError, IndexError):
        return None
    return url if is_http and not url.user and not url.password else None


def listen_address(text: str) -> tuple[str, int]:
    """The host and port in `HOST:PORT`. Raises ValueError."""
    found = _LISTEN.fullmatch(text)
    if not found or int(found[2]) > 65535:
        raise ValueError("must be HOST:PORT, such as 127.0.0.1:8080")
    return found[1] or "127.0.0.1", int(found[2])


def _with_environment(provider: settings.ProviderSettings) -> settings.ProviderSettings:
    """The environment's key goes only to the environment's address, never to one that the file names."""
    prefix = UNDECLARED.get(provider.kind)
    if not prefix or provider.base_url or provider.api_key is not None:
        return provider
    base_url, api_key = (os.environ.get(f"{prefix}_{part}", "").strip() for part in ("BASE_URL", "API_KEY"))
    return structs.replace(provider, base_url=base_url, api_key=api_key)


def _headers(provider: settings.ProviderSettings) -> dict[str, str]:
    """A provider's headers, with lower-case names. One that the file leaves empty is not sent."""
    variables = _OPENAI_HEADERS if provider.kind == "openai" else {}
    headers = {name: os.environ.get(variable, "").strip() for name, variable in variables.items()}
    headers |= {name.lower(): value for name, value in provider.headers.items()}
    return {name: value for name, value in headers.items() if value}


def _chains(alias: settings.Alias, providers: Mapping[str, Provider]) -> Iterator[tuple[Chain, float]]:
    only = settings.CanaryVersion(
        provider=alias.provider or "", provider_model=alias.provider_model or "", weight=1
    )
    for first in alias.canary or (only,):
        chain = (first, *alias.failover)
        if first.weight and all(target.provider in providers and target.provider_model for target in chain):
            yield tuple(Target(providers[t.provider], t.provider_model) for t in chain), first.weight


def keyless_providers(ai: Ai) -> list[str]:
    """A note for each provider in use that will refuse every request. No error: `check` needs no key."""
    in_use = {
        target.provider.name for route in build_routes(ai).by_alias.values() for target in route.targets
    }
    return [
        f"Note: the provider {name!r} has no key; set {UNDECLARED[provider.kind]}_API_KEY."
        for name, provider in all_providers(ai).items()
        if name in in_use and provider.kind in UNDECLARED and not provider.api_key and not provider.base_url
    ]
