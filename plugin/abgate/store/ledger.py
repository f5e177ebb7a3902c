"""Changing a revision's counts inside a transaction: load what is touched, change it, write it back."""

from collections.abc import AsyncIterator, Iterable, Mapping
from contextlib import asynccontextmanager
from math import log
from time import time

import msgspec

from abgate.decide.guardrails import Reading, surplus
from abgate.evidence.moments import Moments
from abgate.evidence.tally import Tally
from abgate.store.database import Reader, Transaction, as_json

Readings = dict[str, dict[str, Moments]]  # one unit's, by variant and measure

_TALLIES = msgspec.json.Decoder(dict[str, Tally])
_RECENT = msgspec.json.Decoder(dict[str, Reading])
_READINGS = msgspec.json.Decoder(Readings)
_CHECKPOINT_GROWTH = 1.05  # so a million units leave about 250 checkpoints


class Ledger:
    def __init__(self, tallies: dict[str, Tally], recent: dict[str, Reading]) -> None:
        self.tallies = tallies
        self.recent = recent  # by unit, oldest first
        self.units: dict[str, Readings] = {}
        self.checkpoints: list[tuple[str, str]] = []

    def tally(self, variant: str) -> Tally:
        if variant not in self.tallies:
            self.tallies[variant] = Tally()
        return self.tallies[variant]

    def add(
        self, unit: str, variant: str, measure: str, value: float, instead_of: float | None = None
    ) -> None:
        """Give a unit one more reading, or correct one, and move the unit's part in the variant's tally."""
        readings = self.units.setdefault(unit, {}).setdefault(variant, {})
        before = readings.get(measure) or Moments()
        after = readings[measure] = Moments(before.n, before.total, before.squares)
        if instead_of is not None:
            after.remove(instead_of)
        after.add(value)
        self.tally(variant).measure(measure).replace(before, after)

    def rate(
        self, unit: str, variant: str, measure: str, value: float, instead_of: float | None = None
    ) -> None:
        """`add`, for a measure whose history is charted."""
        before = self._stage(measure)
        self.add(unit, variant, measure, value, instead_of)
        if self._stage(measure) != before:
            self.checkpoints.append((measure, as_json(self._sums(measure))))

    def _sums(self, measure: str) -> Mapping[str, Moments]:
        return {
            name: tally.measures[measure] for name, tally in self.tallies.items() if measure in tally.measures
        }

    def _stage(self, measure: str) -> int:
        return int(log(1 + sum(sums.n for sums in self._sums(measure).values()), _CHECKPOINT_GROWTH))


async def read_ledger(reader: Reader, revision: str) -> Ledger:
    rows = await reader.fetch("SELECT variants, recent FROM ai_tallies WHERE revision = $1", revision)
    return Ledger(_TALLIES.decode(rows[0][0]), _RECENT.decode(rows[0][1])) if rows else Ledger({}, {})


@asynccontextmanager
async def changing(
    transaction: Transaction, revision: str, units: Iterable[str] = ()
) -> AsyncIterator[Ledger]:
    """`units` are all those that the block may pass to `add` or `rate`."""
    ledger = await read_ledger(transaction, revision)
    known = "SELECT unit, readings FROM ai_units WHERE revision = $1 AND unit IN ({among})"
    for unit, readings in await transaction.fetch_among(known, list(set(units)), revision):
        ledger.units[unit] = _READINGS.decode(readings)
    yield ledger
    recent = list(ledger.recent.items())
    del recent[: surplus(list(ledger.recent.values()), ledger.tallies)]
    tallies = as_json(ledger.tallies)
    _TALLIES.decode(tallies)  # an infinite sum is written as null, which would block every later row
    await transaction.insert_clean(
        "ai_tallies",
        ("revision", "variants", "recent"),
        [(revision, tallies, as_json(dict(recent)))],
        "ON CONFLICT (revision) DO UPDATE SET variants = excluded.variants, recent = excluded.recent",
    )
    await transaction.insert_clean(
        "ai_units",
        ("revision", "unit", "readings"),
        [(revision, unit, as_json(readings)) for unit, readings in sorted(ledger.units.items())],
        "ON CONFLICT (revision, unit) DO UPDATE SET readings = excluded.readings",
    )
    await transaction.insert_clean(
        "ai_checkpoints",
        ("created_at", "revision", "measure", "variants"),
        [(time(), revision, *checkpoint) for checkpoint in ledger.checkpoints],
    )


async def forget_recent(transaction: Transaction, revision: str, variant: str) -> None:
    """Give a resumed variant a clean slate."""
    async with changing(transaction, revision) as ledger:
        ledger.recent = {unit: last for unit, last in ledger.recent.items() if last.variant != variant}


async def read_checkpoints(
    reader: Reader, revision: str, measure: str
) -> list[tuple[float, dict[str, Moments]]]:
    rows = await reader.fetch(
        "SELECT created_at, variants FROM ai_checkpoints WHERE revision = $1 AND measure = $2 ORDER BY id",
        revision,
        measure,
    )
    return [(at, msgspec.json.decode(sums, type=dict[str, Moments])) for at, sums in rows]
