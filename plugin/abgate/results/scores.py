"""How far a test's online scores can be trusted, and what their judges cost."""

from collections.abc import Iterator, Mapping

from msgspec import Struct

from abgate.decide.agreement import Agreement, agreement
from abgate.evidence.agreement import ConfusionMatrix
from abgate.evidence.tally import JudgeSpend
from abgate.results.live_evidence import LiveEvidence


class ScoreSummary(Struct, frozen=True):
    """One online score over all variants. `judge_cost` is that of the calls that have a price."""

    thumbs: Agreement | None
    judge_calls: int
    judge_cost: float | None


def summarize_scores(evidence: LiveEvidence) -> dict[str, ScoreSummary]:
    return {name: _summarize(evidence, name) for name in evidence.definition.scores}


def judge_cost(evidence: LiveEvidence) -> float | None:
    """The total, including scores that have since been removed."""
    return _cost([spend for tally in evidence.ledger.tallies.values() for spend in tally.judges.values()])


def agreement_warnings(evidence: LiveEvidence, scores: Mapping[str, ScoreSummary]) -> Iterator[str]:
    """Warn if the primary score, or with a shadow any score, agrees with the thumbs only by chance."""
    definition = evidence.definition
    has_shadow = any(variant.shadow for variant in definition.variants)
    for name, summary in scores.items():
        found = summary.thumbs
        if found and found.no_better_than_chance and (has_shadow or name == definition.metric):
            yield (
                f"This rests on the score {name}, whose agreement with the thumbs is no better than chance "
                f"(kappa {found.kappa:.2f} on {found.answers:,} answers)."
            )


def _summarize(evidence: LiveEvidence, name: str) -> ScoreSummary:
    tallies, measure = evidence.ledger.tallies.values(), evidence.metric(name).measure
    matrix = ConfusionMatrix.total(
        tally.agreement[measure] for tally in tallies if measure in tally.agreement
    )
    spends = [tally.judges[name] for tally in tallies if name in tally.judges]
    return ScoreSummary(
        thumbs=agreement(matrix, evidence.test.confidence),
        judge_calls=sum(spend.calls for spend in spends),
        judge_cost=_cost(spends),
    )


def _cost(spends: list[JudgeSpend]) -> float | None:
    return sum(spend.cost for spend in spends) if any(spend.priced_calls for spend in spends) else None
