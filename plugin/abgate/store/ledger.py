"""Loading a revision's ledger, and saving what has changed in it."""

import logging
from collections.abc import AsyncIterator, Callable, Iterable, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from time import time
from typing import NamedTuple, Protocol, TypeVar

import msgspec

from abgate.evidence.ledger import Ledger
from abgate.evidence.moments import Moments
from abgate.evidence.recent import Reading, Recent
from abgate.evidence.tally import Tally
from abgate.evidence.units import Readings, Unit
from abgate.pacing import off_loop
from abgate.store.database import Reader, Row, Transaction, as_json, placeholders

_TALLIES = msgspec.json.Decoder(dict[str, Tally])
_RECENT = msgspec.json.Decoder(Recent)
_READINGS = msgspec.json.Decoder(Readings)
_READING = msgspec.json.Decoder(Reading)
_SEGMENTS = msgspec.json.Decoder(dict[str, str])
_LEDGERS_ON_LOOP = 4  # more are decoded and counted in a thread
UNIT_COLUMNS = Unit.__struct_fields__

log = logging.getLogger("abgate.store")


class HasUnit(Protocol):
    @property
    def unit(self) -> str: ...


Counted = TypeVar("Counted", bound=HasUnit)


class _EncodedLedger(NamedTuple):
    """A ledger as the store has it."""

    tallies: str
    recent: str
    units: Mapping[str, Row]

    def decode(self) -> Ledger:
        units = {unit: decode_unit(row) for unit, row in self.units.items()}
        return Ledger(_TALLIES.decode(self.tallies), _RECENT.decode(self.recent), units)

    @classmethod
    def encode(cls, ledger: Ledger) -> "_EncodedLedger":
        now = time()
        units = {name: _encode_unit(unit, now) for name, unit in sorted(ledger.changed.items())}
        encoded = cls(as_json(ledger.tallies), as_json(ledger.recent), units)
        _TALLIES.decode(encoded.tallies)  # an infinite sum is written as null, which could not be read back
        _RECENT.decode(encoded.recent)
        return encoded


async def read_ledger(reader: Reader, revision: str) -> Ledger:
    """A revision's sums, without any unit's record."""
    return (await _load(reader, {revision: ()}))[revision].decode()


async def read_ledgers(reader: Reader, revisions: Iterable[str]) -> dict[str, Ledger]:
    stored = await _load(reader, dict.fromkeys(revisions, ()))

    def decode() -> dict[str, Ledger]:
        return {revision: each.decode() for revision, each in stored.items()}

    return await off_loop(decode) if len(stored) > _LEDGERS_ON_LOOP else decode()


@asynccontextmanager
async def editing_ledger(
    transaction: Transaction, revision: str, units: Iterable[str] = ()
) -> AsyncIterator[Ledger]:
    """`units` are all those that the block may count."""
    ledger = (await _load(transaction, {revision: units}))[revision].decode()
    yield ledger
    await _save(transaction, {revision: (ledger, _EncodedLedger.encode(ledger))})


async def count_safely(
    transaction: Transaction,
    items: Mapping[str, Sequence[Counted]],
    count: Callable[[Ledger, Sequence[Counted]], None],
    *,
    may_be_known: Callable[[Counted], bool] | None = None,
    heavy: bool = False,
) -> dict[str, Ledger]:
    """Have `count` put each revision's `items` into its ledger, and save them all.

    An item's unit is looked up unless `may_be_known` is false for it.
    """
    units = {revision: [item.unit for item in filter(may_be_known, some)] for revision, some in items.items()}
    stored = await _load(transaction, units)

    def count_all() -> dict[str, tuple[Ledger, _EncodedLedger]]:
        results = {name: _count_one(name, stored[name], some, count) for name, some in items.items()}
        return {revision: result for revision, result in results.items() if result}

    counted = await off_loop(count_all) if heavy or len(items) > _LEDGERS_ON_LOOP else count_all()
    await _save(transaction, counted)
    return {revision: ledger for revision, (ledger, _) in counted.items()}


def _count_one(
    revision: str,
    stored: _EncodedLedger,
    items: Sequence[Counted],
    count: Callable[[Ledger, Sequence[Counted]], None],
) -> tuple[Ledger, _EncodedLedger] | None:
    """Count `items`. If `count` raises, log the bug and count all but the items that trigger it."""

    def counted(start: _EncodedLedger, some: Sequence[Counted]) -> tuple[Ledger, _EncodedLedger]:
        ledger = start.decode()
        count(ledger, some)
        return ledger, _EncodedLedger.encode(ledger)

    def can_be_counted(item: Counted) -> bool:
        own = {item.unit: stored.units[item.unit]} if item.unit in stored.units else {}
        with suppress(Exception):
            return bool(counted(stored._replace(units=own), [item]))
        return False

    try:
        return counted(stored, items)
    except Exception:
        log.exception("Rows of revision %s are stored, but a bug keeps some out of its results", revision)
    with suppress(Exception):
        return counted(stored, list(filter(can_be_counted, items)))
    return None


