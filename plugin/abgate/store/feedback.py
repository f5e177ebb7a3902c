"""Feedback: stored as it arrives, and joined to its request by the writer."""

import asyncio
from collections.abc import Collection, Mapping
from functools import partial
from operator import attrgetter
from time import time
from typing import Annotated, NamedTuple

from msgspec import Meta, Struct
from msgspec.structs import astuple

from abgate.evidence.ledger import Ledger
from abgate.evidence.ratings import Rating, RatingKey, as_rating
from abgate.store.agreement import pair_with_thumbs
from abgate.store.counting_rules import CountingRules
from abgate.store.database import Database, Reader, Row, Transaction, storable
from abgate.store.ledger import count_safely
from abgate.store.request_index import index_feedback, is_latest_use
from abgate.store.requests import request_answered_by
from abgate.store.unmatched import stored_size, trim_feedback

_AT_ONCE = 512
_BY_REQUEST_ID = is_latest_use("ai_experiment_assignments", "a", of="f")
_BY_RESPONSE_ID = f"a.id = {request_answered_by('f.request_id')}"
_PREFERRED_LAST = "a.outcome <> 'rejected', a.id"  # a rejected request had no answer to rate

Label = Annotated[str, Meta(min_length=1, max_length=256, pattern=r"\S")]
Text = Annotated[str, Meta(max_length=100_000)]


class Feedback(Struct, frozen=True):
    """What a person thought of an answer. `expected` is the answer that they wanted."""

    request_id: Label
    label: Label
    comment: Text | None = None
    consumer: Annotated[str, Meta(max_length=256)] | None = None
    model: Annotated[str, Meta(max_length=256)] | None = None
    value: Annotated[float, Meta(ge=-1e9, le=1e9)] | None = None
    expected: Text | None = None


class _Joined(NamedTuple):
    feedback_id: int
    request_id: str
    label: str
    value: float | None
    experiment: str
    variant: str
    revision: str
    role: str
    outcome: str
    unit: str

    @property
    def rating(self) -> Rating | None:
        return as_rating(
            self.label,
            self.value,
            request_id=self.request_id,
            unit=self.unit,
            variant=self.variant,
            role=self.role,
            outcome=self.outcome,
        )


class RatedRequest(NamedTuple):
    experiment: str
    role: str
    outcome: str


