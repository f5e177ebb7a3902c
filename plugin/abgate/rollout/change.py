"""The changes that can be made to the runtime state. Each one leaves an event."""

from collections.abc import Collection
from time import time

from msgspec.structs import replace

from abgate import numbers
from abgate.catalog.resolved import Catalog, ResolvedTest
from abgate.catalog.stored import Stored
from abgate.config.settings import EventKind
from abgate.errors import ConflictError, InputError
from abgate.pacing import off_loop
from abgate.results.definitions import define, describe_difference
from abgate.rollout.consequences import consequences
from abgate.rollout.intent import Intent
from abgate.store.catalog import write_stored
from abgate.store.database import Transaction, storable
from abgate.store.ledger import editing_ledger
from abgate.store.revisions import read_definition, write_definitions
from abgate.store.state import Event, RampProgress, Ruling, State
from abgate.traffic.rulings import basis, rivals
from abgate.traffic.snapshot import Snapshot


class Change:
    """One transaction on the runtime state. If several processes try the same change, only one makes it.

    A change that is already in effect does nothing. An event's reason defaults to the intent's.
    """

    def __init__(self, transaction: Transaction, intent: Intent, catalog: Catalog, state: State) -> None:
        self.transaction = transaction
        self.intent = intent
        self.catalog = catalog
        self.state = state
        self.events: list[Event] = []
        self.eval_evidence: str | None = None  # for the events to keep, beside the live evidence

    @property
    def snapshot(self) -> Snapshot:
        return Snapshot(self.catalog, self.state)

    def record(self, kind: EventKind, reason: str | None = None, **about: str | None) -> Event:
        event = replace(
            Event(kind, self.intent.actor, reason or self.reason, evidence=self.eval_evidence), **about
        )
        self.events.append(event)
        return event

    @property
    def reason(self) -> str:
        return str(storable(self.intent.reason)).strip() or "No reason was given."

    async def check_revision(self, experiment: str) -> None:
        """Raises ConflictError, which says what changed, if the intent names an earlier revision."""
        expected, test = self.intent.revision, self.catalog.test(experiment)
        if expected is None or expected == test.revision:
            return
        earlier = await read_definition(self.transaction, experiment, expected)
        now = define(self.catalog, test)
        cause = describe_difference(earlier, now) if earlier else f"there is no revision {expected}"
        raise ConflictError(
            f"nothing was changed, because {cause}; look again at the test {experiment!r}, "
            f"which is now at revision {test.revision}"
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
        for promotion in before.promotions.values():
            self.rebase_promotion(promotion)
        for pause in before.pauses.values():
            self._rebase_pause(pause)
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
            # Keep any pause that was made under another host's config, or the hosts would undo each other's.
            self.state.pauses.append(self._ruling("pause", test, variant, reason))

    async def resume(self, experiment: str, variant: str) -> None:
        """End a pause. Only evidence gathered from now on can pause the variant again."""
        test = self.catalog.test(experiment)
        if pause := self.snapshot.pauses.get((experiment, test.variant(variant).name)):
            self.state.pauses.remove(pause)
            self.state.resumed.setdefault(test.revision, set()).add(variant)
            async with editing_ledger(self.transaction, test.revision) as ledger:
                ledger.note_resume(time())
            self._restart_step(test)
            self.record("resume", experiment=experiment, variant=variant)

    def drop(self, experiment: str, variant: str, reason: str) -> None:
        """Share a loser's units among the others, for the rest of this revision. The control always stays."""
        test = self.catalog.test(experiment)
        loser, dropped = test.variant(variant), self.snapshot.dropped(test)
        survivors = [each for each in test.variants if each.spec.weight and each.name not in dropped]
        may_go = loser is not test.control and loser in survivors and len(survivors) > 1
        if may_go and test.spec.drop_losers is not False:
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

    def advance_exposure(self, experiment: str, reason: str) -> None:
        """Take a ramp's next step, if it is due."""
        test, snapshot = self.catalog.test(experiment), self.snapshot
        exposure = snapshot.exposure(test)
        if exposure.next_share is not None and snapshot.is_step_due(test, time()):
            self.state.ramps[test.content_hash] = RampProgress(test.name, exposure.next_share, test.revision)
            self._record_exposure("exposure_step", test, exposure.share, reason)

    async def use(self, catalog: Catalog) -> None:
        """Serve `catalog`, and store its revisions. Overrides that it lacks are kept for other hosts."""
        self.catalog = catalog = catalog.with_overrides(self.state.overrides)
        await write_definitions(self.transaction, (define(catalog, test) for test in catalog.tests.values()))
        for test in catalog.tests.values():
            if test.ramp:
                progress = self.state.ramps.setdefault(
                    test.content_hash, RampProgress(test.name, 0, test.revision)
                )
                if progress.revision != test.revision:
                    self._restart_step(test)

    async def store(self, stored: Stored) -> None:
        """Replace the stored versions and tests."""
        if stored != self.catalog.stored:
            await write_stored(self.transaction, self.catalog.stored, stored)
            self.state.definitions += 1
            await self.use(await off_loop(self.catalog.with_stored, stored))

    def _ruling(self, kind: EventKind, test: ResolvedTest, variant: str, reason: str | None) -> Ruling:
        event = self.record(kind, reason, experiment=test.name, variant=variant)
        rests_on = basis(test.variant(variant))
        return Ruling(test.name, variant, event.actor, event.reason, rests_on, revision=test.revision)

    def rebase_promotion(self, promotion: Ruling) -> None:
        """Update a promotion's hashes to those of the current catalog."""
        test, promotions = self.catalog.test(promotion.experiment), self.state.promotions
        promotions[promotions.index(promotion)] = replace(
            promotion,
            basis=basis(test.variant(promotion.variant)),
            rivals=rivals(test, promotion.variant),
            revision=promotion.revision or test.revision,
        )

    def _rebase_pause(self, pause: Ruling) -> None:
        variant, pauses = self.catalog.test(pause.experiment).variant(pause.variant), self.state.pauses
        pauses[pauses.index(pause)] = replace(pause, basis=basis(variant))

    def _restart_step(self, test: ResolvedTest) -> None:
        """Time that a ramp spent interrupted does not count towards its next step."""
        if progress := self.state.ramps.get(test.content_hash):
            self.state.ramps[test.content_hash] = RampProgress(test.name, progress.share, test.revision)

    def _record_exposure(
        self, kind: EventKind, test: ResolvedTest, before: float, reason: str | None
    ) -> None:
        after = self.snapshot.exposure(test).share
        moved = f"The exposure went from {numbers.share(before)} to {numbers.share(after)}."
        self.record(kind, reason, experiment=test.name, change=moved)
