"""Loading a config: every step from YAML to frozen settings, with every problem reported at once."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Any

from msgspec import structs

from abgate.config.document import line_of, read_document
from abgate.config.external import ExternalValues
from abgate.config.gateway_checks import GatewayChecks, providers_named
from abgate.config.host import HostConfig
from abgate.config.parse import parse_settings
from abgate.config.problems import ConfigError, Findings, Key, Problem
from abgate.config.routing import build_routes
from abgate.config.settings import EXPERIMENTS, Experiments, Settings, Variant
from abgate.config.values import is_null
from abgate.config.webhook_checks import check_webhooks
from abgate.errors import InputError
from abgate_hooks.proxy.routes import Routes

Source = str | PathLike[str] | Mapping[str, Any]


@dataclass(frozen=True)
class RunOnly:
    """The config is loaded for one run, so a secret may be missing unless the run calls its provider.

    `store` takes the place of the config's.
    """

    store: Path | None = None


@dataclass(frozen=True)
class Config:
    source: Path | Mapping[str, Any] = field(repr=False)  # it and the settings hold credentials
    folder: Path
    settings: Settings = field(repr=False)
    embedded: bool = False
    host_calls_models: bool = False
    alias_keys: Mapping[str, frozenset[str]] = field(default_factory=dict)  # as given, with a host's own
    # Aliases with keys or values that only the host understands.
    host_only_aliases: frozenset[str] = frozenset()
    judges: Mapping[str, Collection[str]] = field(default_factory=dict)  # the aliases that grade each test
    missing_secrets: Mapping[str, Sequence[Problem]] = field(
        default_factory=dict
    )  # by provider: see `RunOnly`

    @cached_property
    def routes(self) -> Routes:
        ai = self.settings.ai
        understood = {name: alias for name, alias in ai.models.items() if name not in self.host_only_aliases}
        return build_routes(structs.replace(ai, models=understood), self.judges)

    @property
    def name(self) -> str:
        """What messages call it."""
        return _name(self.source)

    @property
    def experiments(self) -> Experiments:
        if self.settings.ai.experiments is None:
            raise InputError(f"{self.name} has no ai.experiments block")
        return self.settings.ai.experiments

    @property
    def has_foreign_aliases(self) -> bool:
        """Whether a host, or a gateway behind, knows aliases that the file does not."""
        return self.routes_elsewhere or self.host_calls_models

    @property
    def routes_elsewhere(self) -> bool:
        """Whether an alias that the file gives no route is passed on under its name."""
        ai = self.settings.ai
        host_declares_no_routes = self.embedded and not any(
            not alias.ab_test and (alias.provider or alias.canary) for alias in ai.models.values()
        )
        has_gateway = any(provider.kind == "gateway" for provider in ai.providers)
        return has_gateway or host_declares_no_routes

    def files(self) -> Iterator[Path | str | None]:
        """Its own file, and its store, datasets and prompt files, which no command may write over."""
        experiments = self.experiments
        yield self.source if isinstance(self.source, Path) else None
        yield experiments.store
        yield from (spec.dataset for spec in experiments.evals.values())
        versions = (each for prompt in experiments.prompts.values() for each in prompt.versions.values())
        yield from (self.folder / each.system_file for each in versions if each.system_file)

    def is_passed_through(self, alias: str) -> bool:
        """Whether a split alias is also a model that is routed elsewhere, as a variant of its test says."""
        ai = self.settings.ai
        name = ai.models[alias].ab_test if alias in ai.models else None
        test = ai.experiments.ab_tests.get(name) if name and ai.experiments else None
        return test is not None and self.routes_elsewhere and any(v.model == alias for v in test.variants)

    def models_behind(self, alias: str) -> object:
        """The provider models that an alias stands for. A failover is a fallback, not part of the test."""
        declared = self.settings.ai.models.get(alias)
        if declared and declared.canary:
            return [(each.provider, each.provider_model, each.weight) for each in declared.canary]
        return (declared.provider, declared.provider_model) if declared and declared.provider_model else alias

    def require_secrets(self, alias: str) -> None:
        """Raises ConfigError if a provider that answers for this alias lacks a variable."""
        ai = self.settings.ai
        if alias in ai.models:
            providers = {name for _, name in providers_named(ai.models[alias])}
        else:
            providers = {provider.name for provider in ai.providers if provider.kind == "gateway"}
        if problems := [problem for name in providers for problem in self.missing_secrets.get(name, ())]:
            raise ConfigError(problems)

    def prompt_reference(self, variant: Variant) -> str | None:
        """The variant's own, else that of its alias."""
        alias = self.settings.ai.models.get(variant.model)
        return variant.prompt or (alias.prompt if alias else None)

    def check_replaces(self, running: "Config") -> None:
        """Raises ConfigError where only a restart can put this in the place of `running`."""
        before, after = running._fixed_while_running(), self._fixed_while_running()
        if changed := [key for key in before if key in after and after[key] != before[key]]:
            raise ConfigError(Problem(self.name, None, key, "changes only with a restart") for key in changed)

    def _fixed_while_running(self) -> dict[Key, object]:
        experiments = self.settings.ai.experiments
        fixed: dict[Key, object] = {EXPERIMENTS: experiments is None}
        if experiments:
            fixed[*EXPERIMENTS, "store"] = experiments.store
        for name in () if self.embedded else ("listen", "workers", "shutdown_grace"):
            fixed["gateway", name] = getattr(self.settings.gateway, name)
        return fixed


