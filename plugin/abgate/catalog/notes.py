"""What a valid config will do that its author may not expect."""

from collections.abc import Iterator
from difflib import get_close_matches

from abgate.catalog.resolved import Catalog
from abgate.catalog.validator import score_rules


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
