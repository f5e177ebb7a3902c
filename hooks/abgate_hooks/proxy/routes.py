"""The frozen routing tables that the proxy is handed."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property

from yarl import URL

from abgate_hooks.dialects import CHAT, DIALECTS, MESSAGES, Dialect
from abgate_hooks.resend import proxy_for
from abgate_hooks.split import Split

_CREDENTIAL = re.compile("auth|key|token|secret|password|cookie")  # in a header's name
# Any other header of a caller's might be a credential, which only a gateway may see.
_PASSED_HEADERS = ("anthropic-beta", "anthropic-version", "idempotency-key", "traceparent", "user-agent")


@dataclass(frozen=True)
class Kind:
    """What one kind of provider needs. A new kind is one more row of KINDS."""

    base_url: str | None = None
    key_header: str = "authorization"
    joined: bool = False  # it needs one leading system message
    dialect: Dialect = CHAT  # of abgate's own calls
    adds_version: bool = False  # by its SDK's convention, its address is given without /v1
    is_gateway: bool = False  # it checks the callers' credentials itself
    stores_responses: bool = True
    account_headers: tuple[str, ...] = (
        "anthropic-workspace-id",
        "openai-beta",
    )  # a caller's, unless it has its own


KINDS = {
    "openai": Kind(
        "https://api.openai.com/v1",
        account_headers=(*Kind.account_headers, "openai-organization", "openai-project"),
    ),
    "anthropic": Kind(
        "https://api.anthropic.com", dialect=MESSAGES, adds_version=True, stores_responses=False
    ),
    "azure_openai": Kind(key_header="api-key"),
    "gemini": Kind(
        "https://generativelanguage.googleapis.com/v1beta/openai", joined=True, stores_responses=False
    ),
    "openai_compatible": Kind(joined=True),
    "gateway": Kind(adds_version=True, is_gateway=True),
}


@dataclass(frozen=True)
class Provider:
    name: str
    kind: Kind
    base_url: URL
    api_key: str | None = field(default=None, repr=False)
    timeout: float = 600
    headers: Mapping[str, str] = field(default_factory=dict, repr=False)  # with lower-case names

    @cached_property
    def root(self) -> URL:
        """The address without its /v1."""
        return self.base_url.with_path(self.base_url.path.rstrip("/").removesuffix("/v1"), keep_query=True)

    @cached_property
    def urls(self) -> Mapping[str, URL]:
        """The address of each dialect, by its path."""
        return {dialect.path: self._below_version(dialect.path) for dialect in DIALECTS}

    def url_of(self, path: str) -> URL:
        return self.urls.get(path) or self._below_version(path)

    def _below_version(self, path: str) -> URL:
        base = (self.root.path.rstrip("/") + "/v1") if self.kind.adds_version else self.base_url.path
        return self.base_url.with_path(base.rstrip("/") + path, keep_query=True)

    @cached_property
    def proxy(self) -> URL | None:
        return proxy_for(self.base_url)

    @cached_property
    def plain_headers(self) -> Mapping[str, str]:
        """Those of `headers` that hold no credential."""
        return {name: value for name, value in self.headers.items() if not _CREDENTIAL.search(name)}

    @cached_property
    def passed_headers(self) -> tuple[str, ...]:
        """The caller's headers that are forwarded to this provider."""
        return (*_PASSED_HEADERS, *(name for name in self.kind.account_headers if name not in self.headers))

    @cached_property
    def secrets(self) -> tuple[str, ...]:
        in_headers = (value for name, value in self.headers.items() if name not in self.plain_headers)
        return tuple(secret.removeprefix("Bearer ") for secret in (self.api_key, *in_headers) if secret)

    @cached_property
    def credentials(self) -> Mapping[str, str]:
        if not self.api_key:
            return {}
        header = self.kind.key_header
        return {header: f"Bearer {self.api_key}" if header == "authorization" else self.api_key}

    @property
    def spends_key(self) -> bool:
        """Whether a caller's request goes out on a stored credential."""
        return bool(self.secrets) and not self.kind.is_gateway


@dataclass(frozen=True, slots=True)
class Target:
    provider: Provider
    model: str


Chain = tuple[Target, ...]  # the first is tried first; the others are its failover


class Route:
    """Where an alias leads: to one chain or, for a canary, to one of several by weight."""

    def __init__(self, alias: str, weighted: list[tuple[Chain, float]]) -> None:
        self.weighted = weighted
        self._canary = Split(f"canary/{alias}", weighted) if len(weighted) > 1 else None

    def chain(self, key: str) -> Chain:
        return self._canary.pick(key) if self._canary else self.weighted[0][0]

    @property
    def targets(self) -> list[Target]:
        return [target for chain, _ in self.weighted for target in chain]


@dataclass(frozen=True, slots=True)
class Routes:
    by_alias: Mapping[str, Route]
    listed: tuple[str, ...] = ()  # every alias that callers may ask for, with those that a hook resolves
    using_stored_keys: frozenset[str] = frozenset()  # the aliases that spend a stored key
    gateway: Provider | None = None  # requests for unknown aliases go to it

    def chain(self, alias: str, key: str) -> Chain:
        """The targets to try for `alias`; none if it is unknown."""
        if route := self.by_alias.get(alias):
            return route.chain(key)
        return (Target(self.gateway, alias),) if self.gateway else ()

    def targets(self, alias: str) -> list[Target]:
        """Every target that `alias` may lead to."""
        return self.by_alias[alias].targets if alias in self.by_alias else list(self.chain(alias, ""))

    @property
    def providers(self) -> list[Provider]:
        """The providers in use, with the gateway last."""
        used = [target.provider for route in self.by_alias.values() for target in route.targets]
        direct = {provider.name: provider for provider in used if not provider.kind.is_gateway}
        return [*direct.values(), *filter(None, [self.gateway])]