class Inbox:
    """Group commit: feedback that arrives during one transaction is written together in the next."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._gathering: tuple[list[Row], asyncio.Task[None]] | None = None

    async def add(self, record: Feedback) -> None:
        """Returns once the record is committed."""
        if self._gathering is None:
            rows: list[Row] = []
            self._gathering = rows, asyncio.create_task(self._commit(rows))
        rows, commit = self._gathering
        fields = astuple(record)
        rows.append((time(), stored_size(*fields), *fields))
        await asyncio.shield(commit)

    async def _commit(self, rows: list[Row]) -> None:
        try:
            async with self._database.write() as transaction:
                self._gathering = None
                await transaction.insert(
                    "ai_feedback", ("created_at", "size", *Feedback.__struct_fields__), rows
                )
        finally:
            if self._gathering and self._gathering[0] is rows:
                self._gathering = None


async def requests_with_id(reader: Reader, request_id: str) -> list[RatedRequest]:
    """The requests that feedback with this id may be about: the latest in each test."""
    rows = await reader.fetch(
        f"""SELECT a.experiment, a.role, a.outcome FROM (SELECT CAST($1 AS TEXT) AS request_id) f
            JOIN ai_experiment_assignments a ON {_BY_REQUEST_ID}
            WHERE a.role <> 'shadow' ORDER BY {_PREFERRED_LAST}""",
        storable(request_id),
    )
    return list({row[0]: RatedRequest(*row) for row in rows}.values())


async def requests_with_answer(reader: Reader, response_id: str) -> list[RatedRequest]:
    """Up to two requests whose response had this id in its body."""
    rows = await reader.fetch(
        """SELECT experiment, role, outcome FROM ai_experiment_assignments
           WHERE response_id = $1 AND role <> 'shadow' LIMIT 2""",
        storable(response_id),
    )
    return [RatedRequest(*row) for row in rows]


async def count_unmatched(reader: Reader) -> int:
    return int(await reader.fetch_value("SELECT count(*) FROM ai_feedback WHERE stage = 'waiting'"))


async def any_new(transaction: Transaction) -> bool:
    return bool(await transaction.fetch("SELECT 1 FROM ai_feedback WHERE stage = 'new' LIMIT 1"))


async def join_new(transaction: Transaction, rules: CountingRules) -> bool:
    """Join some new feedback to its requests, and count its ratings. True if there may be more.

    An id may have been used many times. Feedback is about its latest use in each test, or in the
    test of the alias that it names as its `model`. The id in an answer's body will do too.
    """
    new = await transaction.fetch(
        f"SELECT id FROM ai_feedback WHERE stage = 'new' ORDER BY id LIMIT {_AT_ONCE}"
    )
    ids = [row[0] for row in new]
    by_request_id = await _join(transaction, ids, _BY_REQUEST_ID, rules.test_of)
    others = set(ids) - {each.feedback_id for each in by_request_id}
    by_response_id = await _join(transaction, list(others), _BY_RESPONSE_ID, rules.test_of)
    if by_response_id:  # so that whatever looks for a request's feedback finds it
        await transaction.fetch_among(
            f"""UPDATE ai_feedback SET request_id = (SELECT request_id FROM ai_experiment_assignments
                WHERE id = {request_answered_by("ai_feedback.request_id")}) WHERE id IN ({{among}})""",
            [each.feedback_id for each in by_response_id],
        )
    joined = sorted(by_request_id + by_response_id, key=attrgetter("feedback_id"))
    await transaction.insert_storable(
        "ai_feedback_variants",
        ("experiment", "feedback_id", "variant", "revision"),
        [(each.experiment, each.feedback_id, each.variant, each.revision) for each in joined],
    )
    ratings: dict[str, list[Rating]] = {}
    for each in joined:
        if rating := each.rating:
            ratings.setdefault(each.revision, []).append(rating)
    for revision, of_revision in ratings.items():
        await _count_ratings(transaction, revision, of_revision, rules.labels)
    found = {each.feedback_id for each in joined}
    for stage, among in (("joined", found), ("waiting", set(ids) - found)):
        await transaction.fetch_among(
            "UPDATE ai_feedback SET stage = $1 WHERE id IN ({among})", list(among), stage
        )
    await index_feedback(transaction, list(found))
    if len(found) < len(ids):
        await trim_feedback(transaction)
    return len(ids) == _AT_ONCE


async def _join(
    transaction: Transaction, ids: list[int], condition: str, test_of: Mapping[str, str]
) -> list[_Joined]:
    rows = await transaction.fetch_among(
        f"""SELECT f.id, a.request_id, f.label, f.value, a.experiment, a.variant, a.revision, a.role,
                   a.outcome, a.unit, f.model
            FROM ai_feedback f JOIN ai_experiment_assignments a ON {condition}
            WHERE f.id IN ({{among}}) AND a.role <> 'shadow' ORDER BY f.id, {_PREFERRED_LAST}""",
        ids,
    )
    latest = {}
    for *fields, alias in rows:
        use = _Joined(*fields)
        if test_of.get(alias, use.experiment) == use.experiment:
            latest[use.feedback_id, use.experiment] = use
    return list(latest.values())


async def _count_ratings(
    transaction: Transaction, revision: str, ratings: list[Rating], metrics: Collection[str]
) -> None:
    """The latest rating of a request takes the place of the one before."""
    earlier = await transaction.fetch_among(
        """SELECT request_id, unit, measure, value FROM ai_ratings
           WHERE revision = $1 AND request_id IN ({among})""",
        [each.request_id for each in ratings],
        revision,
    )
    values = {RatingKey(request_id, unit, measure): value for request_id, unit, measure, value in earlier}
    count = partial(Ledger.count_ratings, earlier=values, needed=metrics)
    await count_safely(transaction, {revision: ratings}, count)
    await pair_with_thumbs(transaction, revision, (each.request_id for each in ratings))
