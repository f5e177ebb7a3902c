"""From stored evidence to a verdict, and from a verdict to a promotion."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import reduce
from operator import add

from msgspec.structs import replace

from abgate.catalog.resolved import Catalog, ResolvedTest
from abgate.config.settings import AutoPromotion
from abgate.decide.promotion import Decision, decide, deciding_run
from abgate.decide.verdict import Outcomes, Verdict, verdict
from abgate.errors import NotFoundError
from abgate.evals.planning import eval_revision
from abgate.rollout.evidence import confidence_of, live_evidence
from abgate.rollout.runtime import Runtime
from abgate.store.database import Reader
from abgate.store.results import share_an_input
from abgate.store.runs import Finished, evals_run_on, finished_runs
from abgate.traffic.snapshot import Snapshot


@dataclass(frozen=True)
class _Runs:
    """The finished runs of one eval on a test's current revision, oldest first."""

    revision: str
    finished: list[Finished]

    @property
    def first_hand(self) -> list[Finished]:
        return [run for run in self.finished if not run.is_rescored]

    @property
    def deciding(self) -> Finished | None:
        place = deciding_run([run.outcomes for run in self.first_hand])
        return None if place is None else self.first_hand[place]


async def offline_verdict(runtime: Runtime, name: str) -> Verdict:
    """From the latest run of each eval, so that running one twice adds no evidence."""
    by_eval = await _current_runs(runtime.database, runtime.catalog, runtime.catalog.test(name))
    if not by_eval:
        raise NotFoundError(
            f"no eval has a finished run on the current revision of {name!r}; "
            "run one, or reload if the config has changed since"
        )
    latest = await _pooled(
        runtime.database, runtime.catalog, [runs.finished[-1] for runs in by_eval.values()]
    )
    return verdict(latest, confidence_of(runtime.config), experiment=name)


async def current_revisions(runtime: Runtime, test: ResolvedTest) -> list[str]:
    """Those of its live evidence and its evals' runs; with no run yet, what any run would rest on."""
    by_eval = await _current_runs(runtime.database, runtime.catalog, test)
    counted = [runs.revision for name, runs in by_eval.items() if name in (test.spec.evals or by_eval)]
    return [test.revision, *(counted or [test.sends])]


async def evaluate(runtime: Runtime, name: str) -> Decision:
    """What the evidence would promote now. With no `auto_promotion` block, by that block's defaults."""
    decision = await _decide(runtime.database, runtime.snapshot, name)
    if runtime.config.experiments.auto_promotion:
        return decision
    return Decision(decision.promote, f"Automatic promotion is off. By its defaults: {decision.reason}")


async def promote_if_due(runtime: Runtime, name: str) -> Decision:
    """The evidence is weighed outside the write lock, so it is weighed again if the state moved meanwhile."""
    while True:
        snapshot = runtime.snapshot
        if promotion := snapshot.promotions.get(name):
            return Decision(None, f"{promotion.variant} is promoted already.")
        decision = await _decide(runtime.database, snapshot, name)
        if decision.promote is None:
            return decision
        async with runtime.rollout.change("auto_promotion") as change:
            if change.snapshot.state == snapshot.state:
                change.promote(name, decision.promote, decision.reason)
                return decision


async def _decide(reader: Reader, snapshot: Snapshot, name: str) -> Decision:
    test = snapshot.catalog.test(name)
    settings = snapshot.catalog.config.experiments.auto_promotion or AutoPromotion()
    by_eval = await _current_runs(reader, snapshot.catalog, test)
    if missing := [each for each in test.spec.evals if each not in by_eval]:
        return Decision(None, f"The eval {missing[0]!r} needs a finished run on the current revision.")
    by_eval = {each: by_eval[each] for each in test.spec.evals or by_eval}
    if _is_rolled_back(snapshot, test, by_eval, settings):
        return Decision(None, "This revision was rolled back, so it is not promoted automatically again.")
    barred = {each.name: "has weight 0" for each in test.variants if not each.spec.weight}
    barred |= {variant: "is paused" for experiment, variant in snapshot.pauses if experiment == name}
    live = (await live_evidence(reader, snapshot, test)).verdict()
    offline = await _offline(reader, snapshot.catalog, by_eval)
    decision = decide(settings, offline=offline, live=live, barred=barred)
    pooled = [f"This adds up the evals {', '.join(by_eval)}."] * (
        len(by_eval) > 1 and settings.evidence != "live"
    )
    reruns = [
        f"Run {runs.deciding.id} counts for {each!r}, as its first on this revision; later runs do not."
        for each, runs in by_eval.items()
        if settings.evidence != "live" and runs.deciding and runs.deciding is not runs.finished[-1]
    ]
    return Decision(decision.promote, " ".join([decision.reason, *pooled, *reruns]))


async def _offline(reader: Reader, catalog: Catalog, by_eval: Mapping[str, _Runs]) -> Outcomes | None:
    """Where an eval has no run that may promote, its errors explain why nothing is."""
    deciding = []
    for runs in by_eval.values():
        if runs.deciding is None:
            return runs.first_hand[-1].outcomes if runs.first_hand else None
        deciding.append(runs.deciding)
    return await _pooled(reader, catalog, deciding) if deciding else None


async def _pooled(reader: Reader, catalog: Catalog, runs: list[Finished]) -> Outcomes:
    ids, parts = tuple(run.id for run in runs), tuple(run.outcomes for run in runs)
    overlap = len(runs) > 1 and await share_an_input(reader, ids)
    return replace(reduce(add, parts), overlapping=parts if overlap else ())


def _is_rolled_back(
    snapshot: Snapshot, test: ResolvedTest, by_eval: Mapping[str, _Runs], settings: AutoPromotion
) -> bool:
    held = snapshot.state.rolled_back
    offline_is_held = test.sends in held or any(runs.revision in held for runs in by_eval.values())
    return (settings.evidence != "live" and offline_is_held) or (
        settings.evidence != "evals" and test.revision in held
    )


async def _current_runs(reader: Reader, catalog: Catalog, test: ResolvedTest) -> dict[str, _Runs]:
    by_eval = {}
    for name in sorted(catalog.config.experiments.evals.keys() & await evals_run_on(reader, test.name)):
        revision = await eval_revision(catalog, name, test.name)
        if revision and (finished := await finished_runs(reader, test.name, name, revision)):
            by_eval[name] = _Runs(revision, finished)
    return by_eval
