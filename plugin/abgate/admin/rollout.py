"""Routes that move a test's traffic: promotions, pauses and exposures."""

from collections.abc import Iterable
from typing import Literal

from msgspec import Struct

from abgate.admin.operation import Name, Operations
from abgate.admin.roles import Person
from abgate.admin.writes import WriteAtRevision
from abgate.config.settings import Share
from abgate.rollout import actions
from abgate.rollout.core import Rollout
from abgate.store.state import Ruling
from abgate.traffic.snapshot import Snapshot

operations = Operations()


class AboutTest(WriteAtRevision, frozen=True):
    experiment: Name


class VariantOf(AboutTest, frozen=True):
    variant: Name


class Rollback(AboutTest, frozen=True):
    """If `variant` is not the promoted one, the answer is 409 and nothing changes."""

    variant: Name | None = None


class NewExposure(AboutTest, frozen=True):
    share: Share


class RulingView(Struct, frozen=True):
    """A promotion or a pause that is in effect."""

    experiment: str
    variant: str
    actor: str
    reason: str
    created_at: float


class Promotions(Struct, frozen=True):
    promotions: list[RulingView]


class Pauses(Struct, frozen=True):
    pauses: list[RulingView]


class Changed(Struct, frozen=True):
    """A rollback's `variant` is null where nothing was promoted."""

    experiment: str
    variant: str | None
    status: Literal["promoted", "rolled_back", "paused", "resumed"]


class ExposureChanged(Struct, frozen=True):
    """`share` is the one now in effect."""

    experiment: str
    share: float
    status: Literal["set", "cleared"]


@operations.add("GET", "/promotions")
async def list_promotions(snapshot: Snapshot) -> Promotions:
    """The promotions in effect."""
    return Promotions(_views(snapshot.promotions.values()))


@operations.add("PUT", "/promotions")
async def promote(rollout: Rollout, person: Person, given: VariantOf) -> Changed:
    """Send all of a test's traffic to one variant."""
    await actions.promote(rollout, given.experiment, given.variant, given.intent(person))
    return Changed(given.experiment, given.variant, "promoted")


@operations.add("DELETE", "/promotions")
async def roll_back(rollout: Rollout, person: Person, given: Rollback) -> Changed:
    """Go back to the split. This revision is then never promoted automatically again."""
    variant = await actions.roll_back(rollout, given.experiment, given.intent(person), given.variant)
    return Changed(given.experiment, variant, "rolled_back")


@operations.add("GET", "/pauses")
async def list_pauses(snapshot: Snapshot) -> Pauses:
    """The pauses in effect."""
    return Pauses(_views(snapshot.pauses.values()))


@operations.add("PUT", "/pauses")
async def pause(rollout: Rollout, person: Person, given: VariantOf) -> Changed:
    """Have the control serve a variant's units."""
    await actions.pause(rollout, given.experiment, given.variant, given.intent(person))
    return Changed(given.experiment, given.variant, "paused")


@operations.add("DELETE", "/pauses")
async def resume(rollout: Rollout, person: Person, given: VariantOf) -> Changed:
    """Give a variant its units back."""
    await actions.resume(rollout, given.experiment, given.variant, given.intent(person))
    return Changed(given.experiment, given.variant, "resumed")


@operations.add("PUT", "/exposures")
async def set_exposure(rollout: Rollout, person: Person, given: NewExposure) -> ExposureChanged:
    """Set the share of units that are in a test. Its evidence stays, and a ramp waits."""
    exposure = await actions.set_exposure(rollout, given.experiment, given.share, given.intent(person))
    return ExposureChanged(given.experiment, exposure.share, "set")


@operations.add("DELETE", "/exposures")
async def clear_exposure(rollout: Rollout, person: Person, given: AboutTest) -> ExposureChanged:
    """Go back to the test's own exposure, or to the step that its ramp had reached."""
    exposure = await actions.set_exposure(rollout, given.experiment, None, given.intent(person))
    return ExposureChanged(given.experiment, exposure.share, "cleared")


def _views(rulings: Iterable[Ruling]) -> list[RulingView]:
    return [
        RulingView(each.experiment, each.variant, each.actor, each.reason, each.created_at)
        for each in rulings
    ]
