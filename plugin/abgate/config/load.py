"""Loading a config: every step from YAML to frozen settings, with every problem reported at once."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Any

from abgate.config.document import line_of, read_document
from abgate.config.experiment_checks import ExperimentChecks
from abgate.config.gateway_checks import check_gateway
from abgate.config.outside import Outside
from abgate.config.problems import ConfigError, Finding, Key, Problem
from abgate.config.routing import build_routes
from abgate.config.settings import Experiments, Settings
from abgate.config.shape import Shaped
from abgate.errors import InputError
from abgate_hooks.proxy.routes import Routes

Source = str | PathLike[str] | Mapping[str, Any]


@dataclass(frozen=True)
class Config:
    source: Path | Mapping[str, Any]
    folder: Path
    settings: Settings
    embedded: bool = False
    host_calls_models: bool = False

    @cached_property
    def routes(self) -> Routes:
        return build_routes(self.settings.ai)

    @property
    def experiments(self) -> Experiments:
        if self.settings.ai.experiments is None:
            raise InputError(f"{_name(self.source)} has no ai.experiments block")
        return self.settings.ai.experiments

    def reread(self) -> "Config":
        """The same source as it is now. Raises InputError where that cannot take this one's place."""
        new = load_config(self.source, embedded=self.embedded, host_calls_models=self.host_calls_models)
        for key, value in new._fixed_while_running().items():
            if value != self._fixed_while_running()[key]:
                raise InputError(f"{_name(self.source)}: {key} changes only with a restart")
        return new

    def _fixed_while_running(self) -> dict[str, object]:
        gateway, experiments = self.settings.gateway, self.settings.ai.experiments
        listening = {"gateway.listen": gateway.listen, "gateway.workers": gateway.workers}
        return {
            **({} if self.embedded else listening),
            "whether there is an ai.experiments block": experiments is None,
            "ai.experiments.store": experiments and experiments.store,
        }


def load_config(source: Source, *, embedded: bool = False, host_calls_models: bool = False) -> Config:
    """Raises ConfigError. `embedded` leaves to the host whatever abgate does not need of the file."""
    origin: Path | Mapping[str, Any]
    if isinstance(source, Mapping):
        origin, folder, tree, problems = source, Path.cwd(), source, list[Problem]()
    else:
        origin = Path(source).absolute()
        if not origin.exists():
            raise InputError(
                f"{source}: no such file; name a config with -c, or write one with `abgate init`"
            )
        folder, (tree, problems) = origin.parent, read_document(Path(source))
    shaped, outside = Shaped(tree), Outside(folder)
    config = Config(origin, folder, outside.bring_in(shaped.settings), embedded, host_calls_models)
    unknown = [found for found in shaped.unknown if not embedded or found[0][:2] == ("ai", "experiments")]
    findings = shaped.findings
    findings += _not_caused_by(findings + unknown, [*outside.findings, *_cross_checks(config, tree)])
    problems += [
        Problem(_name(source), line_of(tree, key), key, message)
        for key, message in unknown + findings
        if not _is_the_hosts(key, config)
    ]
    if problems:
        raise ConfigError(problems)
    return config


def load_for_reading(source: Source) -> Config:
    """For commands that only read the store: they need no provider, and the file may be a host's."""
    return load_config(source, embedded=True, host_calls_models=True)


def _cross_checks(config: Config, tree: Any) -> Iterable[Finding]:
    ai = config.settings.ai
    yield from check_gateway(config.settings)
    given = {str(name): alias for name, alias in tree["ai"]["models"].items()} if ai.models else {}
    alias_keys = {
        name: frozenset(key for key, value in alias.items() if value)
        if isinstance(alias, Mapping)
        else frozenset()
        for name, alias in given.items()
    }
    all_are_tests = all(alias.ab_test for alias in ai.models.values())
    foreign = bool(config.routes.gateway) or config.host_calls_models or (config.embedded and all_are_tests)
    experiments = ai.experiments or Experiments()
    yield from ExperimentChecks(ai, experiments, config.routes, config.folder, alias_keys, foreign).findings()


def _not_caused_by(causes: list[Finding], findings: list[Finding]) -> list[Finding]:
    """Leave out what only follows from a value that was reported already, and was replaced by a blank."""
    reported = {key for key, _ in causes}
    kept = []
    for key, message in findings:
        if not any(key[:length] in reported for length in range(len(key) + 1)):
            kept.append((key, message))
            if "environment variable" in message:
                reported.add(key)
    return kept


def _is_the_hosts(key: Key, config: Config) -> bool:
    """A host routes by itself. Its providers matter only if abgate has to call a model through them."""
    if not config.embedded or key in ((), ("ai",)) or key[:2] in (("ai", "experiments"), ("ai", "pricing")):
        return False
    if key[0] != "ai":
        return True
    if key[1] == "models" and key[3:] in (("ab_test",), ("prompt",)):
        return False
    experiments = config.settings.ai.experiments or Experiments()
    shadows = any(variant.shadow for test in experiments.ab_tests.values() for variant in test.variants)
    return config.host_calls_models or not (experiments.evals or experiments.judge or shadows)


def _name(source: Source) -> str:
    return "the config" if isinstance(source, Mapping) else str(source)
