"""The list of recent requests, and the same list as a dataset."""

from collections.abc import AsyncIterator, Sequence
from typing import Annotated

from msgspec import Meta
from msgspec.structs import asdict, replace

from abgate.admin.dashboard.responses import Download, View
from abgate.admin.operation import Operations
from abgate.admin.requests import check_filter
from abgate.catalog.resolved import Catalog, ResolvedTest
from abgate.datasets.rows import Record, table_chunks
from abgate.errors import NotFoundError
from abgate.evals.captured import dataset_row
from abgate.evidence.ratings import THUMB_VALUES
from abgate.reports.conversations import turns
from abgate.store.browse import REQUEST_OUTCOMES, RequestFilter, browse
from abgate.store.database import Database, Reader
from abgate.store.listed import ListedRequest
from abgate.store.requests import CapturedCase
from abgate.store.writer import Writer

pages = Operations()

_DATASET = "requests.jsonl"
_CASES_AT_ONCE = 50


class PageFilter(RequestFilter, frozen=True):
    limit: Annotated[int, Meta(ge=1, le=200)] = 25


@pages.add("GET", "requests")
async def list_requests(catalog: Catalog, database: Database, writer: Writer, given: PageFilter) -> View:
    check_filter(catalog, given)
    await writer.flush()
    page = await browse(database, given)
    is_capturing = any(test.spec.capture for test in _tests(catalog, given))
    context = {
        "page": page,
        "cursor": given.cursor,
        "filters": _filters(given),
        "choices": _choices(catalog, given, page.items),
        "is_capturing": is_capturing,
        "can_download": any(each.capture for each in page.items) or bool(is_capturing and page.next_cursor),
        "turns": turns,
    }
    return View("requests.html", context, is_long=True)


@pages.add("GET", _DATASET)
async def download_dataset(
    catalog: Catalog, database: Database, writer: Writer, given: PageFilter
) -> Download:
    check_filter(catalog, given)
    await writer.flush()
    batches = _dataset(database, given)
    if not (first := await anext(batches, None)):
        raise NotFoundError("none of these requests was captured, so there is nothing to put in a dataset")

    async def all_batches() -> AsyncIterator[list[Record]]:
        yield first
        async for batch in batches:
            yield batch

    return Download(_DATASET, table_chunks(_DATASET, all_batches()), content_type="application/jsonl")


async def _dataset(reader: Reader, wanted: RequestFilter) -> AsyncIterator[list[Record]]:
    """Every captured request that matches. An id that a caller used again is there once, at its latest."""
    seen: set[str] = set()
    cursor: int | None = 0
    while cursor is not None:
        page = await browse(reader, replace(wanted, limit=_CASES_AT_ONCE, cursor=cursor), captured_only=True)
        cursor, rows = page.next_cursor, list[Record]()
        for request in page.items:
            if request.capture and request.request_id not in seen:
                seen.add(request.request_id)
                latest_first = request.feedback[::-1]
                case = CapturedCase(
                    request_id=request.request_id,
                    capture=request.capture,
                    expected=next((each.expected for each in latest_first if each.expected), None),
                    comment=next((each.comment for each in latest_first if each.comment), None),
                )
                rows.append(dataset_row(case))
        if rows:
            yield rows


def _tests(catalog: Catalog, given: RequestFilter) -> list[ResolvedTest]:
    return [test for test in catalog.tests.values() if given.experiment in (None, test.name)]


def _filters(given: RequestFilter) -> dict[str, str]:
    """The filters that are set, as query parameters."""
    return {
        name: str(value).lower() if isinstance(value, bool) else value
        for name, value in asdict(given).items()
        if value is not None and name not in ("limit", "cursor")
    }


def _choices(
    catalog: Catalog, given: RequestFilter, shown: Sequence[ListedRequest]
) -> dict[str, dict[str, str]]:
    """What the form offers for each filter. The store may hold names that the catalog no longer has."""
    tests = _tests(catalog, given)
    offered = {
        "experiment": [*catalog.tests, *(each.experiment for each in shown)],
        "variant": [variant.name for test in tests for variant in test.spec.variants],
        "label": [*THUMB_VALUES, *(feedback.label for each in shown for feedback in each.feedback)],
        "score": [name for test in tests for name in test.spec.online_scores],
        "outcome": [*REQUEST_OUTCOMES, *catalog.config.experiments.metrics],
        "segment": [
            *(f"{name}:" for test in tests for name in test.spec.segments),
            *(f"{name}:{value}" for each in shown for name, value in each.segments.items()),
        ],
    }
    return {
        name: {"": "Any"} | {value: value for value in (*values, getattr(given, name)) if value}
        for name, values in offered.items()
    }
