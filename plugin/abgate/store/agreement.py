"""Pairing online scores with the thumbs on the same answers, whichever of the two arrives first."""

from collections.abc import Iterable

from abgate.evidence.agreement import RatedScore
from abgate.evidence.ledger import Ledger
from abgate.evidence.metrics import THUMBS, rating_measure
from abgate.evidence.records import grouped
from abgate.store.database import Transaction
from abgate.store.ledger import count_safely

_MAX_USES = 50  # of one request id; past it, the id is not searched for


async def pair_with_thumbs(transaction: Transaction, revision: str, request_ids: Iterable[str]) -> None:
    """A request id with several scored answers is skipped, since the thumb could be about any of them."""
    rows = await transaction.fetch_among(
        f"""SELECT s.id, s.unit, s.variant, s.score, s.score_revision, s.passed, r.value, s.counted_thumb
            FROM ai_ratings r CROSS JOIN ai_online_scores s
            WHERE r.request_id IN ({{among}}) AND r.revision = $1 AND r.measure = $2
            AND NOT EXISTS (SELECT 1 FROM ai_experiment_assignments WHERE request_id = r.request_id
                            LIMIT 1 OFFSET {_MAX_USES})
            AND s.request_id = r.request_id AND s.revision = r.revision AND s.unit = r.unit
            AND s.role = 'assigned' AND s.passed IS NOT NULL AND coalesce(s.counted_thumb, -1) <> r.value
            AND NOT EXISTS (
                SELECT 1 FROM ai_online_scores WHERE request_id = s.request_id AND id <> s.id
                AND revision = s.revision AND unit = s.unit AND role = s.role AND score = s.score)""",
        list(set(request_ids)),
        revision,
        rating_measure(THUMBS),
    )
    if not rows:
        return
    answers = [RatedScore(*row) for row in rows]
    await count_safely(transaction, {revision: answers}, Ledger.count_agreement)
    for thumb, alike in grouped(answers, lambda answer: answer.thumb).items():
        await transaction.fetch_among(
            "UPDATE ai_online_scores SET counted_thumb = $1 WHERE id IN ({among})",
            [answer.id for answer in alike],
            thumb,
        )
