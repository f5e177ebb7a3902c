"""What an operator can do by hand, through the admin API or the dashboard."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

from abgate.config.settings import EventKind
from abgate.errors import NotFoundError
from abgate.rollout.change import Change
from abgate.rollout.core import Rollout
from abgate.rollout.intent import Intent
from abgate.store.runs import Run
from abgate.traffic.snapshot import Exposure


async def set_override(rollout: Rollout, prompt_name: str, version: str | None, intent: Intent) -> None:
    """None clears it."""
    async with rollout.change(intent) as change:
        await change.override(prompt_name, version)


async def promote(rollout: Rollout, experiment: str, variant: str, intent: Intent) -> None:
    on_evals = None
    with suppress(NotFoundError):
        verdict = await rollout.offline.verdict(rollout.database, rollout.catalog, experiment)
        on_evals = f"On evals: {verdict.reason}"
    async with _changing(rollout, experiment, intent) as change:
        change.eval_evidence = on_evals
        change.promote(experiment, variant)


async def roll_back(
    rollout: Rollout, experiment: str, intent: Intent, variant: str | None = None
) -> str | None:
    """Returns the variant that was promoted, if one was. Raises ConflictError if that is not `variant`."""
    test = rollout.catalog.test(experiment)
    evidence = [test.revision, *await rollout.offline.revisions(rollout.database, rollout.catalog, test)]
    async with _changing(rollout, experiment, intent) as change:
        ruling = change.roll_back(experiment, evidence, variant)
    return ruling.variant if ruling else None


async def pause(rollout: Rollout, experiment: str, variant: str, intent: Intent) -> None:
    async with _changing(rollout, experiment, intent) as change:
        change.pause(experiment, variant)


async def resume(rollout: Rollout, experiment: str, variant: str, intent: Intent) -> None:
    async with _changing(rollout, experiment, intent) as change:
        await change.resume(experiment, variant)


async def set_exposure(rollout: Rollout, experiment: str, share: float | None, intent: Intent) -> Exposure:
    """None goes back to the test's own. Returns the exposure in effect."""
    async with _changing(rollout, experiment, intent) as change:
        change.set_exposure(experiment, share)
    return change.snapshot.exposure(change.catalog.test(experiment))


async def check_revision(rollout: Rollout, experiment: str, intent: Intent) -> None:
    """Raises ConflictError if the intent names an earlier revision."""
    async with rollout.change(intent) as change:
        await change.check_revision(experiment)


async def record_run_reason(rollout: Rollout, kind: EventKind, run: Run, intent: Intent) -> None:
    """A run changes no state, so it gets an event only when there is a reason to record."""
    if intent.reason.strip():
        async with rollout.change(intent) as change:
            change.record(kind, experiment=run.experiment, change=f"Run {run.id} of {run.eval}.")


@asynccontextmanager
async def _changing(rollout: Rollout, experiment: str, intent: Intent) -> AsyncIterator[Change]:
    # Flush first, so the event's evidence is complete and earlier requests cannot pause a resumed variant
    # again.
    await rollout.writer.flush()
    async with rollout.change(intent) as change:
        await change.check_revision(experiment)
        yield change
