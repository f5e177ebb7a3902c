"""Loading a config: every step from YAML to frozen settings, with every problem reported at once."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Any

from msgspec import structs

from abgate.config.document import line_of, read_document
from abgate.config.experiment_checks import ExperimentChecks
from abgate.config.gateway_checks import GatewayChecks
from abgate.config.host import HostsFile
from abgate.config.outside import Outside
from abgate.config.problems import ConfigError, Findings, Key, Problem
from abgate.config.routing import build_routes
from abgate.config.settings import EXPERIMENTS, Experiments, Settings
from abgate.config.shape import shape
from abgate.config.values import is_null
from abgate.errors import InputError
from abgate_hooks.proxy.routes import Routes

Source = str | PathLike[str] | Mapping[str, Any]


@dataclass(frozen=True)
class Config:
    source: Path | Mapping[str, Any] = field(repr=False)  # it and the settings hold credentials
    folder: Path
    settings: Settings = field(repr=False)
    embedded: bool = False
    host_calls_models: bool = False
    hosts_aliases: frozenset[str] = frozenset()  # written in terms that only the host understands

    @cached_property
    def routes(self) -> Routes:
        ai = self.settings.ai
        understood = {name: alias for name, alias in ai.models.items() if name not in self.hosts_aliases}
        return build_routes(structs.replace(ai, models=understood))

    @property
    def experiments(self) -> Experiments:
        if self.settings.ai.experiments is None:
            raise InputError(f"{_name(self.source)} has no ai.experiments block")
        return self.settings.ai.experiments

    def reread(self) -> "Config":
        """The same source as it is now. Raises ConfigError where that cannot take this one's place."""
        new = load_config(self.source, embedded=self.embedded, host_calls_models=self.host_calls_models)
        before, after = self._fixed_while_running(), new._fixed_while_running()
        if changed := [key for key in before if key in after and after[key] != before[key]]:
            file = _name(self.source)
            raise ConfigError(Problem(file, None, key, "changes only with a restart") for key in changed)
        return new

    def _fixed_while_running(self) -> dict[Key, object]:
        experiments = self.settings.ai.experiments
        fixed: dict[Key, object] = {EXPERIMENTS: experiments is None}
        if experiments:
            fixed[*EXPERIMENTS, "store"] = experiments.store
        for name in () if self.embedded else ("listen", "workers", "shutdown_grace"):
            fixed["gateway", name] = getattr(self.settings.gateway, name)
        return fixed


def load_config(source: Source, *, embedded: bool = False, host_calls_models: bool = False) -> Config:
    """Raises ConfigError. `embedded` leaves to the host whatever abgate does not need of the file."""
    origin = source if isinstance(source, Mapping) else Path(source).absolute()
    folder = origin.parent if isinstance(origin, Path) else Path.cwd()
    tree, unread = (source, []) if isinstance(source, Mapping) else _read(Path(source))
    findings = Findings()
    settings = Outside(folder, findings).bring_in(shape(tree, findings, embedded=embedded))
    config = Config(origin, folder, settings, embedded, host_calls_models)
    _cross_check(config, tree, findings)
    problems = [Problem(_name(source), line_of(tree, key), key, message) for key, message in findings]
    if embedded:
        host = HostsFile(settings.ai, host_calls_models=host_calls_models)
        config = replace(config, hosts_aliases=host.misread_aliases(each.key for each in unread + problems))
        unread = [each for each in unread if host.matters(each.key) or host.may_hold_a_test(each.key)]
        problems = [problem for problem in problems if host.matters(problem.key)]
    if unread or problems:
        raise ConfigError(unread + problems)
    return config


def load_for_reading(source: Source) -> Config:
    """For commands that only read the store: they need no provider, and the file may be a host's."""
    return load_config(source, embedded=True, host_calls_models=True)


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
    if not tree:  # as it is for a moment while an editor saves it
        raise ConfigError([Problem(str(path), None, (), "is empty; `abgate init` writes a starter config")])
    return tree, problems


def _cross_check(config: Config, tree: Any, findings: Findings) -> None:
    ai = config.settings.ai
    given = tree["ai"]["models"] if ai.models else {}
    alias_keys = {
        str(name): _keys_given(alias) for name, alias in given.items() if isinstance(name, str | int)
    }
    names_own_address = (
        not config.embedded and "gateway" in _keys_given(tree) and "listen" in _keys_given(tree["gateway"])
    )
    GatewayChecks(config.settings, findings, alias_keys, names_own_address).run()

    host_declares_no_routes = config.embedded and not any(
        not alias.ab_test and (alias.provider or alias.canary) for alias in ai.models.values()
    )
    has_gateway = any(provider.kind == "gateway" for provider in ai.providers)
    foreign_aliases = has_gateway or config.host_calls_models or host_declares_no_routes
    experiments = ai.experiments or Experiments()
    ExperimentChecks(
        ai, experiments, config.routes, config.folder, findings, alias_keys, foreign_aliases
    ).run()


def _keys_given(node: object) -> frozenset[str]:
    items = node.items() if isinstance(node, Mapping) else ()
    return frozenset(key for key, value in items if not is_null(value) and value not in ([], (), {}))


def _name(source: Source) -> str:
    return "the config" if isinstance(source, Mapping) else str(source)