async def read_checkpoints(
    reader: Reader, revision: str, measure: str
) -> list[tuple[float, dict[str, Moments]]]:
    rows = await reader.fetch(
        "SELECT created_at, variants FROM ai_checkpoints WHERE revision = $1 AND measure = $2 ORDER BY id",
        revision,
        measure,
    )
    return [(at, msgspec.json.decode(sums, type=dict[str, Moments])) for at, sums in rows]


def decode_unit(row: Row) -> Unit:
    """From the UNIT_COLUMNS of `ai_units`."""
    first_seen, last_seen, variant, segments, readings, latest = row
    return Unit(
        first_seen=first_seen,
        last_seen=last_seen,
        variant=variant,
        segments=_SEGMENTS.decode(segments) if segments else None,
        readings=_READINGS.decode(readings),
        latest=_READING.decode(latest) if latest else None,
    )


def _encode_unit(unit: Unit, now: float) -> Row:
    segments = as_json(unit.segments) if unit.segments else None
    latest = as_json(unit.latest) if unit.latest else None
    return unit.first_seen, unit.last_seen or now, unit.variant, segments, as_json(unit.readings), latest


def _padded(json: str) -> str:
    """SQLite updates a row in place if its length is unchanged, which halves the pages written."""
    return json + " " * (-len(json) % 256)


async def _load(reader: Reader, units: Mapping[str, Iterable[str]]) -> dict[str, _EncodedLedger]:
    """These revisions, each with these of its units."""
    wanted = {revision: set(some) for revision, some in units.items()}
    records: dict[str, dict[str, Row]] = {revision: {} for revision in wanted}
    # The `||` keeps the planner from looking up every pair of a unit and a revision.
    for revision, unit, *record in await reader.fetch_among(
        f"""SELECT revision, unit, {", ".join(UNIT_COLUMNS)} FROM ai_units
            WHERE unit IN ({{among}}) AND revision || '' IN ({placeholders(len(wanted))})""",
        sorted(set().union(*wanted.values())),
        *wanted,
    ):
        if unit in wanted[revision]:
            records[revision][unit] = record
    rows = await reader.fetch_among(
        "SELECT revision, variants, recent FROM ai_tallies WHERE revision IN ({among})", list(wanted)
    )
    sums: dict[str, tuple[str, str]] = dict.fromkeys(wanted, ("{}", "{}"))
    sums |= {revision: (tallies, recent) for revision, tallies, recent in rows}
    return {revision: _EncodedLedger(*sums[revision], records[revision]) for revision in wanted}


async def _save(transaction: Transaction, ledgers: Mapping[str, tuple[Ledger, _EncodedLedger]]) -> None:
    tallies: list[Row] = []
    units: list[Row] = []
    ratings: list[Row] = []
    checkpoints: list[Row] = []
    for revision, (ledger, encoded) in ledgers.items():
        tallies.append((revision, _padded(encoded.tallies), _padded(encoded.recent)))
        units += [(revision, unit, *row) for unit, row in encoded.units.items()]
        ratings += [(*key, revision, value) for key, value in ledger.rated.items()]
        checkpoints += [(time(), revision, each.measure, as_json(each.sums)) for each in ledger.checkpoints]
    await transaction.insert_storable(
        "ai_tallies",
        ("revision", "variants", "recent"),
        tallies,
        "ON CONFLICT (revision) DO UPDATE SET variants = excluded.variants, recent = excluded.recent",
    )
    await transaction.insert_storable(
        "ai_units",
        ("revision", "unit", *UNIT_COLUMNS),
        units,
        "ON CONFLICT (unit, revision) DO UPDATE SET "
        + ", ".join(f"{column} = excluded.{column}" for column in UNIT_COLUMNS),
    )
    await transaction.insert_storable(
        "ai_ratings",
        ("request_id", "unit", "measure", "revision", "value"),
        ratings,
        "ON CONFLICT (request_id, revision, unit, measure) DO UPDATE SET value = excluded.value",
    )
    await transaction.insert_storable(
        "ai_checkpoints", ("created_at", "revision", "measure", "variants"), checkpoints
    )
