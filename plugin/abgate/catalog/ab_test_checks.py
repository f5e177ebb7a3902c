"""The checks of one A/B test, whether it is in the config or stored."""

import re
from dataclasses import dataclass
from itertools import pairwise

from abgate.catalog.references import EVALS, JUDGE, MODELS, References
from abgate.config.gateway_checks import HEADER_NAME, check_unique, check_weights
from abgate.config.problems import Key
from abgate.config.settings import AbTest, MarginText, OnlineScoreRule, Ramp
from abgate.errors import InputError, suggest
from abgate.margin import Margin

MAX_SEGMENTS = 8
_SEGMENT_SOURCE = re.compile(rf"consumer|metadata\..+|header: *{HEADER_NAME.pattern}")
_CREDENTIAL_HEADERS = ("authorization", "proxy-authorization", "x-api-key", "api-key", "cookie")
_ASSIGN_BY = ("request_id", "user", "conversation", "consumer")


@dataclass(frozen=True)
class AbTestChecks(References):
    name: str
    test: AbTest
    key: Key

    def run(self) -> None:
        test, key, findings = self.test, self.key, self.findings
        variants = (*key, "variants")
        if len(test.variants) < 2:
            findings.add(variants, "a test needs at least two variants")
        else:
            check_weights(findings, variants, "variant", [variant.weight for variant in test.variants])
        check_unique(findings, variants, "name", (variant.name for variant in test.variants))
        for index in range(len(test.variants)):
            self._variant(index)
        self._assign_by()
        for index, name in enumerate(test.evals):
            findings.refer((*key, "evals", index), "eval", name, self.experiments.evals, declared_at=EVALS)
        for name, rule in test.online_scores.items():
            self._online_score(name, rule)
        self._metric(test.metric, (*key, "metric"))
        self._segments()
        self._goal()
        self._guardrails()
        if isinstance(test.exposure, Ramp):
            self._ramp(test.exposure, (*key, "exposure", "steps"))

    def _variant(self, index: int) -> None:
        test, add = self.test, self.findings.add
        variant, key = test.variants[index], (*self.key, "variants", index)
        self.check_plain_alias(variant.model, (*key, "model"))
        self.check_prompt(variant.prompt, (*key, "prompt"))
        self.check_params(variant.params, key)
        if variant.replace_system and not self.config.prompt_reference(variant):
            prompts = (*key, "prompt"), (*MODELS, variant.model, "prompt")
            add((*key, "replace_system"), "needs a prompt to replace the caller's", judged_from=prompts)
        if not variant.shadow:
            return
        if index == 0:
            add((*key, "shadow"), "the first variant is the control, which shadows are compared with")
        elif not test.online_scores:
            message = "needs an entry in online_scores, or nothing would read the shadow's answers"
            add((*key, "shadow"), message, judged_from=[(*self.key, "online_scores")])
        elif not test.variants[0].weight:
            message = "copies the control's requests, so the control needs a weight above 0"
            add((*key, "shadow"), message, judged_from=[(*self.key, "variants", 0, "weight")])

    def _assign_by(self) -> None:
        assign_by = self.test.assign_by
        source, _, header = assign_by.partition(":")
        if assign_by not in _ASSIGN_BY and not (source == "header" and HEADER_NAME.fullmatch(header.strip())):
            hint = suggest(assign_by.lower(), (*_ASSIGN_BY, "header:NAME"))
            self.findings.add((*self.key, "assign_by"), f"{assign_by!r} is not known; {hint}")

    def _online_score(self, name: str, rule: OnlineScoreRule) -> None:
        key = (*self.key, "online_scores", name)
        if name in self.experiments.metrics:
            self.findings.add(key, "has the name of an outcome in ai.experiments.metrics; rename one of them")
        if rule.scorer == "llm_judge" and not (rule.own_judge or self.experiments.judge):
            message = "llm_judge needs ai.experiments.judge to name the model that grades"
            self.findings.add((*key, "scorer"), message, judged_from=[JUDGE])

    def _segments(self) -> None:
        key, add = (*self.key, "segments"), self.findings.add
        if len(self.test.segments) > MAX_SEGMENTS:
            add(key, f"a test may have at most {MAX_SEGMENTS} segments")
        for name, source in self.test.segments.items():
            if ":" in name:
                add((*key, name), "a segment's name must not hold ':', since filters are written NAME:VALUE")
            if not _SEGMENT_SOURCE.fullmatch(source):
                add((*key, name), f"{source!r} is not known; give metadata.FIELD, header:NAME or consumer")
            elif source.removeprefix("header:").strip().lower() in _CREDENTIAL_HEADERS:
                add((*key, name), "names a header that holds credentials, and a segment's values are stored")

    def _goal(self) -> None:
        if goal := self.test.goal:
            promotion, key = self.experiments.auto_promotion, (*self.key, "goal", "not_worse_by")
            on_evals = bool(self.experiments.evals and promotion and promotion.evidence == "evals")
            self._margin(goal.not_worse_by, self.test.metric, key, on_evals=on_evals)
            if goal.saves == "cost":
                self._prices((*self.key, "goal", "saves"))

    def _guardrails(self) -> None:
        key, guardrails = (*self.key, "guardrails"), self.test.guardrails
        if guardrails and guardrails.max_cost_ratio:
            self._prices((*key, "max_cost_ratio"))
        for metric, margin in guardrails.max_harm.items() if guardrails else ():
            self._metric(metric, (*key, "max_harm", metric))
            self._margin(margin, metric, (*key, "max_harm", metric))

    def _metric(self, metric: str, key: Key) -> None:
        if metric in self.experiments.metrics and self.test.assign_by == "conversation":
            message = (
                f"the outcome {metric!r} is reported by unit, but the application cannot name a "
                "conversation; assign by user, consumer or header:NAME"
            )
            self.findings.add(key, message)

    def _margin(self, given: MarginText, metric: str, key: Key, *, on_evals: bool = False) -> None:
        try:
            margin = Margin.parse(given)
        except InputError as error:
            self.findings.add(key, str(error))
            return
        if margin.relative:
            return
        is_rate = metric == "thumbs" or metric in self.test.online_scores
        if metric in self.experiments.metrics:
            message = (
                f"a margin on the outcome {metric!r} must be a share of the control's mean, such as 5%; "
                "until the outcomes arrive, every variant is within a fixed one"
            )
            self.findings.add(key, message)
        elif is_rate and margin.size >= 1:
            self.findings.add(key, margin.why_too_wide(metric))
        elif on_evals and not is_rate:
            message = (
                f"is in the units of {metric!r}, which say nothing about the pass rate by which evals "
                "promote; give a share of the control's mean, such as 5%"
            )
            self.findings.add(key, message)

    def _ramp(self, ramp: Ramp, key: Key) -> None:
        if self.findings.holds_blank(key):
            return
        if not ramp.steps or any(share >= following for share, following in pairwise(ramp.steps)):
            self.findings.add(key, "must be shares that rise, such as [0.1, 0.5, 1]")

    def _prices(self, key: Key) -> None:
        """Require a price for each model that serves callers. Failover targets need none."""
        routes, pricing, models = self.config.routes, self.config.settings.ai.pricing, set()
        for variant in (each for each in self.test.variants if each.weight):
            if route := routes.by_alias.get(variant.model):
                models |= {chain[0].model for chain, _ in route.weighted}
            elif self.config.has_foreign_aliases and (routes.gateway or not pricing):
                # A host may price it under another name, but not with no prices at all.
                models.add(variant.model)
        if unpriced := sorted(model for model in models if model and model not in pricing):
            message = f"needs a price in ai.pricing for {', '.join(unpriced)}"
            self.findings.add(key, message, judged_from=[("ai", "pricing")])
