"""What is kept of each unit, so that it counts once however often it comes back."""

from msgspec import Struct

from abgate.evidence.moments import Moments
from abgate.evidence.recent import Reading

Readings = dict[str, dict[str, Moments]]  # by variant and measure


class Unit(Struct):
    """One unit in one revision of a test.

    `first_seen`, `variant` and `segments` are those of its first assigned request, and None until then.
    It has readings in a second variant if its first was dropped. Its outcomes stay with the first.
    """

    first_seen: float | None = None
    last_seen: float | None = None
    variant: str | None = None
    segments: dict[str, str] | None = None
    readings: Readings = {}
    latest: Reading | None = None  # its part in the guardrails' window

    def sums(self, variant: str, measure: str) -> Moments:
        measures = self.readings.setdefault(variant, {})
        if measure not in measures:
            measures[measure] = Moments()
        return measures[measure]
