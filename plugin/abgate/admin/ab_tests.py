"""Routes for A/B tests: live results, promotions and pauses."""

from collections.abc import Iterable
from typing import Literal

from msgspec import Struct

from abgate.admin.operation import Name, Operations
from abgate.decide.promotion import Decision
from abgate.rollout import actions, promotion, results
from abgate.rollout.runtime import Runtime
from abgate.store.database import Database
from abgate.store.pages import Paging
from abgate.store.requests import VariantFeedback, read_feedback
from abgate.store.state import Ruling
from abgate.store.writer import Writer
from abgate.traffic.snapshot import Snapshot

operations = Operations()


class Experiment(Struct, frozen=True):
    experiment: Name


class VariantOf(Experiment, frozen=True):
    variant: Name


class InPath(Struct, frozen=True):
    name: Name


class AtRevision(InPath, frozen=True):
    revision: Name | None = None


class FeedbackPaging(Paging, frozen=True, kw_only=True):
    name: Name


class AbTests(Struct, frozen=True):
    ab_tests: list[results.LiveResults]


class Revisions(Struct, frozen=True):
    revisions: list[results.Revision]


class FeedbackPage(Struct, frozen=True):
    feedback: list[VariantFeedback]
    next_cursor: int | None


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


@operations.add("GET", "/ab-tests")
async def list_tests(database: Database, snapshot: Snapshot, writer: Writer) -> AbTests:
    """The live results of every test."""
    await writer.flush()
    return AbTests(await results.all_live_results(database, snapshot))


@operations.add("GET", "/ab-tests/{name}")
async def show_test(
    database: Database, snapshot: Snapshot, writer: Writer, given: AtRevision
) -> results.LiveResults:
    """A test's live results, on its current revision or an earlier one."""
    await writer.flush()
    return await results.live_results(database, snapshot, given.name, given.revision)


@operations.add("GET", "/ab-tests/{name}/revisions")
async def list_revisions(database: Database, snapshot: Snapshot, given: InPath) -> Revisions:
    """A test's revisions, newest first."""
    return Revisions(await results.revisions(database, snapshot, given.name))


@operations.add("GET", "/ab-tests/{name}/feedback")
async def list_feedback(runtime: Runtime, given: FeedbackPaging) -> FeedbackPage:
    """The feedback on a test's requests, newest first."""
    await runtime.writer.flush()
    page = await read_feedback(runtime.database, given.name, given)
    return FeedbackPage(page.items, page.next_cursor)


@operations.add("GET", "/promotions")
async def list_promotions(runtime: Runtime) -> Promotions:
    """The promotions in effect."""
    return Promotions(_views(runtime.snapshot.promotions.values()))


@operations.add("PUT", "/promotions")
async def promote(runtime: Runtime, given: VariantOf) -> Changed:
    """Send all of a test's traffic to one variant."""
    await actions.promote(runtime, given.experiment, given.variant)
    return Changed(given.experiment, given.variant, "promoted")


@operations.add("DELETE", "/promotions")
async def roll_back(runtime: Runtime, given: Experiment) -> Changed:
    """Go back to the split. This revision is then never promoted automatically again."""
    return Changed(given.experiment, await actions.roll_back(runtime, given.experiment), "rolled_back")


@operations.add("POST", "/promotions/evaluate", needs="read")
async def evaluate_promotion(runtime: Runtime, given: Experiment) -> Decision:
    """Whether the evidence would promote a variant, and why. It changes nothing."""
    await runtime.writer.flush()
    return await promotion.evaluate(runtime, given.experiment)


@operations.add("GET", "/pauses")
async def list_pauses(runtime: Runtime) -> Pauses:
    """The pauses in effect."""
    return Pauses(_views(runtime.snapshot.pauses.values()))


@operations.add("PUT", "/pauses")
async def pause(runtime: Runtime, given: VariantOf) -> Changed:
    """Have the control serve a variant's units."""
    await actions.pause(runtime, given.experiment, given.variant)
    return Changed(given.experiment, given.variant, "paused")


@operations.add("DELETE", "/pauses")
async def resume(runtime: Runtime, given: VariantOf) -> Changed:
    """Give a variant its units back."""
    await actions.resume(runtime, given.experiment, given.variant)
    return Changed(given.experiment, given.variant, "resumed")


def _views(rulings: Iterable[Ruling]) -> list[RulingView]:
    return [
        RulingView(each.experiment, each.variant, each.actor, each.reason, each.created_at)
        for each in rulings
    ]
