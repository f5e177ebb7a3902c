"""Bringing the stored state in line with a catalog: at a start, a reload, or a change to a stored test."""

from collections.abc import Callable

from msgspec.structs import replace

from abgate.catalog.resolved import Catalog
from abgate.config.settings import EventKind
from abgate.rollout.change import Change
from abgate.rollout.consequences import describe_findings
from abgate.store.state import Ruling
from abgate.traffic.rulings import why_pause_ends, why_promotion_ends

CONFIG_ACTOR = "config"  # the actor of what follows from a config


async def serve_alongside_peers(change: Change, catalog: Catalog) -> None:
    """Serve `catalog`, but keep stale state: other running processes may have a newer config."""
    await change.use(catalog)
    for promotion in change.snapshot.promotions.values():
        if promotion.rivals is None:  # as 0.1.0 stored it
            change.rebase_promotion(promotion)
    stored = catalog.stored
    for name in (
        stored.tests.keys() & catalog.declared.experiments.ab_tests.keys() - catalog.unsupported.keys()
    ):
        stored = stored.with_test(replace(stored.tests[name], committed=True))
    await change.store(stored)


async def adopt(change: Change, catalog: Catalog) -> None:
    """Take the config of `catalog` as the truth, and end whatever it no longer supports."""
    await serve_alongside_peers(change, catalog)
    await _end_stored_tests(change)
    overrides = change.state.overrides
    for name in sorted(overrides.keys() - change.catalog.prompts.overrides.keys()):
        reason = f"The config no longer has {name}/{overrides.pop(name)}."
        change.record("override_cleared", reason, actor=CONFIG_ACTOR, prompt_name=name)
    end_stale_rulings(change, CONFIG_ACTOR)


def end_stale_rulings(change: Change, actor: str, only: str | None = None) -> None:
    """End the promotions, pauses and exposures that no longer hold, of every test or of `only` one."""
    state, catalog = change.state, change.catalog

    def end(
        kind: EventKind, rulings: list[Ruling], why_it_ends: Callable[[Catalog, Ruling], str | None]
    ) -> None:
        for ruling in [each for each in rulings if only in (None, each.experiment)]:
            if why := why_it_ends(catalog, ruling):
                rulings.remove(ruling)
                about = {"actor": actor, "experiment": ruling.experiment, "variant": ruling.variant}
                change.record(kind, f"It ended because {why}.", **about)

    end("promotion_ended", state.promotions, why_promotion_ends)
    end("pause_ended", state.pauses, why_pause_ends)
    for name in state.exposures.keys() - catalog.tests.keys():
        if only in (None, name):
            del state.exposures[name]
    ramping = {test.content_hash for test in catalog.tests.values() if test.ramp}
    for content_hash, progress in list(state.ramps.items()):
        if content_hash not in ramping and only in (None, progress.experiment):
            del state.ramps[content_hash]


async def _end_stored_tests(change: Change) -> None:
    catalog, stored = change.catalog, change.catalog.stored
    for name, test in catalog.stored.tests.items():
        if findings := catalog.unsupported.get(name):
            reason = f"The config no longer supports this stored test: {describe_findings(findings)}."
        elif test.committed and name not in catalog.declared.experiments.ab_tests:
            reason = "The test had moved to the config, which no longer has it."
        else:
            continue
        stored = stored.without_test(name)
        change.record("test_ended", reason, actor=CONFIG_ACTOR, experiment=name)
    await change.store(stored)
