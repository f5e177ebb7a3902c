"""The route that lists recent requests."""

from msgspec import Struct

from abgate.admin.operation import Operations
from abgate.catalog.resolved import Catalog
from abgate.errors import InputError, require_choice
from abgate.store.browse import REQUEST_OUTCOMES, RequestFilter, browse
from abgate.store.database import Database
from abgate.store.listed import ListedRequest
from abgate.store.writer import Writer

operations = Operations()


class Requests(Struct, frozen=True):
    """A page may be short and still have a `next_cursor`, where the search for it took long."""

    requests: list[ListedRequest]
    next_cursor: int | None


@operations.add("GET", "/requests")
async def list_requests(
    catalog: Catalog, database: Database, writer: Writer, given: RequestFilter
) -> Requests:
    """The requests that match every filter, newest first."""
    check_filter(catalog, given)
    await writer.flush()
    page = await browse(database, given)
    return Requests(page.items, page.next_cursor)


def check_filter(catalog: Catalog, wanted: RequestFilter) -> None:
    """Tests, variants, labels and scores are not checked: the store holds earlier ones too."""
    if wanted.outcome is not None:
        require_choice("outcome", wanted.outcome, [*REQUEST_OUTCOMES, *catalog.config.experiments.metrics])
    if wanted.segment is not None:
        name, colon, _ = wanted.segment.partition(":")
        tests = (test for test in catalog.tests.values() if wanted.experiment in (None, test.name))
        require_choice("segment", name, {segment for test in tests for segment in test.spec.segments})
        if not colon:
            raise InputError(f"a segment is filtered by its name and a value, as in segment={name}:VALUE")
