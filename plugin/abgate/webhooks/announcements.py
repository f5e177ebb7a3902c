"""Events for what no change of state announces: a winner, a sample-ratio fault and the end of a run."""

from collections.abc import Collection

from abgate.results.live_evidence import LiveEvidence, map_tests
from abgate.store.database import Database, Reader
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
    events = filter(None, await map_tests(reader, snapshot, _live_finding))
    return {f"{event.kind}:{event.revision}:{event.variant}": event for event in events}


def _live_finding(evidence: LiveEvidence) -> Event | None:
    verdict = evidence.verdict()
    if verdict.sample_ratio_ok and not verdict.winner:
        return None
    return Event(
        "winner" if verdict.winner else "sample_ratio_fault",
        _ACTOR,
        verdict.reason,
        experiment=evidence.definition.experiment,
        variant=verdict.winner,
        revision=evidence.definition.revision,
    )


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
