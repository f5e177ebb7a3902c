"""The changes that can be made to the runtime state. Each one leaves an event."""

from collections.abc import Callable, Collection
from time import time

from msgspec.structs import replace

from abgate.catalog.resolved import Catalog, ResolvedTest
from abgate.catalog.stored import Stored
from abgate.errors import ConflictError, InputError
from abgate.rollout.consequences import consequences, describe_findings, percent
from abgate.rollout.intent import Intent
from abgate.rollout.revisions import define, describe_difference
from abgate.store.database import Transaction
from abgate.store.definitions import write_stored
from abgate.store.ledger import changing
from abgate.store.revisions import read_definition, write_definitions
from abgate.store.state import Event, EventKind, RampProgress, Ruling, State
from abgate.traffic.rulings import basis, rivals, why_pause_ends, why_promotion_ends
from abgate.traffic.snapshot import Snapshot


class Change:
    """Made inside one transaction, so that of several processes with the same idea, one carries it out.

    A change that is in effect already does nothing. Without a `reason`, an event gets that of the intent.
    """

    def __init__(self, transaction: Transaction, intent: Intent, catalog: Catalog, state: State) -> None:
        self.transaction = transaction
        self.intent = intent
        self.catalog = catalog
        self.state = state
        self.events: list[Event] = []

    @property
    def snapshot(self) -> Snapshot:
        return Snapshot(self.catalog, self.state)

    def record(self, kind: EventKind, reason: str | None = None, **about: str | None) -> Event:
        event = replace(Event(kind, self.intent.actor, reason or self.reason), **about)
        self.events.append(event)
        return event

    @property
    def reason(self) -> str:
        return self.intent.reason.strip() or "No reason was given."

    async def check_revision(self, experiment: str) -> None:
        """Raises ConflictError, which says what changed, if the intent names an earlier revision."""
        expected, test = self.intent.revision, self.catalog.test(experiment)
        if expected is None or expected == test.revision:
            return
        earlier = await read_definition(self.transaction, experiment, expected)
        since = f": {describe_difference(earlier, define(self.catalog, test))}" if earlier else ""
        raise ConflictError(
            f"the test {experiment!r} is now at revision {test.revision}, not {expected}{since}; "
            "nothing was changed, so look at it again first"
        )

    async def override(self, prompt_name: str, version: str | None) -> None:
        """Set a prompt's override, or with None clear it. Promotions and pauses stay as they are."""
        if "/" in prompt_name:
            raise InputError(f"give the prompt's name and its version apart, not as {prompt_name!r}")
        self.catalog.prompts.resolve(prompt_name if version is None else f"{prompt_name}/{version}")
        state, before = self.state, self.snapshot
        if state.overrides.get(prompt_name) == version:
            return
        if version is None:
            del state.overrides[prompt_name]
        else:
            state.overrides[prompt_name] = version
        await self.use(self.catalog)
        self._rebase(before)
        restarts = " ".join(consequences(before, self.catalog, rulings_stay=True))
        kind: EventKind = "override_cleared" if version is None else "override_set"
        self.record(kind, prompt_name=prompt_name, version=version, change=restarts or None)

    def promote(self, experiment: str, variant: str, reason: str | None = None) -> None:
        test = self.catalog.test(experiment)
        test.variant(variant)
        current = self.snapshot.promotions.get(experiment)
        if current is None or current.variant != variant:
            promotion = replace(
                self._ruling("promotion", test, variant, reason), rivals=rivals(test, variant)
            )
            others = [ruling for ruling in self.state.promotions if ruling.experiment != experiment]
            self.state.promotions = [*others, promotion]

    def roll_back(self, experiment: str, evidence: Collection[str], expected: str | None) -> Ruling | None:
        """`evidence` names the revisions that must not promote by themselves again."""
        test = self.catalog.test(experiment)
        promotion = self.snapshot.promotions.get(experiment)
        if expected is not None and (promotion is None or promotion.variant != expected):
            now = f"{promotion.variant!r} is, by {promotion.actor}" if promotion else "nothing is"
            raise ConflictError(f"{expected!r} is not promoted in {experiment!r}: {now}; nothing was changed")
        if promotion:
            self.state.promotions.remove(promotion)
            self.state.rolled_back.update(evidence)
            self._restart_step(test)
            self.record("rollback", experiment=experiment, variant=promotion.variant)
        return promotion

    def pause(self, experiment: str, variant: str, reason: str | None = None) -> None:
        test = self.catalog.test(experiment)
        if test.variant(variant) is test.control:
            raise InputError(
                f"{variant!r} is the control, which serves the units of paused variants; "
                "to take it out of service, promote another variant"
            )
        if (experiment, variant) not in self.snapshot.pauses:
            # A pause that rests on another host's config stays, or the two would undo each other's.
            self.state.pauses.append(self._ruling("pause", test, variant, reason))

    async def resume(self, experiment: str, variant: str) -> None:
        """From now on only what the variant does next can pause it again."""
        test = self.catalog.test(experiment)
        if pause := self.snapshot.pauses.get((experiment, test.variant(variant).name)):
            self.state.pauses.remove(pause)
            self.state.resumed.setdefault(test.revision, set()).add(variant)
            async with changing(self.transaction, test.revision) as ledger:
                ledger.note_resume(time())
            self._restart_step(test)
            self.record("resume", experiment=experiment, variant=variant)

    def drop(self, experiment: str, variant: str, reason: str) -> None:
        """Share a loser's units among the others, for the rest of this revision. The control always stays."""
        test = self.catalog.test(experiment)
        loser, dropped = test.variant(variant), self.snapshot.dropped(test)
        survivors = [each for each in test.variants if each.spec.weight and each.name not in dropped]
        if (
            test.spec.drop_losers is not False
            and loser is not test.control
            and loser in survivors
            and len(survivors) > 1
        ):
            self.state.drops.append(self._ruling("drop", test, variant, reason))

    def set_exposure(self, experiment: str, share: float | None) -> None:
        """None goes back to the test's own exposure, and a ramp to the step that it had reached."""
        test = self.catalog.test(experiment)
        if share is not None and not 0 <= share <= 1:
            raise InputError("an exposure is a share from 0 to 1")
        if self.state.exposures.get(experiment) == share:
            return
        before = self.snapshot.exposure(test).share
        if share is None:
            del self.state.exposures[experiment]
            self._restart_step(test)
        else:
            self.state.exposures[experiment] = share
        self._record_exposure("exposure_cleared" if share is None else "exposure_set", test, before, None)

    def forget_exposure(self, experiment: str) -> None:
        """For a test that has ended, so that the next one of its name starts with its own exposure."""
        current = {test.sends for test in self.catalog.tests.values()}
        self.state.exposures.pop(experiment, None)
        self.state.ramps = {sends: ramp for sends, ramp in self.state.ramps.items() if sends in current}

    def advance_exposure(self, experiment: str, reason: str) -> None:
        """Take a ramp's next step, if it is due."""
        test, snapshot = self.catalog.test(experiment), self.snapshot
        exposure = snapshot.exposure(test)
        if exposure.next_share is not None and snapshot.is_step_due(test, time()):
            self.state.ramps[test.sends] = RampProgress(exposure.next_share)
            self._record_exposure("exposure_step", test, exposure.share, reason)

    async def use(self, catalog: Catalog) -> None:
        """Serve `catalog`, and store its revisions. What it cannot follow stays for other hosts."""
        self.catalog = catalog = catalog.with_overrides(self.state.overrides)
        await write_definitions(self.transaction, (define(catalog, test) for test in catalog.tests.values()))
        for test in catalog.tests.values():
            if test.ramp:
                self.state.ramps.setdefault(test.sends, RampProgress(0))

    async def store(self, stored: Stored) -> None:
        """Replace the stored versions and tests."""
        if stored != self.catalog.stored:
            await write_stored(self.transaction, self.catalog.stored, stored)
            self.state.definitions += 1
            await self.use(self.catalog.with_stored(stored))

    async def adopt(self, catalog: Catalog) -> None:
        """Take the config of `catalog` as the truth, and end whatever it no longer supports."""
        await self.use(catalog)
        await self._settle_stored_tests()
        state, tests = self.state, self.catalog.tests
        for name in sorted(state.overrides.keys() - self.catalog.prompts.overrides.keys()):
            reason = f"The config no longer has {name}/{state.overrides.pop(name)}."
            self.events.append(Event("override_cleared", "config", reason, prompt_name=name))
        self.end_rulings("config")
        state.exposures = {name: share for name, share in state.exposures.items() if name in tests}
        state.ramps = {test.sends: state.ramps[test.sends] for test in tests.values() if test.ramp}

    def end_rulings(self, actor: str, only: str | None = None) -> None:
        """End the promotions and pauses that no longer hold, in every test or in `only` one."""
        kinds: tuple[tuple[EventKind, list[Ruling], Callable[[Catalog, Ruling], str | None]], ...] = (
            ("promotion_ended", self.state.promotions, why_promotion_ends),
            ("pause_ended", self.state.pauses, why_pause_ends),
        )
        for kind, rulings, why_it_ends in kinds:
            for ruling in [each for each in rulings if only in (None, each.experiment)]:
                if why := why_it_ends(self.catalog, ruling):
                    rulings.remove(ruling)
                    reason = f"It ended because {why}."
                    self.record(
                        kind, reason, actor=actor, experiment=ruling.experiment, variant=ruling.variant
                    )

    def upgrade_promotions(self) -> None:
        """Give those that 0.1.0 stored the basis that promotions have now."""
        self._rebase(self.snapshot, only_first_format=True)

    async def _settle_stored_tests(self) -> None:
        stored, declared = self.catalog.stored, self.catalog.declared.experiments.ab_tests
        for name, test in stored.tests.items():
            findings = self.catalog.unsupported.get(name)
            if findings or (test.committed and name not in declared):
                stored = stored.without_test(name)
                why = (
                    describe_findings(findings) if findings else "it had taken the test over, and dropped it"
                )
                reason = f"The config no longer supports this stored test: {why}."
                self.record("test_ended", reason, actor="config", experiment=name)
            elif name in declared:
                stored = stored.with_test(replace(test, committed=True))
        await self.store(stored)

    def _ruling(self, kind: EventKind, test: ResolvedTest, variant: str, reason: str | None) -> Ruling:
        event = self.record(kind, reason, experiment=test.name, variant=variant)
        rests_on = basis(test.variant(variant))
        return Ruling(test.name, variant, event.actor, event.reason, rests_on, revision=test.revision)

    def _rebase(self, before: Snapshot, *, only_first_format: bool = False) -> None:
        """Have the promotions and pauses that held `before` rest on the present catalog."""

        def rebased(ruling: Ruling) -> Ruling:
            test = self.catalog.test(ruling.experiment)
            return replace(ruling, basis=basis(test.variant(ruling.variant)))

        state = self.state
        for place, ruling in enumerate(state.promotions):
            if ruling in before.promotions.values() and (ruling.rivals is None or not only_first_format):
                test = self.catalog.test(ruling.experiment)
                revision = ruling.revision or test.revision
                state.promotions[place] = replace(
                    rebased(ruling), rivals=rivals(test, ruling.variant), revision=revision
                )
        state.pauses = [rebased(each) if each in before.pauses.values() else each for each in state.pauses]

    def _restart_step(self, test: ResolvedTest) -> None:
        """Time that a ramp spent interrupted does not count towards its next step."""
        if progress := self.state.ramps.get(test.sends):
            self.state.ramps[test.sends] = RampProgress(progress.share)

    def _record_exposure(
        self, kind: EventKind, test: ResolvedTest, before: float, reason: str | None
    ) -> None:
        moved = f"The exposure went from {percent(before)} to {percent(self.snapshot.exposure(test).share)}."
        self.record(kind, reason, experiment=test.name, change=moved)
