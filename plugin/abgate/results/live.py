"""Live results, for the admin API, `abgate status` and the dashboard alike."""

from msgspec import Struct

from abgate.config.settings import Goal
from abgate.decide.arms import Standing, standings
from abgate.decide.forecast import Forecast, forecast
from abgate.decide.live_verdict import LiveStatus, Savings
from abgate.decide.segments import SegmentFinding, SegmentValue, findings
from abgate.decide.sequential import estimate
from abgate.decide.shadows import ShadowVerdict, shadow_verdict
from abgate.decide.warnings import traffic_warnings
from abgate.errors import require_choice
from abgate.evidence.metrics import DRAWN, UNANSWERED, UNIT_COST, Direction, Source, score_measure
from abgate.evidence.moments import Moments
from abgate.evidence.tally import Counts, Histogram, Tally, percentile
from abgate.results.definitions import weight_shares
from abgate.results.live_evidence import LiveEvidence, evidence_of, map_tests, promotes_on_live
from abgate.results.scores import ScoreSummary, agreement_warnings, judge_cost, summarize_scores
from abgate.store.database import Reader
from abgate.store.ledger import read_checkpoints
from abgate.store.revisions import VariantDefinition
from abgate.traffic.snapshot import Exposure, Snapshot


class Percentiles(Struct, frozen=True):
    """In milliseconds, to within 1%."""

    p50: float | None
    p95: float | None
    p99: float | None


class ScoreResults(Struct, frozen=True):
    units: int
    mean: float | None
    errors: int


class ShadowResults(Struct, frozen=True):
    """A variant's shadow calls, which none of its other figures include."""

    requests: int
    errors: int
    cost: float | None
    latency_ms: Percentiles
    scores: dict[str, ShadowVerdict]


class VariantResults(Struct, frozen=True):
    """`requests` counts all that it served, and `roles` says why. Only assigned requests are evidence.

    `share` is the share of units that it serves now, or in an earlier revision that of its weight.
    """

    name: str
    model: str
    prompt_version: str | None
    weight: float
    share: float
    paused: bool
    dropped: bool
    requests: int
    errors: int
    aborted: int
    failover_share: float | None
    roles: dict[str, int]
    units: int
    rated_units: int
    share_rated: float | None
    mean: float | None
    difference: float | None
    interval: tuple[float, float] | None
    latency_ms: Percentiles
    first_token_ms: Percentiles
    input_tokens: int | None
    output_tokens: int | None
    cost: float | None
    cost_per_request: float | None
    cost_per_unit: float | None
    scores: dict[str, ScoreResults]
    shadow: ShadowResults | None


class MetricResults(Struct, frozen=True):
    """With `is_rate`, its values lie between 0 and 1."""

    source: Source
    better: Direction
    is_rate: bool
    decides: bool
    variants: list[Standing]


class NextStep(Struct, frozen=True):
    """A ramp's next step. It is taken at `due_at`, unless something blocks it."""

    next_share: float
    due_at: float | None
    held_because: str | None


class LiveResults(Struct, frozen=True):
    """`reason` is the `finding` followed by the `warnings`. `segments` are those of the one asked for."""

    name: str
    revision: str
    aliases: list[str]
    assign_by: str
    metric: str
    goal: Goal | None
    exposure: float | None
    ramp: NextStep | None
    status: LiveStatus
    winner: str | None
    reason: str
    finding: str
    warnings: list[str]
    forecast: Forecast | None
    savings: Savings | None
    sample_ratio_ok: bool
    promoted: str | None
    unkeyed: int
    variants: list[VariantResults]
    metrics: dict[str, MetricResults]
    scores: dict[str, ScoreSummary]
    judge_cost: float | None
    worse_in: list[SegmentFinding]
    segments: dict[str, SegmentValue] | None


class Point(Struct, frozen=True):
    """A variant's difference from the control, as it stood when `units` had been rated in all."""

    at: float
    units: int
    difference: float
    interval: tuple[float, float] | None


async def live_results(
    reader: Reader, snapshot: Snapshot, name: str, revision: str | None = None, by: str | None = None
) -> LiveResults:
    """The results of the current revision or an earlier one, even of a test that has ended."""
    return results_from(await evidence_of(reader, snapshot, name, revision), snapshot, by)


async def all_live_results(reader: Reader, snapshot: Snapshot) -> list[LiveResults]:
    return await map_tests(reader, snapshot, lambda evidence: results_from(evidence, snapshot))


async def difference_history(
    reader: Reader, snapshot: Snapshot, name: str, revision: str | None = None
) -> dict[str, list[Point]]:
    """For each variant but the control, how its difference and its interval moved as the evidence grew."""
    evidence = await evidence_of(reader, snapshot, name, revision)
    test = evidence.test
    points: dict[str, list[Point]] = {arm.name: [] for arm in test.arms[1:] if arm.weight}
    for at, sums in await read_checkpoints(reader, evidence.definition.revision, test.metric.measure):
        for variant in points.keys() & sums.keys():
            found = estimate(sums.get(test.control.name, Moments()), sums[variant], test.alpha)
            if found.difference is not None:
                units = sum(each.n for each in sums.values())
                points[variant].append(Point(at, units, found.difference, found.interval))
    return points


