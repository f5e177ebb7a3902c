"""From a config file to a catalog, at a start and at each reload."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace

from abgate.catalog.references import EVALS, names_undeclared_prompts
from abgate.catalog.resolved import Catalog, resolve
from abgate.catalog.scores import OnlineScores, bind_online_scores, with_judges
from abgate.catalog.stored import Stored, add_versions
from abgate.catalog.validator import validate
from abgate.config.load import Config, RunOnly, Source, load_config
from abgate.config.problems import Findings
from abgate.config.settings import Experiments, Settings
from abgate.errors import InputError, StoreError
from abgate.store.catalog import peek_at_stored

_SHARED_BY_CASES = ("dataset", "golden_set", "expected", "scorer", "scores")


def load_catalog(
    source: Source,
    *,
    embedded: bool = False,
    host_calls_models: bool = False,
    read_datasets: bool = False,
    stored: Stored | None = None,
    run_only: RunOnly | None = None,
    before_scorers: Callable[[Config], None] | None = None,
) -> Catalog:
    """Raises ConfigError. A bad dataset stops only its eval, so none is read unless `read_datasets`.

    Without `stored`, the store is read only if the config names a prompt version that the file lacks.
    `before_scorers` is called before any of the user's own code is imported.
    """
    scores: OnlineScores = {}

    def check(config: Config, findings: Findings) -> None:
        nonlocal scores, stored
        if before_scorers:
            before_scorers(config)
        if stored is None and names_undeclared_prompts(config):
            with suppress(InputError, StoreError):  # the validator reports each version that is not found
                stored = read_store_of(config)
        validate(add_versions(config, stored.versions) if stored and stored.versions else config, findings)
        scores = bind_online_scores(config, findings)
        _check_cases(config, findings, read_datasets=read_datasets)

    config = load_config(
        source, embedded=embedded, host_calls_models=host_calls_models, run_only=run_only, check=check
    )
    return resolve(with_judges(config, scores), scores, {}, stored)


def read_store_of(config: Config) -> Stored:
    """What the config's store holds, without creating or upgrading it. An event loop may be running."""
    if config.settings.ai.experiments is None:
        return Stored()
    with ThreadPoolExecutor(1) as thread:
        return thread.submit(asyncio.run, peek_at_stored(config.experiments.store)).result()


def load_for_reading(source: Source) -> Catalog:
    """For commands that only read the store: they need no provider, and the file may be a host's."""
    return load_catalog(source, embedded=True, host_calls_models=True)


def load_again(running: Catalog) -> Catalog:
    """Load the same source again. Raises ConfigError if the change needs a restart or is invalid."""
    old = running.declared
    catalog = load_catalog(
        old.source, embedded=old.embedded, host_calls_models=old.host_calls_models, stored=running.stored
    )
    catalog.declared.check_replaces(old)
    return catalog


def with_settings(running: Catalog, settings: Settings) -> Catalog:
    """The catalog of `settings`, which another process has loaded from the same source."""
    config, findings = replace(running.declared, settings=settings), Findings()
    scores = bind_online_scores(config, findings)
    if messages := [message for _, message in findings]:
        raise InputError(messages[0])
    return resolve(
        with_judges(config, scores),
        scores,
        {},
        read_store_of(config) if names_undeclared_prompts(config) else None,
    )


def _check_cases(config: Config, findings: Findings, *, read_datasets: bool) -> None:
    experiments = config.settings.ai.experiments or Experiments()
    for name, spec in experiments.evals.items():
        key = (*EVALS, name)
        blank = any(findings.is_blank((*key, shared)) for shared in _SHARED_BY_CASES)
        needs_file = spec.dataset and not spec.golden_set
        if blank or findings.holds_blank((*key, "input")) or (needs_file and not read_datasets):
            continue
        from abgate.evals.case_sources import load_cases  # most gateways never need the scorers

        for rest, message in load_cases(spec, config.folder, experiments.judge).problems():
            if not (rest and findings.holds_blank((*key, *rest[:2]))):
                findings.add((*key, *rest), message)
