"""The list of tests, and a test's page."""

from collections.abc import Sequence
from contextlib import suppress

from abgate.admin.dashboard.responses import View
from abgate.admin.operation import Name, Operations
from abgate.errors import NotFoundError
from abgate.reports import live_notes
from abgate.results.live import (
    LiveResults,
    Point,
    VariantResults,
    difference_history,
    live_results,
    results_from,
)
from abgate.results.live_evidence import evidence_of
from abgate.results.revisions import Revision, revisions
from abgate.rollout import promotion
from abgate.rollout.core import Rollout
from abgate.store.database import Database
from abgate.store.pages import Paging, slice_page
from abgate.store.requests import read_feedback
from abgate.store.revisions import read_test_names
from abgate.store.writer import Writer
from abgate.traffic.snapshot import Snapshot

pages = Operations()

_TESTS_A_PAGE, _FEEDBACK_A_PAGE = 10, 8
_RECENT_REVISIONS = 5


class AbTestQuery(Paging, frozen=True, kw_only=True):
    name: Name
    revision: Name | None = None


@pages.add("GET", "")
async def list_tests(database: Database, snapshot: Snapshot, writer: Writer, given: Paging) -> View:
    """The running tests, and then those that have ended."""
    await writer.flush()
    running = snapshot.catalog.tests
    names = [*running, *(name for name in await read_test_names(database) if name not in running)]
    page = slice_page(names, given.cursor, _TESTS_A_PAGE)
    recent = {name: await revisions(database, snapshot, name, limit=_RECENT_REVISIONS) for name in page.items}
    shown = [await live_results(database, snapshot, name, _default_revision(recent[name])) for name in recent]
    context = {
        "tests": [test for test in shown if test.name in running],
        "past_tests": [test for test in shown if test.name not in running],
        "restarts": {name: _restart(known) for name, known in recent.items()},
        "pauses": snapshot.pauses,
        "promotions": snapshot.promotions,
        "notes": live_notes,
        "cursor": given.cursor,
        "next_cursor": page.next_cursor,
    }
    return View("tests.html", context)


@pages.add("GET", "test")
async def show_test(rollout: Rollout, database: Database, writer: Writer, given: AbTestQuery) -> View:
    await writer.flush()
    name, snapshot = given.name, rollout.snapshot
    all_revisions = await revisions(database, snapshot, name)
    recent = all_revisions[:_RECENT_REVISIONS]
    evidence = await evidence_of(database, snapshot, name, given.revision or _default_revision(recent))
    test, running = results_from(evidence, snapshot), snapshot.catalog.tests.get(name)
    is_current = running is not None and running.revision == test.revision
    history = await difference_history(database, snapshot, name, test.revision)
    offline = decision = None
    if is_current:
        with suppress(NotFoundError):
            offline = await rollout.offline.verdict(database, snapshot.catalog, name)
        if rollout.config.experiments.auto_promotion and not test.promoted:
            decision = await promotion.evaluate(rollout, name)
    paging = Paging(_FEEDBACK_A_PAGE, given.cursor)
    context = {
        "test": test,
        "running": running,
        "is_current": is_current,
        "revisions": all_revisions,
        "restart": _restart(recent) if is_current else None,
        "traces": {
            each.name: _chart_points(test, each, history.get(each.name, [])) for each in test.variants[1:]
        },
        "history": history,
        "segments": evidence.segments(),
        "outcomes": snapshot.catalog.metrics,
        "has_evals": bool(snapshot.catalog.evals),
        "offline": offline,
        "decision": decision,
        "pauses": snapshot.pauses,
        "promotions": snapshot.promotions,
        "notes": live_notes,
        "feedback": await read_feedback(database, name, paging, test.revision),
        "given": given,
    }
    return View("test.html", context)


def _restart(known: Sequence[Revision]) -> tuple[Revision, Revision] | None:
    """The current revision and an earlier one, while the earlier has more requests than all later ones."""
    for place, earlier in enumerate(known[1:], 1):
        if known[0].current and earlier.requests > sum(each.requests for each in known[:place]):
            return known[0], earlier
    return None


def _default_revision(known: Sequence[Revision]) -> str | None:
    """The current revision or, of a test that has ended, the last one that had traffic."""
    return next((each.revision for each in known if each.current or each.requests), None)


def _chart_points(
    test: LiveResults, variant: VariantResults, points: list[Point]
) -> list[tuple[float, float, float, float]]:
    """What the band is drawn from. It ends on today's figures, which the last checkpoint lags behind."""
    if variant.difference is None or variant.interval is None:
        return []
    units = sum(each.rated_units for each in test.variants)
    earlier = [(each.units, each.difference, *each.interval) for each in points if each.interval]
    return [*earlier, (units, variant.difference, *variant.interval)]