def load_config(
    source: Source,
    *,
    embedded: bool = False,
    host_calls_models: bool = False,
    run_only: RunOnly | None = None,
    check: Callable[[Config, Findings], None] | None = None,
) -> Config:
    """Raises ConfigError, with the problems of the file's shape, of the gateway, and those that `check` adds.

    `embedded` leaves to the host whatever abgate does not need of the file.
    """
    origin = source if isinstance(source, Mapping) else Path(source).absolute()
    folder = origin.parent if isinstance(origin, Path) else Path.cwd()
    tree, yaml_problems = (source, []) if isinstance(source, Mapping) else _read(Path(source))
    findings = Findings()
    settings = parse_settings(tree, Settings, findings, embedded=embedded)
    if run_only and run_only.store and (experiments := settings.ai.experiments):
        experiments = structs.replace(experiments, store=str(run_only.store.absolute()))
        settings = structs.replace(settings, ai=structs.replace(settings.ai, experiments=experiments))
    external = ExternalValues(folder, findings, defer_secrets=run_only is not None)
    settings = external.resolve(settings)
    config = Config(
        origin,
        folder,
        settings,
        embedded=embedded,
        host_calls_models=host_calls_models,
        alias_keys=_alias_keys(settings, tree),
    )
    names_own_address = (
        not embedded and "gateway" in _keys_given(tree) and "listen" in _keys_given(tree["gateway"])
    )
    GatewayChecks(settings, findings, config.alias_keys, names_own_address).run()
    if settings.ai.experiments:
        check_webhooks(settings.ai.experiments.webhooks, findings)
    if check:
        check(config, findings)
    problems = [Problem(_name(source), line_of(tree, key), key, message) for key, message in findings]
    if embedded:
        host = HostConfig(settings.ai, host_calls_models=host_calls_models)
        config = replace(
            config, host_only_aliases=host.host_only_aliases(each.key for each in yaml_problems + problems)
        )
        yaml_problems = [
            each for each in yaml_problems if host.matters(each.key) or host.may_hide_ab_test(each.key)
        ]
        problems = [problem for problem in problems if host.matters(problem.key)]
    if yaml_problems or problems:
        raise ConfigError(yaml_problems + problems)
    deferred = [
        Problem(config.name, line_of(tree, key), key, said) for key, said in external.deferred.items()
    ]
    return _with_missing_secrets(config, deferred) if deferred else config


def _with_missing_secrets(config: Config, deferred: Sequence[Problem]) -> Config:
    """Record the providers that lack a variable, and remove them from every failover list."""
    ai = config.settings.ai
    missing_secrets = {
        provider.name: problems
        for index, provider in enumerate(ai.providers)
        if (problems := [each for each in deferred if each.key[:3] == ("ai", "providers", index)])
    }
    models = {
        name: structs.replace(
            alias, failover=tuple(each for each in alias.failover if each.provider not in missing_secrets)
        )
        for name, alias in ai.models.items()
    }
    settings = structs.replace(config.settings, ai=structs.replace(ai, models=models))
    return replace(config, settings=settings, missing_secrets=missing_secrets)


def _read(path: Path) -> tuple[Any, list[Problem]]:
    try:
        tree, problems = read_document(path)
    except ConfigError:
        raise
    except InputError as error:
        message = str(error).removeprefix(f"{path}: ")
        if isinstance(error.__context__, FileNotFoundError):
            message = "no such file; name a config with -c, or write one with `abgate init`"
        raise ConfigError([Problem(str(path), None, (), message)]) from None
    if not tree:  # an editor that is saving the file may leave it empty for a moment
        raise ConfigError([Problem(str(path), None, (), "is empty; `abgate init` writes a starter config")])
    return tree, problems


def _alias_keys(settings: Settings, tree: Any) -> dict[str, frozenset[str]]:
    given = tree["ai"]["models"] if settings.ai.models else {}
    return {str(name): _keys_given(alias) for name, alias in given.items() if isinstance(name, str | int)}


def _keys_given(node: object) -> frozenset[str]:
    items = node.items() if isinstance(node, Mapping) else ()
    return frozenset(key for key, value in items if not is_null(value) and value not in ([], (), {}))


def _name(source: Source) -> str:
    return "the config" if isinstance(source, Mapping) else str(source)
