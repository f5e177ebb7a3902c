"""Feedback: stored as it arrives, and joined to its request by the writer."""

import asyncio
from collections.abc import Collection, Mapping
from operator import attrgetter
from time import time
from typing import Annotated, NamedTuple

from msgspec import Meta, Struct
from msgspec.structs import astuple

from abgate.evidence.records import grouped
from abgate.evidence.tally import rating_measure
from abgate.store.database import Database, Reader, Row, Transaction
from abgate.store.ledger import changing

THUMBS = {"thumbs_up": 1.0, "thumbs_down": 0.0}
_AT_ONCE = 512
_MOST_MEASURES = 64  # of a variant: callers choose the labels, and a tally must stay small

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
    unit: str

    @property
    def metric(self) -> str:
        return "thumbs" if self.label in THUMBS else self.label

    @property
    def rating(self) -> float | None:
        return THUMBS.get(self.label, self.value) if self.role == "assigned" else None


class Inbox:
    """Records that arrive during one commit share the next, so that a busy inbox is not bound by the disk."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._gathering: tuple[list[Row], asyncio.Task[None]] | None = None

    async def add(self, record: Feedback) -> None:
        """Returns once the record is committed."""
        if self._gathering is None:
            rows: list[Row] = []
            self._gathering = rows, asyncio.create_task(self._commit(rows))
        rows, commit = self._gathering
        rows.append((time(), *astuple(record)))
        await asyncio.shield(commit)

    async def _commit(self, rows: list[Row]) -> None:
        try:
            async with self._database.write() as transaction:
                self._gathering = None
                await transaction.insert("ai_feedback", ("created_at", *Feedback.__struct_fields__), rows)
        finally:
            if self._gathering and self._gathering[0] is rows:
                self._gathering = None


async def count_unmatched(reader: Reader) -> int:
    return int(await reader.fetch_value("SELECT count(*) FROM ai_feedback WHERE stage = 'waiting'"))


async def any_new(transaction: Transaction) -> bool:
    return bool(await transaction.fetch("SELECT 1 FROM ai_feedback WHERE stage = 'new' LIMIT 1"))


async def join_new(transaction: Transaction, metrics: Collection[str], test_of: Mapping[str, str]) -> bool:
    """Join some new feedback to its requests, and count its ratings. True if there may be more.

    An id may have been used many times. Feedback is about its latest use in each test, or in the
    test of the alias that it names as its `model`.
    """
    new = await transaction.fetch(
        f"SELECT id FROM ai_feedback WHERE stage = 'new' ORDER BY id LIMIT {_AT_ONCE}"
    )
    ids = [row[0] for row in new]
    rows = await transaction.fetch_among(
        """SELECT f.id, f.request_id, f.label, f.value, a.experiment, a.variant, a.revision, a.role, a.unit,
                  f.model
           FROM ai_feedback f JOIN ai_experiment_assignments a ON a.request_id = f.request_id
           AND a.id >= coalesce((SELECT id FROM ai_experiment_assignments WHERE request_id = f.request_id
                                 ORDER BY id DESC LIMIT 1 OFFSET 50), 0)
           WHERE f.id IN ({among}) AND a.role <> 'shadow' ORDER BY f.id, a.id""",
        ids,
    )
    about = (row[:-1] for row in rows if test_of.get(row[-1], row[4]) == row[4])
    joined = list({(row[0], row[4]): _Joined(*row) for row in about}.values())
    await transaction.insert_clean(
        "ai_feedback_variants",
        ("experiment", "feedback_id", "variant", "revision"),
        [(each.experiment, each.feedback_id, each.variant, each.revision) for each in joined],
    )
    ratings = (each for each in joined if each.rating is not None)
    for revision, of_revision in grouped(ratings, attrgetter("revision")).items():
        await _count_ratings(transaction, revision, of_revision, metrics)
    found = {each.feedback_id for each in joined}
    for stage, among in (("joined", found), ("waiting", set(ids) - found)):
        await transaction.fetch_among(
            "UPDATE ai_feedback SET stage = $1 WHERE id IN ({among})", list(among), stage
        )
    return len(ids) == _AT_ONCE


async def _count_ratings(
    transaction: Transaction, revision: str, ratings: list[_Joined], metrics: Collection[str]
) -> None:
    """The latest rating of a request takes the place of the one before."""
    earlier = await transaction.fetch_among(
        """SELECT request_id, unit, measure, value FROM ai_ratings
           WHERE revision = $1 AND request_id IN ({among})""",
        [each.request_id for each in ratings],
        revision,
    )
    counted = {(request_id, unit, measure): value for request_id, unit, measure, value in earlier}
    async with changing(transaction, revision, (each.unit for each in ratings)) as ledger:
        for each in ratings:
            measure, known = rating_measure(each.metric), ledger.tally(each.variant).measures
            if each.rating is not None and (
                each.metric in metrics or measure in known or len(known) < _MOST_MEASURES
            ):
                key = (each.request_id, each.unit, measure)
                ledger.rate(each.unit, each.variant, measure, each.rating, instead_of=counted.get(key))
                counted[key] = each.rating
    await transaction.insert_clean(
        "ai_ratings",
        ("request_id", "unit", "measure", "revision", "value"),
        [(*key, revision, value) for key, value in counted.items()],
        "ON CONFLICT (request_id, revision, unit, measure) DO UPDATE SET value = excluded.value",
    )
