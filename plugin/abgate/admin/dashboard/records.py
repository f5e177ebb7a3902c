"""A request by its id, and the event log."""

from msgspec import Struct

from abgate.admin.dashboard.responses import View
from abgate.admin.operation import Name, Operations
from abgate.catalog.resolved import Catalog
from abgate.store.database import Database
from abgate.store.pages import Paging
from abgate.store.requests import RequestRecord, read_request
from abgate.store.state import read_events
from abgate.store.writer import Writer

pages = Operations()

_EVENTS_A_PAGE = 50


class RequestQuery(Struct, frozen=True):
    id: Name = ""


@pages.add("GET", "request")
async def look_up_request(database: Database, writer: Writer, catalog: Catalog, given: RequestQuery) -> View:
    if not (request_id := given.id.strip()):
        return View("request.html", {"id": "", "record": None})
    await writer.flush()
    record = await read_request(database, request_id)
    context = {"id": request_id, "record": record, "its_prompt": _prompt_of(record, catalog)}
    return View("request.html", context, is_long=True)


def _prompt_of(record: RequestRecord, catalog: Catalog) -> dict[str, str]:
    """The version that a request was given, if the playground can still open it."""
    prompts = catalog.prompts.declared
    for assignment in record.assignments:
        name, _, version = (assignment.prompt_version or "").partition("/")
        if name in prompts and version in prompts[name].versions:
            return {"prompt_name": name, "version": version}
    return {}


@pages.add("GET", "events")
async def list_events(database: Database, catalog: Catalog, given: Paging) -> View:
    events = await read_events(database, Paging(_EVENTS_A_PAGE, given.cursor))
    return View(
        "events.html", {"events": events, "cursor": given.cursor, "prompts": catalog.prompts.declared}
    )
