"""Which feedback is a rating, and what it is worth."""

from typing import NamedTuple

from abgate.evidence.metrics import THUMBS, promoted_measure, rating_measure
from abgate.evidence.moments import Moments

THUMB_VALUES = {"thumbs_up": 1.0, "thumbs_down": 0.0}


class RatingKey(NamedTuple):
    """Of several ratings with one key, the latest counts."""

    request_id: str
    unit: str
    measure: str


class Rating(NamedTuple):
    request_id: str
    unit: str
    variant: str
    metric: str
    value: float
    after_promotion: bool

    @property
    def key(self) -> RatingKey:
        measure = rating_measure(self.metric)
        return RatingKey(
            self.request_id, self.unit, promoted_measure(measure) if self.after_promotion else measure
        )


def is_evidence(role: str, outcome: str) -> bool:
    return role in ("assigned", "promoted") and outcome != "rejected"


def as_rating(
    label: str, value: float | None, *, request_id: str, unit: str, variant: str, role: str, outcome: str
) -> Rating | None:
    """None for feedback without a value, and for feedback on a request that is outside the test."""
    metric, value = (THUMBS, THUMB_VALUES[label]) if label in THUMB_VALUES else (label, value)
    if value is None or not is_evidence(role, outcome):
        return None
    return Rating(request_id, unit, variant, metric, value, after_promotion=role == "promoted")


def rating_total(metric: str, ratings: Moments) -> Moments:
    """A unit's total of its ratings. For thumbs that is its ups less its downs."""
    if metric == THUMBS and ratings.n:
        return Moments.one(2 * ratings.total - ratings.n)
    return ratings.as_total()
