"""Automatic changes based on live evidence: pauses, promotions, drops and a ramp's steps.

Each condition is checked without the write lock, and then again under it, since the state may have changed.
"""

import logging
from collections.abc import Awaitable, Callable
from time import time
from typing import NamedTuple

from msgspec.structs import replace

from abgate.catalog.resolved import ResolvedTest
from abgate.decide.arms import Arm
from abgate.decide.guardrails import Breach, breaches
from abgate.decide.rules import losers
from abgate.errors import StoreError
from abgate.evidence.metrics import Measures, is_promoted
from abgate.evidence.moments import Moments
from abgate.evidence.recent import Recent
from abgate.results.live_evidence import LiveEvidence, current_evidence, live_evidence, promotes_on_live
from abgate.rollout.change import Change
from abgate.rollout.core import Rollout
from abgate.rollout.intent import Intent
from abgate.rollout.promotion import promote_if_due
from abgate.store.database import Reader
from abgate.store.ledger import read_ledger, read_ledgers
from abgate.store.revisions import read_definition
from abgate.traffic.snapshot import Snapshot

_TESTS_A_QUERY = 10  # the event loop is free between queries

log = logging.getLogger("abgate.rollout")


class _Observation(NamedTuple):
    """A test and its evidence at one moment."""

    reader: Reader
    snapshot: Snapshot
    test: ResolvedTest
    evidence: LiveEvidence


async def enforce_guardrails(rollout: Rollout) -> None:
    """Pause the variants that break their test's guardrails."""
    tests = [test for test in rollout.catalog.tests.values() if test.spec.guardrails]
    await _for_each_test(rollout, tests, _pause)


async def advance_tests(rollout: Rollout) -> None:
    """Promote winners, drop losers and advance ramps."""
    snapshot, now = rollout.snapshot, time()
    tests = [
        test
        for test in snapshot.catalog.tests.values()
        if test.name not in snapshot.promotions
        and (promotes_on_live(rollout.config) or test.spec.drop_losers or snapshot.is_step_due(test, now))
    ]
    await _for_each_test(rollout, tests, _advance)


async def _for_each_test(
    rollout: Rollout, tests: list[ResolvedTest], act: Callable[[Rollout, _Observation], Awaitable[None]]
) -> None:
    """An exception in one test does not stop the others from being checked."""
    reader, snapshot = rollout.database, rollout.snapshot
    for start in range(0, len(tests), _TESTS_A_QUERY):
        some = tests[start : start + _TESTS_A_QUERY]
        ledgers = await read_ledgers(reader, [test.revision for test in some])
        for test in some:
            evidence = current_evidence(snapshot, test, ledgers[test.revision])
            try:
                await act(rollout, _Observation(reader, snapshot, test, evidence))
            except StoreError:
                raise
            except Exception:
                log.exception("The evidence of %r could not be acted on", test.name)


async def _observe_under_lock(change: Change, name: str) -> _Observation | None:
    snapshot = change.snapshot
    if test := snapshot.catalog.tests.get(name):
        evidence = await live_evidence(change.transaction, snapshot, test)
        return _Observation(change.transaction, snapshot, test, evidence)
    return None


async def _pause(rollout: Rollout, observed: _Observation) -> None:
    if await _breaches(observed):
        async with rollout.change(Intent("guardrail")) as change:
            if again := await _observe_under_lock(change, observed.test.name):
                for breach in await _breaches(again):
                    change.pause(observed.test.name, breach.variant, breach.reason)


async def _advance(rollout: Rollout, observed: _Observation) -> None:
    name = observed.test.name
    if promotes_on_live(observed.evidence.config):
        verdict = observed.evidence.verdict()
        if verdict.winner and not verdict.hold and not await _breaches(observed):
            await promote_if_due(rollout, name)
    if _losers(observed):
        async with rollout.change(Intent("drop_losers")) as change:
            if again := await _observe_under_lock(change, name):
                for variant, reason in _losers(again).items():
                    change.drop(name, variant, reason)
    if await _may_advance(observed):
        async with rollout.change(Intent("ramp")) as change:
            if (again := await _observe_under_lock(change, name)) and await _may_advance(again):
                reason = "The step was held for its time, and nothing is paused or shown to be worse."
                change.advance_exposure(name, reason)


def _losers(observed: _Observation) -> dict[str, str]:
    """The variants to drop. None after a rollback, by which the operator asked for the split."""
    _, snapshot, test, evidence = observed
    is_on = promotes_on_live(evidence.config) if test.spec.drop_losers is None else test.spec.drop_losers
    if not is_on or test.name in snapshot.promotions or test.revision in snapshot.state.rolled_back:
        return {}
    return losers(evidence.test)


async def _may_advance(observed: _Observation) -> bool:
    is_due = observed.snapshot.is_step_due(observed.test, time())
    return is_due and not (observed.evidence.ramp_obstacle() or await _breaches(observed))


async def _breaches(observed: _Observation) -> list[Breach]:
    _, snapshot, test, evidence = observed
    if test.spec.guardrails is None:
        return []
    arms, recent, promotion = evidence.test.arms, evidence.ledger.recent, snapshot.promotions.get(test.name)
    resumed = snapshot.state.resumed.get(test.revision, set())
    if promotion and promotion.revision and promotion.revision != test.revision:
        arms, recent = await _with_split_of(promotion.revision, observed)
        resumed = resumed | snapshot.state.resumed.get(promotion.revision, set())
    promoted = promotion.variant if promotion else None
    return breaches(
        arms, recent, test.spec.guardrails, max_harm=evidence.max_harm, resumed=resumed, promoted=promoted
    )


async def _with_split_of(revision: str, observed: _Observation) -> tuple[list[Arm], Recent]:
    """Combine the figures since a promotion with those of the split, which is in an earlier revision.

    That happens when weights or names change while the promotion stays.
    """
    arms, recent = observed.evidence.test.arms, observed.evidence.ledger.recent
    earlier = await read_ledger(observed.reader, revision)
    definition = await read_definition(observed.reader, observed.test.name, revision)
    known = [variant.name for variant in definition.variants] if definition else [arm.name for arm in arms]
    joined, at_resume = [], {}
    for arm in arms:
        name = known[0] if arm is arms[0] and arm.name not in known else arm.name
        split = earlier.tally(name).measures
        joined.append(replace(arm, measures=_joined(split, arm.measures)))
        split_then = split if recent.resumed_at else earlier.recent.at_resume.get(name, {})
        at_resume[arm.name] = _joined(split_then, recent.at_resume.get(arm.name, {}))
    return joined, replace(recent, at_resume=at_resume)


def _joined(split: Measures, since_promotion: Measures) -> dict[str, Moments]:
    measures = {name: sums for name, sums in split.items() if not is_promoted(name)}
    return measures | {name: sums for name, sums in since_promotion.items() if is_promoted(name)}
