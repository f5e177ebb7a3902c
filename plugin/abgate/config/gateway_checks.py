"""Cross-checks of the gateway, its providers, its aliases and its admins."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property

from abgate.config.problems import Findings, Key
from abgate.config.routing import UNDECLARED, address, all_providers, listen_address
from abgate.config.settings import EXPERIMENTS, Alias, Experiments, ProviderSettings, Settings
from abgate_hooks.dialects import DIALECTS
from abgate_hooks.headers import HOP_BY_HOP
from abgate_hooks.proxy.access import is_loopback
from abgate_hooks.proxy.routes import KINDS

HEADER_NAME = re.compile(r"[A-Za-z0-9_.-]+")

_PROVIDERS: Key = ("ai", "providers")
_OWN_ACTORS = ("admin", "auto_promotion", "config", "drop_losers", "guardrail", "ramp", "signal")
_LOCALHOST = {"localhost", "127.0.0.1"}


@dataclass(frozen=True)
class GatewayChecks:
    settings: Settings
    findings: Findings
    alias_keys: Mapping[str, frozenset[str]]  # as the file gave them, with a host's own
    names_own_address: bool  # false with the default address, which --listen may replace

    def run(self) -> None:
        self._listening()
        self._declared_providers()
        self._admins(self.settings.ai.experiments or Experiments())
        for name, alias in self.settings.ai.models.items():
            if not self.alias_keys[name] & {"ab_test", "routing_policy"}:  # these may name any placeholder
                self._alias(alias, ("ai", "models", name))

    @cached_property
    def _providers(self) -> Mapping[str, ProviderSettings]:
        return all_providers(self.settings.ai)

    @cached_property
    def _gateways(self) -> list[int]:
        providers = self.settings.ai.providers
        return [index for index, provider in enumerate(providers) if KINDS[provider.kind].is_gateway]

    def _admins(self, experiments: Experiments) -> None:
        """A token stands for one person, and a name in the event log for one actor."""
        key, admins, add = (*EXPERIMENTS, "admins"), experiments.admins, self.findings.add
        check_unique(self.findings, key, "name", (admin.name for admin in admins))
        check_unique(self.findings, key, "token", (admin.token for admin in admins))
        other_tokens = {experiments.admin_token: "admin_token", experiments.feedback.token: "feedback.token"}
        for index, admin in enumerate(admins):
            if admin.name in _OWN_ACTORS:
                add((*key, index, "name"), f"{admin.name!r} is taken by an actor of abgate's own events")
            if admin.token in other_tokens:
                add((*key, index, "token"), f"must differ from {other_tokens[admin.token]}")

    def _listening(self) -> None:
        gateway = self.settings.gateway
        try:
            listen_address(gateway.listen)
        except ValueError as error:
            self.findings.reject(("gateway", "listen"), str(error))
        if gateway.consumer_header and not HEADER_NAME.fullmatch(gateway.consumer_header):
            self.findings.add(("gateway", "consumer_header"), "must be a header's name, such as X-Team")
        keys = (consumer.key for consumer in gateway.consumers)
        check_unique(self.findings, ("gateway", "consumers"), "key", keys)

    def _declared_providers(self) -> None:
        check_unique(self.findings, _PROVIDERS, "name", (each.name for each in self.settings.ai.providers))
        for index in self._gateways[1:]:
            message = "only one provider can be a gateway, since it takes every unknown alias"
            self.findings.add((*_PROVIDERS, index, "kind"), message)
        for index, provider in enumerate(self.settings.ai.providers):
            key = (*_PROVIDERS, index)
            for header in provider.headers:
                if not HEADER_NAME.fullmatch(header):
                    self.findings.add((*key, "headers", header), "must be a header's name, such as X-Team")
                elif header.lower() in HOP_BY_HOP:
                    self.findings.add((*key, "headers", header), "is one that abgate sets itself; remove it")
            if provider.base_url and (fault := self._address_problem(provider)):
                self.findings.add((*key, "base_url"), fault)
            elif not address(provider):
                message = f"is missing; a provider of kind {provider.kind} has no default"
                self.findings.add((*key, "base_url"), message, judged_from=[(*key, "kind")])
        with_base_url = {provider.name for provider in self.settings.ai.providers if provider.base_url}
        self._addresses_from_environment(self._providers.keys() - with_base_url)

    def _addresses_from_environment(self, unseen: set[str]) -> None:
        """Check addresses from the environment, but only for providers that are in use."""
        for name, alias in self.settings.ai.models.items():
            for key, used in () if alias.ab_test else providers_named(alias):
                if used in unseen and (provider := self._providers[used]).base_url:
                    unseen.remove(used)
                    if fault := self._address_problem(provider):
                        message = f"{UNDECLARED[provider.kind]}_BASE_URL {fault}"
                        self.findings.add(("ai", "models", name, *key), message)

    def _address_problem(self, provider: ProviderSettings) -> str | None:
        if not (url := address(provider)):
            return "must be an http:// or https:// address, with no credentials in it"
        for dialect in DIALECTS:
            if url.path.rstrip("/").endswith(dialect.path):
                return f"must end before {dialect.path}, which abgate adds"
        if self.names_own_address and not self.findings.is_blank(("gateway", "listen")):
            host, port = listen_address(self.settings.gateway.listen)
            listens_everywhere = host in ("0.0.0.0", "::") and (
                url.host == host or is_loopback(url.host or "")
            )
            if url.port == port and (
                url.host == host or {host, url.host} == _LOCALHOST or listens_everywhere
            ):
                return "leads back to this gateway's own listen address; it must be the provider's"
        return None

    def _alias(self, alias: Alias, key: Key) -> None:
        if alias.canary:
            check_unique(self.findings, (*key, "canary"), "version", (each.version for each in alias.canary))
            check_weights(self.findings, (*key, "canary"), "version", [each.weight for each in alias.canary])
        elif not (alias.provider and alias.provider_model) and not self._belongs_to_gateway(alias):
            self.findings.add(
                (*key, "provider_model" if alias.provider else "provider"),
                "is missing; an alias needs provider and provider_model, or canary, or ab_test",
                judged_from=[(*key, "canary"), (*key, "ab_test")],
            )
        if "" not in self._providers:  # an invalid provider name may be the one that is meant
            for rest, name in providers_named(alias):
                self.findings.refer((*key, *rest), "provider", name, self._providers, declared_at=_PROVIDERS)

    def _belongs_to_gateway(self, alias: Alias) -> bool:
        """An alias of the gateway behind, to which abgate only adds a prompt."""
        return bool(self._gateways and alias.prompt) and alias == Alias(prompt=alias.prompt)


def providers_named(alias: Alias) -> list[tuple[Key, str]]:
    named: list[tuple[Key, str]] = []
    if alias.provider and not alias.canary:
        named.append((("provider",), alias.provider))
    for field, targets in (("canary", alias.canary), ("failover", alias.failover)):
        named += [((field, index, "provider"), target.provider) for index, target in enumerate(targets)]
    return named


def check_unique(findings: Findings, key: Key, field: str, values: Iterable[str]) -> None:
    """Report duplicates, without showing the value, which may be a secret."""
    first: dict[str, int] = {}
    for index, value in enumerate(values):
        if value and first.setdefault(value, index) != index:
            findings.add((*key, index, field), f"is a duplicate of the {field} of entry [{first[value]}]")


def check_weights(findings: Findings, key: Key, kind: str, weights: list[float]) -> None:
    if not any(weights):
        each_weight = ((*key, index, "weight") for index in range(len(weights)))
        findings.add(key, f"needs a {kind} with a weight above 0", judged_from=each_weight)
