"""Routes for A/B tests: live results, promotions and pauses."""

from msgspec import Struct

from abgate.admin.operation import Name, Operations
from abgate.decide.promotion import Decision
from abgate.results.live import LiveResults, all_live_results, live_results
from abgate.results.revisions import Revision, revisions
from abgate.rollout import promotion
from abgate.rollout.core import Rollout
from abgate.store.database import Database
from abgate.store.pages import Paging
from abgate.store.requests import VariantFeedback, read_feedback
from abgate.store.writer import Writer
from abgate.traffic.snapshot import Snapshot

operations = Operations()


class Experiment(Struct, frozen=True):
    experiment: Name


class InPath(Struct, frozen=True):
    name: Name


class ResultsQuery(InPath, frozen=True, forbid_unknown_fields=True):
    """`by` names a segment."""

    revision: Name | None = None
    by: Name | None = None


class FeedbackPaging(Paging, frozen=True, kw_only=True):
    name: Name
    revision: Name | None = None


class AbTests(Struct, frozen=True):
    ab_tests: list[LiveResults]


class Revisions(Struct, frozen=True):
    revisions: list[Revision]


class FeedbackPage(Struct, frozen=True):
    feedback: list[VariantFeedback]
    next_cursor: int | None


@operations.add("GET", "/ab-tests")
async def list_tests(database: Database, snapshot: Snapshot, writer: Writer) -> AbTests:
    """The live results of every test."""
    await writer.flush()
    return AbTests(await all_live_results(database, snapshot))


@operations.add("GET", "/ab-tests/{name}")
async def show_test(
    database: Database, snapshot: Snapshot, writer: Writer, given: ResultsQuery
) -> LiveResults:
    """A test's live results, on its current revision or an earlier one."""
    await writer.flush()
    return await live_results(database, snapshot, given.name, given.revision, given.by)


@operations.add("GET", "/ab-tests/{name}/revisions")
async def list_revisions(database: Database, snapshot: Snapshot, given: InPath) -> Revisions:
    """A test's revisions, newest first."""
    return Revisions(await revisions(database, snapshot, given.name))


@operations.add("GET", "/ab-tests/{name}/feedback")
async def list_feedback(database: Database, writer: Writer, given: FeedbackPaging) -> FeedbackPage:
    """The feedback on a test's requests, newest first."""
    await writer.flush()
    page = await read_feedback(database, given.name, given, given.revision)
    return FeedbackPage(page.items, page.next_cursor)


@operations.add("POST", "/promotions/evaluate", needs="read")
async def evaluate_promotion(rollout: Rollout, writer: Writer, given: Experiment) -> Decision:
    """Whether the evidence would promote a variant, and why. It changes nothing."""
    await writer.flush()
    return await promotion.evaluate(rollout, given.experiment)
