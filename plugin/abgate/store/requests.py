"""Looking up what is on record about live requests."""

from collections.abc import AsyncIterator
from time import time
from typing import Any

from msgspec import Struct

from abgate.evidence.ratings import THUMB_VALUES
from abgate.evidence.records import KeyedBy, Role
from abgate.store.database import Reader
from abgate.store.pages import Page, Paging, read_page, select
from abgate_hooks import Outcome, rawjson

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
    outcome: Outcome
    status: int | None
    latency_ms: float
    first_token_ms: float | None
    input_tokens: int | None
    cached_tokens: int | None
    output_tokens: int | None
    cost: float | None
    keyed_by: KeyedBy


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


class StoredScore(Struct, frozen=True):
    """`passed` is 1 or 0, or null where the scorer erred."""

    experiment: str
    variant: str
    role: Role
    score: str
    passed: int | None
    value: float | None


class StoredCapture(Struct, frozen=True):
    experiment: str
    variant: str
    role: Role
    input: list[dict[str, str]]
    output: str
    reasons: dict[str, str]


class RequestRecord(Struct, frozen=True):
    assignments: list[StoredAssignment]
    feedback: list[StoredFeedback]
    scores: list[StoredScore]
    captures: list[StoredCapture]


class CapturedCase(Struct, frozen=True):
    request_id: str
    variant: str
    input: list[dict[str, str]]
    variables: dict[str, str]
    output: str
    expected: str | None
    comment: str | None


async def read_request(reader: Reader, request_id: str) -> RequestRecord:
    latest = f"WHERE request_id = $1 ORDER BY id DESC LIMIT {_MOST}"
    captures = await reader.fetch(
        f"""SELECT experiment, variant, role, input, output, reasons
            FROM (SELECT * FROM ai_captures WHERE expires_at > $2) AS unexpired {latest}""",
        request_id,
        time(),
    )
    return RequestRecord(
        (await select(reader, StoredAssignment, f"ai_experiment_assignments {latest}", request_id))[::-1],
        (await select(reader, StoredFeedback, f"ai_feedback {latest}", request_id))[::-1],
        (await select(reader, StoredScore, f"ai_online_scores {latest}", request_id))[::-1],
        [
            StoredCapture(experiment, variant, role, _decoded(messages), output, _decoded(reasons))
            for experiment, variant, role, messages, output, reasons in reversed(captures)
        ],
    )


async def read_feedback(reader: Reader, experiment: str, paging: Paging) -> Page[VariantFeedback]:
    source = """(SELECT v.feedback_id AS id, v.variant, f.created_at, f.request_id, f.label, f.comment,
                        f.consumer, f.model, f.value, f.expected
                 FROM ai_feedback_variants v JOIN ai_feedback f ON f.id = v.feedback_id
                 WHERE v.experiment = $1) AS about_test"""
    return await read_page(reader, VariantFeedback, source, paging, experiment)


async def captured_cases(reader: Reader, experiment: str, label: str | None) -> AsyncIterator[CapturedCase]:
    """Each captured request once. With `label`, only those that have it; of two thumbs the later counts."""
    after = 0
    while captures := await reader.fetch(
        """SELECT id, request_id, variant, input, variables, output FROM ai_captures c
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
        corrections = {row[0]: row[2] for row in feedback if row[2]}
        comments = {row[0]: row[3] for row in feedback if row[3]}
        for _, request_id, variant, messages, variables, output in captures:
            if label is None or label in labels.get(request_id, ()):
                said = corrections.get(request_id), comments.get(request_id)
                yield CapturedCase(
                    request_id, variant, _decoded(messages), _decoded(variables), output, *said
                )


def _decoded(text: str) -> Any:
    return rawjson.value(text.encode())
