"""Every request or unit of a test, a batch at a time."""

from collections.abc import AsyncIterator, Mapping, Sequence

from msgspec import Struct

from abgate.evidence.units import Unit
from abgate.store.database import Reader, Row
from abgate.store.ledger import UNIT_COLUMNS, decode_unit
from abgate.store.listed import ListedRequest, read_listed

_BATCH = 512
_UNIT_COLUMNS = ", ".join(UNIT_COLUMNS)


class ExportScope(Struct, frozen=True):
    experiment: str
    revisions: Sequence[str]
    since: float = 0


class ExportedUnit(Struct, frozen=True):
    revision: str
    unit: str
    unit_id: str | None
    record: Unit  # empty where nothing needed one


class ExportedRequest(Struct, frozen=True):
    request: ListedRequest
    unit: ExportedUnit
    ratings: Mapping[str, float]  # those that count, by measure


async def stored_revisions(reader: Reader, experiment: str) -> list[str]:
    query = "SELECT revision FROM ai_revisions WHERE experiment = $1 ORDER BY started_at"
    return [row[0] for row in await reader.fetch(query, experiment)]


async def exported_requests(
    reader: Reader, wanted: ExportScope, *, generated_ids_only: bool = False
) -> AsyncIterator[list[ExportedRequest]]:
    """Oldest first, without shadow calls."""
    kind = "keyed_by = 'generated_id' AND role = 'assigned'" if generated_ids_only else "role <> 'shadow'"
    query = f"""SELECT id, revision, unit, unit_id FROM ai_experiment_assignments
                WHERE id > $1 AND experiment = $2 AND created_at >= $3 AND {kind}
                ORDER BY id LIMIT {_BATCH}"""
    after = 0
    while rows := await reader.fetch(query, after, wanted.experiment, float(wanted.since)):
        after = rows[-1][0]
        yield await _complete(reader, [row for row in rows if row[1] in wanted.revisions])


async def exported_units(reader: Reader, wanted: ExportScope) -> AsyncIterator[list[ExportedUnit]]:
    """The units that have a record, and were seen since `wanted.since`."""
    query = f"""SELECT unit, (SELECT unit_id FROM ai_experiment_assignments a
                              WHERE a.unit = u.unit AND unit_id IS NOT NULL LIMIT 1), {_UNIT_COLUMNS}
                FROM ai_units u WHERE unit > $1 AND revision = $2 AND last_seen >= $3
                ORDER BY unit LIMIT {_BATCH}"""
    for revision in wanted.revisions:
        after = ""
        while rows := await reader.fetch(query, after, revision, float(wanted.since)):
            after = rows[-1][0]
            yield [
                ExportedUnit(revision, unit, unit_id, decode_unit(record)) for unit, unit_id, *record in rows
            ]


async def _complete(reader: Reader, rows: Sequence[Row]) -> list[ExportedRequest]:
    requests = {request.id: request for request in await read_listed(reader, [row[0] for row in rows])}
    stored = await reader.fetch_among(
        f"SELECT revision, unit, {_UNIT_COLUMNS} FROM ai_units WHERE unit IN ({{among}})",
        list({unit for _, _, unit, _ in rows}),
    )
    records = {(revision, unit): decode_unit(record) for revision, unit, *record in stored}
    ratings = await _ratings(reader, list({each.request_id for each in requests.values() if each.feedback}))
    return [
        ExportedRequest(
            request=requests[row_id],
            unit=ExportedUnit(revision, unit, unit_id, records.get((revision, unit)) or Unit()),
            ratings=ratings.get(row_id, {}),
        )
        for row_id, revision, unit, unit_id in rows
        if row_id in requests  # retention may just have deleted it
    ]


async def _ratings(reader: Reader, request_ids: Sequence[str]) -> dict[int, dict[str, float]]:
    """Ratings by assignment id. If a unit reused a request id, its latest row gets the rating."""
    found: dict[int, dict[str, float]] = {}
    for row_id, measure, value in await reader.fetch_among(
        """SELECT (SELECT id FROM ai_experiment_assignments a
                   WHERE a.request_id = r.request_id AND a.revision = r.revision AND a.unit = r.unit
                   AND a.role = 'assigned' ORDER BY id DESC LIMIT 1), measure, value
           FROM ai_ratings r WHERE request_id IN ({among})""",
        request_ids,
    ):
        found.setdefault(row_id, {})[measure] = value
    return found
