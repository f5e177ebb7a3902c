"""The list of tests, and a test's page."""

from contextlib import suppress

from abgate.admin.dashboard.answers import View
from abgate.admin.operation import Name, Operations
from abgate.decide.verdict import Verdict
from abgate.errors import NotFoundError
from abgate.rollout import promotion, results
from abgate.rollout.runtime import Runtime
from abgate.store.pages import Paging
from abgate.store.requests import read_feedback

pages = Operations()

_TESTS_A_PAGE, _FEEDBACK_A_PAGE = 10, 8


class OneTest(Paging, frozen=True, kw_only=True):
    name: Name
    revision: Name | None = None


@pages.add("GET", "")
async def list_tests(runtime: Runtime, given: Paging) -> View:
    await runtime.writer.flush()
    names, start = list(runtime.catalog.tests), given.cursor
    end = start + _TESTS_A_PAGE
    context = {
        "tests": [
            await results.live_results(runtime.database, runtime.snapshot, name) for name in names[start:end]
        ],
        "pauses": runtime.snapshot.pauses,
        "promotions": runtime.snapshot.promotions,
        "cursor": given.cursor,
        "next_cursor": end if end < len(names) else None,
    }
    return View("tests.html", context)


@pages.add("GET", "test")
async def show_test(runtime: Runtime, given: OneTest) -> View:
    await runtime.writer.flush()
    name = given.name
    test = await results.live_results(runtime.database, runtime.snapshot, name, given.revision)
    revisions = await results.revisions(runtime.database, runtime.snapshot, name)
    is_current = name in runtime.catalog.tests and runtime.catalog.tests[name].revision == test.revision
    history = await results.history(runtime.database, runtime.snapshot, name, test.revision)
    context = {
        "test": test,
        "is_current": is_current,
        "revisions": revisions,
        "traces": {each.name: _trace(test, each, history.get(each.name, [])) for each in test.variants[1:]},
        "history": history,
        "offline": await _offline_verdict(runtime, name) if is_current else None,
        "decision": await promotion.evaluate(runtime.rollout, name)
        if is_current and not test.promoted
        else None,
        "is_automatic": runtime.config.experiments.auto_promotion is not None,
        "pauses": runtime.snapshot.pauses,
        "promotions": runtime.snapshot.promotions,
        "feedback": await read_feedback(runtime.database, name, Paging(_FEEDBACK_A_PAGE, given.cursor)),
        "given": given,
    }
    return View("test.html", context)


async def _offline_verdict(runtime: Runtime, name: str) -> Verdict | None:
    with suppress(NotFoundError):
        return await promotion.offline_verdict(runtime.rollout, name)
    return None


def _trace(
    test: results.LiveResults, variant: results.VariantResults, points: list[results.Point]
) -> list[tuple[float, float, float, float]]:
    """What the band is drawn from. It ends on today's figures, which the last checkpoint lags behind."""
    if variant.difference is None or variant.interval is None:
        return []
    units = sum(each.rated_units for each in test.variants)
    earlier = [(each.units, each.difference, *each.interval) for each in points if each.interval]
    return [*earlier, (units, variant.difference, *variant.interval)]
