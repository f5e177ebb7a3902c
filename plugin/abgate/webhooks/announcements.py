"""Events for what no change of state announces: a winner, a sample-ratio fault and the end of a run."""

from collections.abc import Collection

from abgate.results.live_evidence import current_evidence
from abgate.store.database import Database, Reader
from abgate.store.ledger import read_ledgers
from abgate.store.pages import Paging
from abgate.store.runs import Run, read_runs
from abgate.store.state import Event, write_events
from abgate.store.webhooks import listening_since, mark_announced, unannounced
from abgate.traffic.snapshot import Snapshot

Announcements = dict[str, Event]  # by a key that is the same in every process

_ACTOR = "abgate"


async def announce(database: Database, snapshot: Snapshot, kinds: Collection[str]) -> None:
    """Store an event for each new finding of these kinds, once however many processes find it."""
    found: Announcements = {}
    if "winner" in kinds or "sample_ratio_fault" in kinds:
        found |= await _live_findings(database, snapshot)
    if "run_ended" in kinds:
        found |= await _ended_runs(database)
    found = {key: event for key, event in found.items() if event.kind in kinds}
    if await unannounced(database, found):
        async with database.write() as transaction:
            new = await unannounced(transaction, found)
            await mark_announced(transaction, new)
            await write_events(transaction, [event for key, event in found.items() if key in new])


async def _live_findings(reader: Reader, snapshot: Snapshot) -> Announcements:
    tests, found = snapshot.catalog.tests.values(), {}
    ledgers = await read_ledgers(reader, [test.revision for test in tests])
    for test in tests:
        verdict = current_evidence(snapshot, test, ledgers[test.revision]).verdict()
        if verdict.winner or not verdict.sample_ratio_ok:
            event = Event(
                "winner" if verdict.winner else "sample_ratio_fault",
                _ACTOR,
                verdict.reason,
                experiment=test.name,
                variant=verdict.winner,
                revision=test.revision,
            )
            found[f"{event.kind}:{test.revision}:{verdict.winner}"] = event
    return found


async def _ended_runs(reader: Reader) -> Announcements:
    """Found in the store, since a run may belong to the command line, or to a process that died."""
    since = await listening_since(reader)
    return {
        f"run:{run.id}:{run.status}:{run.done}": Event("run_ended", _ACTOR, _describe(run), run.experiment)
        for run in (await read_runs(reader, Paging())).items
        if run.status != "running" and (run.finished_at or run.created_at) >= since
    }


def _describe(run: Run) -> str:
    ended = run.status if run.status in ("finished", "failed") else f"was {run.status}"
    counts = "; ".join(
        f"{each.name} passed {each.passed:,}, failed {each.failed:,} and erred on {each.errors:,}"
        for each in run.variants
    )
    return f"Run {run.id} of {run.eval} {ended}: {counts}."