def results_from(evidence: LiveEvidence, snapshot: Snapshot, by: str | None = None) -> LiveResults:
    definition, verdict, name = evidence.definition, evidence.verdict(), evidence.definition.experiment
    current = snapshot.catalog.tests.get(name)
    if current and current.revision != definition.revision:
        current = None
    promotion = snapshot.promotions.get(name) if current else None
    exposure = snapshot.exposure(current) if current else None
    metrics = {
        metric.name: MetricResults(
            source=metric.source,
            better=metric.better,
            is_rate=metric.is_rate,
            decides=metric == evidence.test.metric,
            variants=standings(evidence.test, metric),
        )
        for metric in evidence.metrics
    }
    shares = snapshot.shares(current) if current else weight_shares(definition)
    deciding = zip(definition.variants, metrics[definition.metric].variants, strict=True)
    variants = [
        _variant(evidence, variant, standing, shares.get(variant.name, 0)) for variant, standing in deciding
    ]
    warnings = list(traffic_warnings(evidence.ledger.tallies))
    if verdict.hold and current and not promotion and promotes_on_live(evidence.config):
        warnings.insert(0, f"It is not promoted yet, because {verdict.hold}.")
    control, *others = definition.variants
    twins = [each.name for each in others if each.weight and each.sends and each.sends == control.sends]
    warnings += [f"This is an A/A test: {twin} sends the same as {control.name}." for twin in twins]
    scores = summarize_scores(evidence)
    warnings += agreement_warnings(evidence, scores)
    segments = evidence.segments()
    if by is not None:
        require_choice("segment", by, segments)
    worse_in = findings(segments)
    warnings += map(str, worse_in)
    return LiveResults(
        name=name,
        revision=definition.revision,
        aliases=[alias for alias, test in snapshot.catalog.test_of.items() if test.name == name],
        assign_by=definition.assign_by,
        metric=definition.metric,
        goal=definition.goal,
        exposure=exposure.share if exposure else None,
        ramp=_ramp(evidence, exposure) if exposure and not promotion else None,
        status=verdict.status,
        winner=verdict.winner,
        reason=" ".join([verdict.reason, *warnings]),
        finding=verdict.reason,
        warnings=warnings,
        forecast=_forecast(evidence, verdict.growth, exposure.share if exposure and not promotion else 0),
        savings=verdict.savings,
        sample_ratio_ok=verdict.sample_ratio_ok,
        promoted=promotion.variant if promotion else None,
        unkeyed=sum(variant.roles.get("unkeyed", 0) for variant in variants),
        variants=variants,
        metrics=metrics,
        scores=scores,
        judge_cost=judge_cost(evidence),
        worse_in=worse_in,
        segments=None if by is None else segments[by],
    )


def _ramp(evidence: LiveEvidence, exposure: Exposure) -> NextStep | None:
    if exposure.next_share is None:
        return None
    return NextStep(exposure.next_share, exposure.due_at, evidence.ramp_obstacle())


def _forecast(evidence: LiveEvidence, growth: float | None, exposure: float) -> Forecast | None:
    rate = evidence.ledger.recent.traffic_rate()
    units = sum(arm.sums(UNANSWERED).n for arm in evidence.test.serving)
    return forecast(growth, units, rate.units_per_day * exposure if rate else None)


def _variant(
    evidence: LiveEvidence, variant: VariantDefinition, standing: Standing, share: float
) -> VariantResults:
    tally = evidence.ledger.tally(variant.name)
    served = tally.served()
    drawn = 0 if variant.name in evidence.dropped else tally.measure(DRAWN).n
    units = max(drawn, tally.measure(UNANSWERED).n)  # a dropped variant's later units went to the others
    scores = {name: score_measure(name, revision) for name, revision in evidence.definition.scores.items()}
    return VariantResults(
        name=variant.name,
        model=variant.model,
        prompt_version=variant.prompt_version,
        weight=variant.weight,
        share=share,
        paused=variant.name in evidence.paused,
        dropped=variant.name in evidence.dropped,
        requests=served.requests,
        errors=served.errors,
        aborted=served.aborted,
        failover_share=served.failover_share,
        roles={role: counts.requests for role, counts in tally.counts.items() if role != "shadow"},
        units=units,
        rated_units=standing.units,
        share_rated=standing.units / units if units else None,
        mean=standing.mean,
        difference=standing.difference,
        interval=standing.interval,
        latency_ms=_percentiles(served.latency),
        first_token_ms=_percentiles(served.first_token),
        input_tokens=served.input_tokens if served.with_usage else None,
        output_tokens=served.output_tokens if served.with_usage else None,
        cost=served.cost if served.with_cost else None,
        cost_per_request=served.cost / served.with_cost if served.with_cost else None,
        cost_per_unit=tally.measure(UNIT_COST).mean,
        scores={
            name: ScoreResults(tally.measure(key).n, tally.measure(key).mean, tally.score_errors.get(key, 0))
            for name, key in scores.items()
        },
        shadow=_shadow(evidence, tally) if variant.shadow or "shadow" in tally.counts else None,
    )


def _shadow(evidence: LiveEvidence, tally: Tally) -> ShadowResults:
    counts, definition = tally.counts.get("shadow", Counts()), evidence.definition
    comparisons = len(definition.scores) * sum(variant.shadow > 0 for variant in definition.variants)
    verdicts = {}
    for name, revision in definition.scores.items():
        pairs = tally.measure(score_measure(name, revision, paired=True))
        unanswered = counts.errors / max(counts.requests - counts.errors, 1)
        verdicts[name] = shadow_verdict(pairs, comparisons, evidence.test.confidence, unanswered=unanswered)
    cost = counts.cost if counts.with_cost else None
    return ShadowResults(counts.requests, counts.errors, cost, _percentiles(counts.latency), verdicts)


def _percentiles(histogram: Histogram) -> Percentiles:
    return Percentiles(*(percentile(histogram, share) for share in (0.5, 0.95, 0.99)))
