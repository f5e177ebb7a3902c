"""Which variant serves a unit, given a test's exposure, drops, pauses and promotion."""

from collections.abc import Collection, Sequence

from abgate.catalog.resolved import ResolvedTest, ResolvedVariant
from abgate.evidence.records import Role
from abgate_hooks.split import Split, point

Served = tuple[ResolvedVariant, Role, str]  # the variant, its role, and the name of the one first drawn


class Assigner:
    """Exposure, the draw and each drop hash a key independently, so none of them biases another."""

    def __init__(
        self,
        test: ResolvedTest,
        *,
        exposure: float,
        dropped: Sequence[str],
        paused: Collection[str],
        promoted: str | None,
    ) -> None:
        self._test = test
        self._exposure = exposure
        self._exposure_hash = f"{test.name}\0exposure"
        self._dropped = dropped
        self._paused = paused
        self._promoted = None if promoted is None else test.variant(promoted)
        # One split for each drop, in their order, so that a later drop moves only its own variant's units.
        self._redraws = [
            (name, Split(f"{test.name}\0drop\0{name}", _weighted(test, without=dropped[: place + 1])))
            for place, name in enumerate(dropped)
        ]

    def assign(self, key: str, is_keyed: bool) -> Served:
        """A request without the key that `assign_by` names gets the control, and is not counted as a unit."""
        control = self._test.control
        variant = drawn = self._test.split.pick(key) if is_keyed else control
        if self._promoted and self._promoted.name not in self._paused:
            return self._promoted, "promoted", drawn.name
        if not is_keyed:
            return control, "unkeyed", drawn.name
        if self._exposure < 1 and point(self._exposure_hash, key) >= self._exposure:
            return control, "unexposed", drawn.name
        for name, survivors in self._redraws:
            if variant.name == name:
                variant = survivors.pick(key)
        if self._promoted or variant.name in self._paused:
            return control, "diverted", drawn.name
        return variant, "assigned", drawn.name

    def shares(self) -> dict[str, float]:
        """The share of units that each variant serves."""
        control = self._test.control
        survivors = _weighted(self._test, without=self._dropped)
        total = sum(weight for _, weight in survivors)
        shares = [(variant, self._exposure * weight / total) for variant, weight in survivors]
        served = dict.fromkeys((variant.name for variant in self._test.variants), 0.0)
        for variant, share in (
            [(self._promoted, 1)] if self._promoted else [*shares, (control, 1 - self._exposure)]
        ):
            served[control.name if variant.name in self._paused else variant.name] += share
        return served


def _weighted(test: ResolvedTest, *, without: Collection[str]) -> list[tuple[ResolvedVariant, float]]:
    return [(variant, variant.spec.weight) for variant in test.variants if variant.name not in without]
