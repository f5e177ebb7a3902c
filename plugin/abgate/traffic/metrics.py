"""Prometheus metrics. Every label is a name from the config, or one of a fixed few."""

from collections.abc import Iterable
from operator import attrgetter
from typing import get_args

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram

from abgate.evidence.records import Assignment, OnlineScore, RequestOutcome, grouped
from abgate.store.state import Event
from abgate.traffic.snapshot import Snapshot

_SECONDS = (0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 20, 40, 80, 160, 320, 640)
_VARIANT = ("experiment", "variant")
_SCORE = ("experiment", "score")
_SERIES = attrgetter("experiment", "variant", "role", "outcome")
_COUNTED_EVENTS = ("promotion", "rollback", "pause", "drop")


class Metrics:
    def __init__(self, registry: CollectorRegistry) -> None:
        def counter(name: str, about: str, *labels: str) -> Counter:
            return Counter(name, about, labels, registry=registry)

        def seconds(name: str, about: str) -> Histogram:
            return Histogram(name, about, _VARIANT, buckets=_SECONDS, registry=registry)

        def flag(name: str, about: str) -> Gauge:
            return Gauge(name, about, _VARIANT, registry=registry, multiprocess_mode="livemostrecent")

        self.selections = counter(
            "dwara_ai_experiment_variant_selections_total", "A/B test variant selections.", *_VARIANT
        )
        self.requests = counter("abgate_requests_total", "Requests, by how they ended.", *_VARIANT, "outcome")
        self.latency = seconds("abgate_request_duration_seconds", "Time to the end of a successful answer.")
        self.first_token = seconds("abgate_first_token_seconds", "Time to the first token of a stream.")
        self.tokens = counter(
            "abgate_tokens_total", "Tokens that providers reported.", *_VARIANT, "direction"
        )
        self.cost = counter("abgate_cost_usd_total", "The cost of the answers that have a price.", *_VARIANT)
        self.shadows = counter("abgate_shadow_requests_total", "Shadow calls.", *_VARIANT, "outcome")
        self.shadow_cost = counter("abgate_shadow_cost_usd_total", "The cost of shadow calls.", *_VARIANT)
        self.judge_calls = counter("abgate_judge_calls_total", "Calls for online scores.", *_SCORE)
        self.judge_cost = counter("abgate_judge_cost_usd_total", "The cost of those calls.", *_SCORE)
        self.skipped = counter(
            "abgate_samples_skipped_total",
            "Sampled requests that got no score, shadow or capture.",
            "experiment",
        )
        self.decisions = counter(
            "abgate_decisions_total", "Promotions, rollbacks, pauses and drops.", *_VARIANT, "kind", "actor"
        )
        self.promoted = flag("abgate_variant_promoted", "1 while the variant is promoted.")
        self.paused = flag("abgate_variant_paused", "1 while the variant is paused.")
        self.dropped_variant = flag("abgate_variant_dropped", "1 once the variant is dropped as a loser.")
        self.exposure = Gauge(
            "abgate_exposure",
            "The share of units that are in the test.",
            ("experiment",),
            registry=registry,
            multiprocess_mode="livemostrecent",
        )
        self.dropped_rows = counter(
            "abgate_writer_dropped_rows_total", "Rows that overflowed or were refused."
        )
        self.depth = Gauge(
            "abgate_writer_queue_depth",
            "Rows that wait for the store.",
            registry=registry,
            multiprocess_mode="livesum",
        )
        self.store_size = Gauge(
            "abgate_store_size_bytes",
            "What the store takes on disk.",
            registry=registry,
            multiprocess_mode="livemostrecent",
        )
        self._series: dict[tuple[str, str], _VariantSeries] = {}

    def follow_snapshot(self, snapshot: Snapshot) -> None:
        """Make every series present before its first request."""
        for test in snapshot.catalog.tests.values():
            self.skipped.labels(test.name)
            for variant in test.variants:
                if (test.name, variant.name) not in self._series:
                    self._series[test.name, variant.name] = _VariantSeries(self, test.name, variant.name)
        for name in {experiment for experiment, _ in self._series}:
            running = snapshot.catalog.tests.get(name)
            self.exposure.labels(name).set(snapshot.exposure(running).share if running else 0)
        promoted = {(ruling.experiment, ruling.variant) for ruling in snapshot.promotions.values()}
        for names in self._series:
            self.promoted.labels(*names).set(names in promoted)
            self.paused.labels(*names).set(names in snapshot.pauses)
            self.dropped_variant.labels(*names).set(names in snapshot.drops)

    def selected(self, experiment: str, variant: str) -> None:
        self._series[experiment, variant].selections.inc()

    def observe(self, rows: Iterable[Assignment]) -> None:
        """Takes a batch, because each update of a series takes a lock."""
        for (experiment, variant, role, outcome), alike in grouped(rows, _SERIES).items():
            cost = sum([row.cost or 0 for row in alike])
            if role == "shadow":
                self.shadows.labels(experiment, variant, outcome).inc(len(alike))
                self.shadow_cost.labels(experiment, variant).inc(cost)
                continue
            series = self._series[experiment, variant]
            series.requests[outcome].inc(len(alike))
            series.input_tokens.inc(sum([row.input_tokens or 0 for row in alike]))
            series.output_tokens.inc(sum([row.output_tokens or 0 for row in alike]))
            series.cost.inc(cost)
            for row in alike:
                if outcome == "ok":
                    series.latency.observe(row.latency_ms / 1000)
                if row.first_token_ms:
                    series.first_token.observe(row.first_token_ms / 1000)

    def observe_score(self, score: OnlineScore) -> None:
        if score.judge_calls:
            self.judge_calls.labels(score.experiment, score.score).inc(score.judge_calls)
            self.judge_cost.labels(score.experiment, score.score).inc(score.judge_cost or 0)

    def observe_event(self, event: Event) -> None:
        if event.kind in _COUNTED_EVENTS:
            self.decisions.labels(event.experiment, event.variant, event.kind, event.actor).inc()


class _VariantSeries:
    """One variant's series, looked up once."""

    def __init__(self, metrics: Metrics, *names: str) -> None:
        self.selections = metrics.selections.labels(*names)
        self.requests = {
            outcome: metrics.requests.labels(*names, outcome) for outcome in get_args(RequestOutcome)
        }
        self.latency = metrics.latency.labels(*names)
        self.first_token = metrics.first_token.labels(*names)
        self.input_tokens = metrics.tokens.labels(*names, "input")
        self.output_tokens = metrics.tokens.labels(*names, "output")
        self.cost = metrics.cost.labels(*names)
        metrics.decisions.labels(*names, "pause", "guardrail")  # so that an alert sees the first rise
