"""All that the request path reads. It is never changed, only replaced."""

from dataclasses import dataclass

from abgate.catalog.resolved import Catalog, ResolvedTest
from abgate.config.settings import Ramp
from abgate.store.state import State
from abgate.traffic.assignment import Assigner, Served
from abgate.traffic.rulings import why_pause_ends, why_promotion_ends


@dataclass(frozen=True)
class Exposure:
    """The share of units that are in a test. A share that was set by hand holds a ramp where it is."""

    share: float
    by_hand: bool = False
    step: int | None = None  # of a ramp, counted from 0
    since: float | None = None  # when that step began
    next_share: float | None = None
    due_at: float | None = None  # when the next step may be taken


class Snapshot:
    """A promotion or a pause that was made under another config is left out."""

    def __init__(self, catalog: Catalog, state: State) -> None:
        self.catalog = catalog
        self.state = state
        self.promotions = {
            each.experiment: each for each in state.promotions if not why_promotion_ends(catalog, each)
        }
        self.pauses = {
            (each.experiment, each.variant): each
            for each in state.pauses
            if not why_pause_ends(catalog, each)
        }
        self.drops = {
            (each.experiment, each.variant): each
            for each in state.drops
            if (test := catalog.tests.get(each.experiment))
            and test.revision == each.revision
            and test.spec.drop_losers is not False
        }
        self._assigners = {name: self._assigner(test) for name, test in catalog.tests.items()}

    @property
    def ignores_stored_state(self) -> bool:
        state, catalog = self.state, self.catalog
        held = len(catalog.prompts.overrides) + len(self.promotions) + len(self.pauses)
        return held < len(state.overrides) + len(state.promotions) + len(state.pauses) or bool(
            catalog.unsupported
        )

    def serves(self, test: ResolvedTest, key: str, is_keyed: bool) -> Served:
        return self._assigners[test.name].assign(key, is_keyed)

    def shares(self, test: ResolvedTest) -> dict[str, float]:
        """The share of units that each variant serves now."""
        return self._assigners[test.name].shares()

    def paused(self, test: ResolvedTest) -> list[str]:
        return [variant.name for variant in test.variants if (test.name, variant.name) in self.pauses]

    def dropped(self, test: ResolvedTest) -> list[str]:
        """In the order in which they were dropped."""
        return [variant for experiment, variant in self.drops if experiment == test.name]

    def exposure(self, test: ResolvedTest) -> Exposure:
        declared = test.spec.exposure
        if test.name in self.state.exposures:
            return Exposure(self.state.exposures[test.name], by_hand=True)
        if not isinstance(declared, Ramp):
            return Exposure(1.0 if declared is None else declared)
        steps, progress = declared.steps, self.state.ramps.get(test.content_hash)
        reached = progress.share if progress else 0
        step = max((place for place, share in enumerate(steps) if share <= reached), default=0)
        next_share = steps[step + 1] if step + 1 < len(steps) else None
        since = progress.since if progress else None
        due_at = since + declared.hold_hours * 3600 if since and next_share else None
        return Exposure(steps[step], step=step, since=since, next_share=next_share, due_at=due_at)

    def is_step_due(self, test: ResolvedTest, now: float) -> bool:
        """Whether the ramp has been held for long enough, with nothing paused or promoted."""
        due_at = self.exposure(test).due_at
        return (
            due_at is not None
            and now >= due_at
            and test.name not in self.promotions
            and not self.paused(test)
        )

    def _assigner(self, test: ResolvedTest) -> Assigner:
        promotion = self.promotions.get(test.name)
        return Assigner(
            test,
            exposure=self.exposure(test).share,
            dropped=self.dropped(test),
            paused=self.paused(test),
            promoted=promotion.variant if promotion else None,
        )
