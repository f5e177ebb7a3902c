"""Routes for feedback, single requests and the event log."""

import re
from contextlib import suppress
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from abgate.admin.operation import Name, Operations
from abgate.catalog.resolved import Catalog
from abgate.errors import ForbiddenError, StoreError
from abgate.evidence.ratings import THUMB_VALUES, is_evidence
from abgate.store.database import Database
from abgate.store.feedback import Feedback, Inbox, requests_with_answer, requests_with_id
from abgate.store.pages import Paging
from abgate.store.requests import RequestRecord, read_request
from abgate.store.state import Event, read_events
from abgate.store.writer import Writer

operations = Operations()

_THUMB = re.compile(r"\s*thumbs?[ _-]?(up|down)\s*", re.IGNORECASE)  # as people spell it
_NO_EVIDENCE = {
    "rejected": "its request was refused for the caller's own key",
    "unkeyed": "its request lacked the key that the test assigns by, and so is not in the test",
    "unexposed": "its request was outside the test's exposure",
    "diverted": "its request was drawn for a variant that is paused or dropped",
}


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
async def give_feedback(
    catalog: Catalog, inbox: Inbox, database: Database, writer: Writer, given: Feedback
) -> FeedbackTaken:
    """Store what a person thought of an answer. `request_id` may also be the `id` in the answer's body."""
    if not catalog.config.experiments.feedback.enabled:
        raise ForbiddenError("feedback is turned off by ai.experiments.feedback.enabled")
    if thumb := _THUMB.fullmatch(given.label):
        given = replace(given, label=f"thumbs_{thumb[1].lower()}")
    await inbox.add(given)
    warning = _label_warning(given, catalog)
    with suppress(StoreError):  # the feedback is stored, and must not be sent again
        warning = warning or await _request_warning(given.request_id, database, writer)
    return FeedbackTaken("accepted", warning)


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


def _label_warning(feedback: Feedback, catalog: Catalog) -> str | None:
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


async def _request_warning(given_id: str, database: Database, writer: Writer) -> str | None:
    """None also for an unknown id: its request may be under way, or wait in another worker's queue."""
    start = "The feedback is stored, but counts for nothing"
    requests = await requests_with_id(database, given_id)
    if not requests and writer.depth:
        await writer.flush()
        requests = await requests_with_id(database, given_id)
    if not requests:
        requests = await requests_with_answer(database, given_id)
        if len(requests) > 1:
            return f"{start}: several answers have this id. Send the answer's x-request-id header instead."
    if not requests or any(is_evidence(each.role, each.outcome) for each in requests):
        return None
    last = requests[-1]
    return f"{start}: {_NO_EVIDENCE.get(last.outcome) or _NO_EVIDENCE[last.role]}."
