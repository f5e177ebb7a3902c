"""A test's revisions: what each changed, and how it came out."""

from itertools import zip_longest

from msgspec import Struct

from abgate.results.definitions import describe_difference, weights_differ
from abgate.results.live_evidence import stored_evidence
from abgate.store.database import Reader
from abgate.store.ledger import read_ledgers
from abgate.store.revisions import VariantDefinition, read_definitions
from abgate.traffic.snapshot import Snapshot


class Revision(Struct, frozen=True):
    """`change` says how it differs from the `previous` one."""

    revision: str
    started_at: float
    current: bool
    variants: list[VariantDefinition]
    previous: str | None
    change: str | None
    weights_changed: bool
    requests: int
    rated_units: int
    winner: str | None
    reason: str


async def revisions(
    reader: Reader, snapshot: Snapshot, name: str, limit: int | None = None
) -> list[Revision]:
    """The current one first, even if the test has gone back to it, and then the newest first."""
    stored, catalog = await read_definitions(reader, name), snapshot.catalog
    current = catalog.test(name).revision if name in catalog.tests or not stored else None
    stored.sort(key=lambda each: each[1].revision != current)
    pairs = list(zip_longest(stored, (definition for _, definition in stored[1:])))[:limit]
    ledgers = await read_ledgers(reader, [definition.revision for (_, definition), _ in pairs])
    found = []
    for (started_at, definition), previous in pairs:
        evidence = stored_evidence(snapshot, definition, ledgers[definition.revision])
        test, verdict = evidence.test, evidence.verdict()
        found.append(
            Revision(
                revision=definition.revision,
                started_at=started_at,
                current=definition.revision == current,
                variants=definition.variants,
                previous=previous.revision if previous else None,
                change=describe_difference(previous, definition) if previous else None,
                weights_changed=bool(previous and weights_differ(previous, definition)),
                requests=sum(tally.served().requests for tally in evidence.ledger.tallies.values()),
                rated_units=sum(arm.of(test.metric).n for arm in test.arms),
                winner=verdict.winner,
                reason=verdict.reason,
            )
        )
    return found
