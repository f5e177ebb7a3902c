"""Looking up what is on record about live requests."""

from collections.abc import AsyncIterator
from time import time
from typing import Any

from msgspec import Struct

from abgate.evidence.ratings import THUMB_VALUES
from abgate.evidence.records import KeyedBy, RequestOutcome, Role
from abgate.store.database import Reader, Row
from abgate.store.pages import Page, Paging, read_page, select
from abgate_hooks import ToolCall, rawjson
from abgate_hooks.output import Ending

_MOST = 1000  # of each kind of record for one id, which a caller may have used any number of times


class StoredAssignment(Struct, frozen=True):
    id: int
    created_at: float
    request_id: str
    experiment: str
    variant: str
    model: str
    consumer: str | None
    provider_model: str | None
    prompt_version: str | None
    revision: str
    role: Role
    outcome: RequestOutcome
    status: int | None
    latency_ms: float
    first_token_ms: float | None
    input_tokens: int | None
    cached_tokens: int | None
    output_tokens: int | None
    cost: float | None
    keyed_by: KeyedBy
    failure: str | None  # why it did not succeed


class StoredFeedback(Struct, frozen=True):
    id: int
    created_at: float
    request_id: str
    label: str
    comment: str | None
    consumer: str | None
    model: str | None
    value: float | None
    expected: str | None


class VariantFeedback(StoredFeedback, frozen=True):
    variant: str


class StoredOnlineScore(Struct, frozen=True):
    """`passed` is 1 or 0, or null where the scorer erred."""

    experiment: str
    variant: str
    role: Role
    score: str
    score_revision: str
    passed: int | None
    value: float | None
    error: str | None
    judge_cost: float | None


class StoredCapture(Struct, frozen=True):
    experiment: str
    variant: str
    role: Role
    input: list[dict[str, Any]]
    output: str
    reasons: dict[str, str]
    tools: list[dict[str, Any]]
    tool_calls: list[ToolCall]
    ending: Ending | None
    variables: dict[str, str]  # the request's prompt_variables


class RequestRecord(Struct, frozen=True):
    assignments: list[StoredAssignment]
    feedback: list[StoredFeedback]
    scores: list[StoredOnlineScore]
    captures: list[StoredCapture]


class CapturedCase(Struct, frozen=True):
    request_id: str
    capture: StoredCapture
    expected: str | None
    comment: str | None


_CAPTURE_COLUMNS = ", ".join(StoredCapture.__struct_fields__)


def request_answered_by(response_id: str) -> str:
    """SQL for the id of the row whose answer had this id in its body. It is null if several had."""
    return f"""(SELECT CASE WHEN count(*) = 1 THEN min(id) END FROM (
        SELECT id FROM ai_experiment_assignments AS answered
        WHERE answered.response_id = {response_id} AND answered.role <> 'shadow' LIMIT 2) AS sharing)"""


def read_capture(row: Row) -> StoredCapture:
    """A capture from a row with the columns of StoredCapture."""
    experiment, variant, role, messages, output, reasons, tools, tool_calls, ending, variables = row
    return StoredCapture(
        experiment=experiment,
        variant=variant,
        role=role,
        input=_decoded(messages),
        output=output,
        reasons=_decoded(reasons),
        tools=_decoded(tools),
        tool_calls=[ToolCall(**call) for call in _decoded(tool_calls)],
        ending=ending,
        variables=_decoded(variables),
    )


async def read_request(reader: Reader, request_id: str) -> RequestRecord:
    """Look a request up by its own id, or else by the id in its response's body."""
    request_id = await reader.fetch_value(
        f"""SELECT coalesce(
            (SELECT request_id FROM ai_experiment_assignments WHERE request_id = $1 LIMIT 1),
            (SELECT request_id FROM ai_experiment_assignments WHERE id = {request_answered_by("$1")}), $1)""",
        request_id,
    )
    latest = f"WHERE request_id = $1 ORDER BY id DESC LIMIT {_MOST}"
    captures = await reader.fetch(
        f"""SELECT {_CAPTURE_COLUMNS}
            FROM (SELECT * FROM ai_captures WHERE expires_at > $2) AS unexpired {latest}""",
        request_id,
        time(),
    )
    return RequestRecord(
        (await select(reader, StoredAssignment, f"ai_experiment_assignments {latest}", request_id))[::-1],
        (await select(reader, StoredFeedback, f"ai_feedback {latest}", request_id))[::-1],
        (await select(reader, StoredOnlineScore, f"ai_online_scores {latest}", request_id))[::-1],
        [read_capture(row) for row in reversed(captures)],
    )


async def read_feedback(
    reader: Reader, experiment: str, paging: Paging, revision: str | None = None
) -> Page[VariantFeedback]:
    source = """(SELECT v.feedback_id AS id, v.variant, f.created_at, f.request_id, f.label, f.comment,
                        f.consumer, f.model, f.value, f.expected
                 FROM ai_feedback_variants v JOIN ai_feedback f ON f.id = v.feedback_id
                 WHERE v.experiment = $1 AND v.revision = coalesce($2, v.revision)) AS about_test"""
    return await read_page(reader, VariantFeedback, source, paging, experiment, revision)


async def captured_cases(reader: Reader, experiment: str, label: str | None) -> AsyncIterator[CapturedCase]:
    """Each captured request once. With `label`, only those that have it; of two thumbs the later counts."""
    after = 0
    while captures := await reader.fetch(
        f"""SELECT id, request_id, {_CAPTURE_COLUMNS} FROM ai_captures c
           WHERE experiment = $1 AND role <> 'shadow' AND expires_at > $2 AND id > $3 AND NOT EXISTS (
               SELECT 1 FROM ai_captures later WHERE later.request_id = c.request_id AND later.id > c.id
               AND later.experiment = c.experiment AND later.role <> 'shadow')
           ORDER BY id LIMIT 256""",
        experiment,
        time(),
        after,
    ):
        after = captures[-1][0]
        feedback = await reader.fetch_among(
            """SELECT request_id, label, expected, comment FROM ai_feedback
               WHERE request_id IN ({among}) ORDER BY id""",
            [capture[1] for capture in captures],
        )
        labels: dict[str, set[str]] = {}
        for request_id, given, _, _ in feedback:
            so_far = labels.get(request_id, set())
            labels[request_id] = (so_far - THUMB_VALUES.keys() if given in THUMB_VALUES else so_far) | {given}
        corrections = {request_id: expected for request_id, _, expected, _ in feedback if expected}
        comments = {request_id: comment for request_id, _, _, comment in feedback if comment}
        for _, request_id, *capture in captures:
            if label is None or label in labels.get(request_id, ()):
                yield CapturedCase(
                    request_id=request_id,
                    capture=read_capture(capture),
                    expected=corrections.get(request_id),
                    comment=comments.get(request_id),
                )


def _decoded(text: str) -> Any:
    return rawjson.value(text.encode())
