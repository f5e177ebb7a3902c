"""What a valid config will do that its author may not expect."""

from collections.abc import Iterator, Mapping
from difflib import get_close_matches
from typing import Any

from abgate.catalog.resolved import Catalog
from abgate.catalog.validator import score_rules
from abgate.config.load import Config
from abgate.config.settings import Experiments
from abgate_hooks.dialects.messages import CURRENT_VERSION


def notes_on(catalog: Catalog) -> Iterator[str]:
    for name, spec in catalog.evals.items():
        rules = score_rules(spec).values()
        if not catalog.config.experiments.judge and any(
            r.scorer == "llm_judge" and not r.own_judge for r in rules
        ):
            yield (
                f"Warning: the eval {name!r} uses llm_judge with no judge, so it only checks that the answer "
                "contains the rubric. Name a model in ai.experiments.judge."
            )
    for name, test in catalog.tests.items():
        known = ["thumbs", *catalog.metrics, *test.spec.online_scores]
        for metric in (test.spec.metric, *(test.spec.guardrails.max_harm if test.spec.guardrails else ())):
            if metric not in known and (meant := get_close_matches(metric, known, n=1, cutoff=0.8)):
                yield f"Note: {name!r} reads {metric!r} as a feedback label; did you mean {meant[0]!r}?"


def lost_params(config: Config) -> Iterator[str]:
    """A note for each variant and eval that has some. No error: a caller's own dialect may take them."""
    experiments = config.settings.ai.experiments or Experiments()
    for test, spec in experiments.ab_tests.items():
        for variant in spec.variants:
            yield from _lost_param_notes(
                config, f"the variant {variant.name!r} of {test!r}", variant.model, variant.params
            )
    for name, planned in experiments.evals.items():
        yield from _lost_param_notes(config, f"the eval {name!r}", planned.model or "", planned.params)


def _lost_param_notes(config: Config, owner: str, alias: str, params: Mapping[str, Any]) -> Iterator[str]:
    providers = {target.provider.name: target.provider for target in config.routes.targets(alias)}
    for name, provider in providers.items():
        dialect = provider.kind.dialect
        if lost := dialect.lost_params(params, {"anthropic-version": CURRENT_VERSION, **provider.headers}):
            yield (
                f"Note: {owner} sets {', '.join(lost)}, which cannot arrive at the provider {name!r}: "
                f"the current {dialect.name} API has no such param."
            )
