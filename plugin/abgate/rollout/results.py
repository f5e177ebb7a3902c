"""Live results, for the admin API, `abgate status` and the dashboard alike."""

from msgspec import Struct

from abgate.decide.live import ShadowVerdict, Standing, difference, shadow_verdict
from abgate.errors import NotFoundError
from abgate.evidence.moments import Moments
from abgate.evidence.tally import DRAWN, Counts, Histogram, Tally, percentile, score_measure
from abgate.rollout.evidence import LiveEvidence, confidence_of, live_evidence
from abgate.rollout.runtime import Runtime
from abgate.store.ledger import read_checkpoints, read_ledger
from abgate.store.revisions import VariantDefinition, read_definitions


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
    """`requests` counts all that it served, and `roles` says why. Only assigned requests are evidence."""

    name: str
    model: str
    prompt_version: str | None
    weight: float
    paused: bool
    requests: int
    errors: int
    aborted: int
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
    scores: dict[str, ScoreResults]
    shadow: ShadowResults | None


class LiveResults(Struct, frozen=True):
    name: str
    revision: str
    aliases: list[str]
    assign_by: str
    metric: str
    winner: str | None
    reason: str
    sample_ratio_ok: bool
    promoted: str | None
    unkeyed: int
    variants: list[VariantResults]


class Revision(Struct, frozen=True):
    revision: str
    started_at: float
    current: bool
    variants: list[VariantDefinition]


class Point(Struct, frozen=True):
    """A variant's difference from the control, as it stood when `units` had been rated in all."""

    at: float
    units: int
    difference: float
    interval: tuple[float, float] | None


async def live_results(runtime: Runtime, name: str, revision: str | None = None) -> LiveResults:
    """Of the current revision, or of an earlier one, even of a test that the config no longer has."""
    evidence = await _evidence(runtime, name, revision)
    definition, verdict, snapshot = evidence.definition, evidence.verdict(), runtime.snapshot
    is_current = (
        name in snapshot.catalog.tests and snapshot.catalog.tests[name].revision == definition.revision
    )
    promotion = snapshot.promotions.get(name) if is_current else None
    variants = [_variant(evidence, *pair) for pair in zip(definition.variants, verdict.variants, strict=True)]
    return LiveResults(
        name=name,
        revision=definition.revision,
        aliases=[alias for alias, test in snapshot.catalog.test_of.items() if test.name == name],
        assign_by=definition.assign_by,
        metric=definition.metric,
        winner=verdict.winner,
        reason=verdict.reason,
        sample_ratio_ok=verdict.sample_ratio_ok,
        promoted=promotion.variant if promotion else None,
        unkeyed=sum(variant.roles.get("unkeyed", 0) for variant in variants),
        variants=variants,
    )


async def all_live_results(runtime: Runtime) -> list[LiveResults]:
    return [await live_results(runtime, name) for name in runtime.catalog.tests]


async def revisions(runtime: Runtime, name: str) -> list[Revision]:
    stored = await read_definitions(runtime.database, name)
    current = runtime.catalog.test(name).revision if name in runtime.catalog.tests or not stored else None
    return [Revision(each.revision, at, each.revision == current, each.variants) for at, each in stored]


async def history(runtime: Runtime, name: str, revision: str | None = None) -> dict[str, list[Point]]:
    """For each variant but the control, how its difference and its interval moved as the evidence grew."""
    evidence = await _evidence(runtime, name, revision)
    first, *others = variants = evidence.definition.variants
    arms = sum(variant.weight > 0 for variant in variants)
    points: dict[str, list[Point]] = {variant.name: [] for variant in others if variant.weight}
    for at, sums in await read_checkpoints(runtime.database, evidence.definition.revision, evidence.measure):
        for variant in points.keys() & sums.keys():
            found = difference(sums.get(first.name, Moments()), sums[variant], arms, evidence.confidence)
            if found.difference is not None:
                units = sum(each.n for each in sums.values())
                points[variant].append(Point(at, units, found.difference, found.interval))
    return points


async def _evidence(runtime: Runtime, name: str, revision: str | None) -> LiveEvidence:
    test = runtime.catalog.tests.get(name)
    if revision is None or (test and test.revision == revision):
        return await live_evidence(runtime.database, runtime.snapshot, runtime.catalog.test(name))
    for _, definition in await read_definitions(runtime.database, name):
        if definition.revision == revision:
            ledger = await read_ledger(runtime.database, revision)
            return LiveEvidence(definition, ledger, (), confidence_of(runtime.config))
    raise NotFoundError(f"the test {name!r} has no revision {revision!r}")


def _variant(evidence: LiveEvidence, variant: VariantDefinition, standing: Standing) -> VariantResults:
    tally = evidence.ledger.tally(variant.name)
    by_role = {role: counts for role, counts in tally.counts.items() if role != "shadow"}
    served, units = Counts.total(by_role.values()), tally.measure(DRAWN).n
    scores = {name: score_measure(name, revision) for name, revision in evidence.definition.scores.items()}
    return VariantResults(
        name=variant.name,
        model=variant.model,
        prompt_version=variant.prompt_version,
        weight=variant.weight,
        paused=variant.name in evidence.paused,
        requests=served.requests,
        errors=served.errors,
        aborted=served.aborted,
        roles={role: counts.requests for role, counts in by_role.items()},
        units=units,
        rated_units=standing.rated_units,
        share_rated=standing.rated_units / units if units else None,
        mean=standing.mean,
        difference=standing.difference,
        interval=standing.interval,
        latency_ms=_percentiles(served.latency),
        first_token_ms=_percentiles(served.first_token),
        input_tokens=served.input_tokens if served.with_usage else None,
        output_tokens=served.output_tokens if served.with_usage else None,
        cost=served.cost if served.with_cost else None,
        cost_per_request=served.cost / served.with_cost if served.with_cost else None,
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
        verdicts[name] = shadow_verdict(pairs, comparisons, evidence.confidence, unanswered=unanswered)
    cost = counts.cost if counts.with_cost else None
    return ShadowResults(counts.requests, counts.errors, cost, _percentiles(counts.latency), verdicts)


def _percentiles(histogram: Histogram) -> Percentiles:
    return Percentiles(*(percentile(histogram, share) for share in (0.5, 0.95, 0.99)))
