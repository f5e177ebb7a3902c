"""What the writer has to know of the catalog."""

from collections.abc import Collection, Mapping

from msgspec import Struct

from abgate.catalog.resolved import Catalog
from abgate.evidence.metrics import Metric, outcome_metrics


class CountingRules(Struct, frozen=True, kw_only=True):
    labels: Collection[str] = ()  # of feedback: those that tests are decided or guarded by
    test_of: Mapping[str, str] = {}  # by alias
    guarded: Collection[str] = ()  # the revisions whose recent requests guardrails read
    every_unit: Collection[str] = ()  # those whose outcomes or segments need a row for every unit
    outcomes: Mapping[str, Metric] = {}

    @classmethod
    def of(cls, catalog: Catalog) -> "CountingRules":
        tests = catalog.tests.values()
        outcomes = outcome_metrics(catalog.config.experiments.metrics)
        harms = (name for test in tests if test.spec.guardrails for name in test.spec.guardrails.max_harm)
        return cls(
            labels={*(test.spec.metric for test in tests), *harms},
            test_of={alias: test.name for alias, test in catalog.test_of.items()},
            guarded={test.revision for test in tests if test.spec.guardrails},
            every_unit={test.revision for test in tests if outcomes or test.spec.segments},
            outcomes=outcomes,
        )
