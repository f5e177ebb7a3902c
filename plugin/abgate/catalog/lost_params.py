"""Params that the provider behind an alias has no place for."""

from collections.abc import Iterator, Mapping
from typing import Any

from abgate.config.load import Config
from abgate.config.settings import Experiments
from abgate_hooks.dialects.messages import CURRENT_VERSION


def lost_params(config: Config) -> Iterator[str]:
    """A note for each variant and eval that has some. No error: a caller's own dialect may take them."""
    experiments = config.settings.ai.experiments or Experiments()
    for test, spec in experiments.ab_tests.items():
        for variant in spec.variants:
            yield from _notes(
                config, f"the variant {variant.name!r} of {test!r}", variant.model, variant.params
            )
    for name, planned in experiments.evals.items():
        yield from _notes(config, f"the eval {name!r}", planned.model or "", planned.params)


def _notes(config: Config, owner: str, alias: str, params: Mapping[str, Any]) -> Iterator[str]:
    providers = {target.provider.name: target.provider for target in config.routes.targets(alias)}
    for name, provider in providers.items():
        dialect = provider.kind.dialect
        if lost := dialect.lost_params(params, {"anthropic-version": CURRENT_VERSION, **provider.headers}):
            yield (
                f"Note: {owner} sets {', '.join(lost)}, which cannot arrive at the provider {name!r}: "
                f"the current {dialect.name} API has no such param."
            )
