"""Requests as a list shows them: each with its feedback, scores and capture, and its shadows beside it."""

import json
from collections import defaultdict
from collections.abc import Sequence
from operator import attrgetter, itemgetter
from time import time

from msgspec.structs import asdict

from abgate.evidence.records import grouped
from abgate.store.database import Reader, Row
from abgate.store.request_index import join_latest
from abgate.store.requests import (
    StoredAssignment,
    StoredCapture,
    StoredFeedback,
    StoredOnlineScore,
    read_capture,
)


class ListedAnswer(StoredAssignment, frozen=True):
    scores: list[StoredOnlineScore]
    capture: StoredCapture | None


class ListedRequest(ListedAnswer, frozen=True):
    """`beside` holds the shadows' answers or, for a shadow, the control's and the other shadows'."""

    segments: dict[str, str]
    feedback: list[StoredFeedback]
    beside: list[ListedAnswer]


async def read_listed(reader: Reader, ids: Sequence[int]) -> list[ListedRequest]:
    """The assignments with these ids, in their order."""
    columns = StoredAssignment.__struct_fields__
    rows = await reader.fetch_among(
        f"SELECT {', '.join(columns)}, segments FROM ai_experiment_assignments WHERE id IN ({{among}})", ids
    )
    listed, segments = {}, {}
    for *fields, stored_segments in rows:
        assignment = StoredAssignment(*fields)
        listed[assignment.id], segments[assignment.id] = assignment, json.loads(stored_segments or "{}")
    one_of_each_id = list({each.request_id: each.id for each in listed.values()}.values())

    async def records(table: str, *fields: str) -> list[Row]:
        return await reader.fetch_among(
            f"""SELECT {", ".join(f"r.{field}" for field in fields)}
                FROM ai_experiment_assignments a {join_latest(table, "r", to="a")}
                WHERE a.id IN ({{among}}) ORDER BY r.id""",
            one_of_each_id,
        )

    related = {row[0]: StoredAssignment(*row) for row in await records("ai_experiment_assignments", *columns)}
    uses = _Uses(sorted((related | listed).values(), key=attrgetter("id")))
    scores: dict[int | None, list[StoredOnlineScore]] = defaultdict(list)
    for request_id, created_at, *fields in await records(
        "ai_online_scores", "request_id", "created_at", *StoredOnlineScore.__struct_fields__
    ):
        score = StoredOnlineScore(*fields)
        scores[uses.owner(request_id, score.experiment, score.variant, created_at)].append(score)
    captures = {}
    for request_id, created_at, expires_at, *fields in await records(
        "ai_captures", "request_id", "created_at", "expires_at", *StoredCapture.__struct_fields__
    ):
        if expires_at > time():
            capture = read_capture(fields)
            captures[uses.owner(request_id, capture.experiment, capture.variant, created_at)] = capture
    feedback = grouped(
        await records("ai_feedback", "request_id", *StoredFeedback.__struct_fields__), itemgetter(0)
    )

    def answer(each: StoredAssignment) -> ListedAnswer:
        return ListedAnswer(**asdict(each), scores=scores[each.id], capture=captures.get(each.id))

    return [
        ListedRequest(
            **asdict(answer(each)),
            segments=segments[each.id],
            feedback=[StoredFeedback(*row[1:]) for row in feedback.get(each.request_id, ())],
            beside=[answer(other) for other in uses.beside(each)],
        )
        for each in map(listed.get, ids)
        if each  # retention may just have deleted it
    ]


class _Uses:
    """A caller may reuse a request id. Each record belongs to the latest request before it with that id."""

    def __init__(self, assignments: list[StoredAssignment]) -> None:
        self._of_id = grouped(assignments, attrgetter("request_id", "experiment"))

    def owner(self, request_id: str, experiment: str, variant: str, created_at: float) -> int | None:
        uses = reversed(self._of_id.get((request_id, experiment), ()))
        return next((use.id for use in uses if use.variant == variant and use.created_at <= created_at), None)

    def beside(self, assignment: StoredAssignment) -> list[StoredAssignment]:
        """A shadow's row follows that of the answer which the caller got."""
        together: list[StoredAssignment] = []
        for use in self._of_id[assignment.request_id, assignment.experiment]:
            if use.role != "shadow":
                if use.id > assignment.id:
                    break
                together = []
            together.append(use)
        return [use for use in together if use.id != assignment.id]
