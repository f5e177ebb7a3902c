"""Routes for feedback, single requests and the event log."""

from typing import Literal

from msgspec import Struct

from abgate.admin.operation import Name, Operations
from abgate.rollout import actions
from abgate.rollout.runtime import Runtime
from abgate.store.feedback import Feedback
from abgate.store.pages import Paging
from abgate.store.requests import RequestRecord, read_request
from abgate.store.state import Event, read_events

operations = Operations()


class FeedbackTaken(Struct, frozen=True):
    status: Literal["accepted"]


class RequestId(Struct, frozen=True):
    request_id: Name


class Events(Struct, frozen=True):
    events: list[Event]
    next_cursor: int | None


@operations.add("POST", "/feedback", needs="send_feedback")
async def give_feedback(runtime: Runtime, given: Feedback) -> FeedbackTaken:
    """Store what a person thought of an answer."""
    await actions.take_feedback(runtime, given)
    return FeedbackTaken("accepted")


@operations.add("GET", "/requests/{request_id}")
async def look_up_request(runtime: Runtime, given: RequestId) -> RequestRecord:
    """All that is on record about one request id."""
    await runtime.writer.flush()
    return await read_request(runtime.database, given.request_id)


@operations.add("GET", "/events")
async def list_events(runtime: Runtime, given: Paging) -> Events:
    """Every override, promotion, pause and reload, newest first."""
    page = await read_events(runtime.database, given)
    return Events(page.items, page.next_cursor)
