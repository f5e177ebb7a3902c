"""Routes for feedback, single requests and the event log."""

import re
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from abgate.admin.operation import Name, Operations
from abgate.catalog.resolved import Catalog
from abgate.errors import ForbiddenError
from abgate.evidence.ratings import THUMB_VALUES
from abgate.store.database import Database
from abgate.store.feedback import Feedback, Inbox
from abgate.store.pages import Paging
from abgate.store.requests import RequestRecord, read_request
from abgate.store.state import Event, read_events
from abgate.store.writer import Writer

operations = Operations()

_THUMB = re.compile(r"\s*thumbs?[ _-]?(up|down)\s*", re.IGNORECASE)  # as people spell it


class FeedbackTaken(Struct, frozen=True, omit_defaults=True):
    """`warning` is there only if the feedback, though stored, will count for nothing in any result."""

    status: Literal["accepted"]
    warning: str | None = None


class RequestId(Struct, frozen=True):
    request_id: Name


class Events(Struct, frozen=True):
    events: list[Event]
    next_cursor: int | None


@operations.add("POST", "/feedback", needs="send_feedback")
async def give_feedback(catalog: Catalog, inbox: Inbox, given: Feedback) -> FeedbackTaken:
    """Store what a person thought of an answer. `request_id` may also be the `id` in the answer's body."""
    if not catalog.config.experiments.feedback.enabled:
        raise ForbiddenError("feedback is turned off by ai.experiments.feedback.enabled")
    if thumb := _THUMB.fullmatch(given.label):
        given = replace(given, label=f"thumbs_{thumb[1].lower()}")
    await inbox.add(given)
    return FeedbackTaken("accepted", _why_uncounted(given, catalog))


@operations.add("GET", "/requests/{request_id}")
async def look_up_request(database: Database, writer: Writer, given: RequestId) -> RequestRecord:
    """All that is on record about one request id."""
    await writer.flush()
    return await read_request(database, given.request_id)


@operations.add("GET", "/events")
async def list_events(database: Database, given: Paging) -> Events:
    """Every override, promotion, pause and reload, newest first."""
    page = await read_events(database, given)
    return Events(page.items, page.next_cursor)


def _why_uncounted(feedback: Feedback, catalog: Catalog) -> str | None:
    label = feedback.label
    if label in THUMB_VALUES:
        return None
    start = f"The label {label!r} is stored, but counts for nothing"
    if label in catalog.metrics:
        return f"{start}: it names an outcome, which goes to POST /experiments/outcomes."
    if feedback.value is None:
        return f"{start}: send thumbs_up or thumbs_down, or give it a numeric value."
    if catalog.tests and all(label in test.spec.online_scores for test in catalog.tests.values()):
        return f"{start}: it names an online score. Choose another label."
    return None
