"""Automatic promotion: weighing live and offline evidence, and promoting the winner."""

from collections.abc import Mapping

from abgate.catalog.resolved import ResolvedTest
from abgate.config.settings import AutoPromotion
from abgate.decide.promotion import Decision, decide
from abgate.results.live_evidence import live_evidence
from abgate.results.offline_evidence import EvalHistory
from abgate.rollout.core import Rollout
from abgate.rollout.intent import Intent
from abgate.traffic.snapshot import Snapshot


async def evaluate(rollout: Rollout, name: str) -> Decision:
    """What the evidence would promote now. With no `auto_promotion` block, by that block's defaults."""
    decision = await _decide(rollout, rollout.snapshot, name)
    if rollout.config.experiments.auto_promotion:
        return decision
    return Decision(decision.promote, f"Automatic promotion is off. By its defaults: {decision.reason}")


async def promote_if_due(rollout: Rollout, name: str) -> Decision | None:
    """None where automatic promotion is off.

    The evidence is weighed outside the write lock, so it is weighed again if the state moved meanwhile.
    """
    while rollout.config.experiments.auto_promotion:
        snapshot = rollout.snapshot
        if promotion := snapshot.promotions.get(name):
            return Decision(None, f"{promotion.variant} is promoted already.")
        decision = await _decide(rollout, snapshot, name)
        if decision.promote is None:
            return decision
        async with rollout.change(Intent("auto_promotion")) as change:
            if change.snapshot.state == snapshot.state:
                change.promote(name, decision.promote, decision.reason)
                return decision
    return None


async def _decide(rollout: Rollout, snapshot: Snapshot, name: str) -> Decision:
    reader, test = rollout.database, snapshot.catalog.test(name)
    settings = snapshot.catalog.config.experiments.auto_promotion or AutoPromotion()
    by_eval = await rollout.offline.histories(reader, snapshot.catalog, test)
    if missing := [each for each in test.spec.evals if each not in by_eval]:
        return Decision(None, f"The eval {missing[0]!r} needs a finished run on the current revision.")
    by_eval = {each: by_eval[each] for each in test.spec.evals or by_eval}
    if _is_rolled_back(snapshot, test, by_eval, settings):
        return Decision(None, "This revision was rolled back, so it is not promoted automatically again.")
    if not snapshot.exposure(test).share:
        return Decision(None, "The test's exposure is 0, so nothing is promoted automatically.")
    barred = {each.name: "has weight 0" for each in test.variants if not each.spec.weight}
    barred |= dict.fromkeys(snapshot.paused(test), "is paused")
    barred |= dict.fromkeys(snapshot.dropped(test), "was dropped")
    live = (await live_evidence(reader, snapshot, test)).verdict()
    on_evals = await rollout.offline.decision(reader, test, by_eval, settings)
    return decide(settings, on_evals=on_evals, live=live, barred=barred)


def _is_rolled_back(
    snapshot: Snapshot, test: ResolvedTest, by_eval: Mapping[str, EvalHistory], settings: AutoPromotion
) -> bool:
    held = snapshot.state.rolled_back
    offline_is_held = test.content_hash in held or any(
        history.revision in held for history in by_eval.values()
    )
    return (settings.evidence != "live" and offline_is_held) or (
        settings.evidence != "evals" and test.revision in held
    )
