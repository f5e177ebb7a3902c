"""What each revision of a test was, so that its results stay readable after the config has moved on."""

from collections.abc import Iterable
from time import time

import msgspec
from msgspec import Struct

from abgate.config.settings import Goal, OutcomeMetric
from abgate.store.database import Reader, Transaction, as_json


class VariantDefinition(Struct, frozen=True):
    name: str
    model: str
    prompt_version: str | None
    weight: float
    shadow: float
    sends: dict[str, str] = {}  # a fingerprint of each part of what it sends; 0.1.0 stored none


class RevisionDefinition(Struct, frozen=True):
    experiment: str
    revision: str
    assign_by: str
    metric: str
    scores: dict[str, str]  # each online score's own revision
    variants: list[VariantDefinition]
    goal: Goal | None = None
    outcomes: dict[str, OutcomeMetric] = {}
    segments: list[str] = []


async def write_definitions(transaction: Transaction, definitions: Iterable[RevisionDefinition]) -> None:
    await transaction.insert(
        "ai_revisions",
        ("revision", "experiment", "started_at", "definition"),
        [(each.revision, each.experiment, time(), as_json(each)) for each in definitions],
        "ON CONFLICT (revision) DO UPDATE SET definition = excluded.definition",
    )


async def read_definition(reader: Reader, experiment: str, revision: str) -> RevisionDefinition | None:
    sql = "SELECT definition FROM ai_revisions WHERE experiment = $1 AND revision = $2"
    text = await reader.fetch_value(sql, experiment, revision)
    return None if text is None else msgspec.json.decode(text, type=RevisionDefinition)


async def read_definitions(reader: Reader, experiment: str) -> list[tuple[float, RevisionDefinition]]:
    """A test's revisions and when each began, newest first."""
    rows = await reader.fetch(
        "SELECT started_at, definition FROM ai_revisions WHERE experiment = $1 ORDER BY started_at DESC",
        experiment,
    )
    return [(started_at, msgspec.json.decode(text, type=RevisionDefinition)) for started_at, text in rows]


async def read_test_names(reader: Reader) -> list[str]:
    """The name of every test that the store has known, the most recently changed first."""
    rows = await reader.fetch("SELECT experiment FROM ai_revisions GROUP BY 1 ORDER BY max(started_at) DESC")
    return [name for (name,) in rows]
