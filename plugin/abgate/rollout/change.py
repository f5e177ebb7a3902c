"""The changes that can be made to the runtime state. Each one leaves an event."""

from collections.abc import Collection

from msgspec.structs import replace

from abgate.catalog.resolved import Catalog, ResolvedTest
from abgate.errors import InputError
from abgate.store.database import Transaction
from abgate.store.ledger import forget_recent
from abgate.store.revisions import Definition, VariantDefinition, write_definitions
from abgate.store.state import Event, EventKind, Ruling, State
from abgate.traffic.snapshot import Snapshot, basis


class Change:
    """Made inside one transaction, so that of several processes with the same idea, one carries it out."""

    def __init__(self, transaction: Transaction, actor: str, catalog: Catalog, state: State) -> None:
        self.transaction = transaction
        self.events: list[Event] = []
        self._actor = actor
        self._state = state
        self._catalog = catalog.with_overrides(state.overrides)

    @property
    def snapshot(self) -> Snapshot:
        return Snapshot(self._catalog, self._state)

    async def override(self, prompt_name: str, version: str | None, reason: str) -> None:
        """Set a prompt's override, or with None clear it. Promotions and pauses stay as they are."""
        if "/" in prompt_name:
            raise InputError(f"give the prompt's name and its version apart, not as {prompt_name!r}")
        self._catalog.prompts.resolve(prompt_name if version is None else f"{prompt_name}/{version}")
        state, before = self._state, self.snapshot
        if state.overrides.get(prompt_name) == version:
            return
        kind: EventKind = "override_cleared" if version is None else "override_set"
        self.events.append(Event(kind, self._actor, reason, prompt_name=prompt_name, version=version))
        if version is None:
            del state.overrides[prompt_name]
        else:
            state.overrides[prompt_name] = version
        await self.use(self._catalog)
        state.promotions = self._rebased(state.promotions, before.promotions.values(), promotion=True)
        state.pauses = self._rebased(state.pauses, before.pauses.values(), promotion=False)

    def promote(self, experiment: str, variant: str, reason: str) -> None:
        self._catalog.test(experiment).variant(variant)
        current = self.snapshot.promotions.get(experiment)
        if current is None or current.variant != variant:
            others = [ruling for ruling in self._state.promotions if ruling.experiment != experiment]
            self._state.promotions = [*others, self._ruling("promotion", experiment, variant, reason)]

    def roll_back(self, experiment: str, evidence: Collection[str], reason: str) -> Ruling | None:
        """`evidence` names the revisions that must not promote by themselves again."""
        self._catalog.test(experiment)
        if ruling := self.snapshot.promotions.get(experiment):
            self._state.promotions.remove(ruling)
            self._state.rolled_back.update(evidence)
            self.events.append(Event("rollback", self._actor, reason, experiment, ruling.variant))
        return ruling

    def pause(self, experiment: str, variant: str, reason: str) -> None:
        test = self._catalog.test(experiment)
        if test.variant(variant) is test.control:
            raise InputError(
                f"{variant!r} is the control, which serves the units of paused variants; "
                "to take it out of service, promote another variant"
            )
        if (experiment, variant) not in self.snapshot.pauses:
            # A pause that rests on another host's config stays, or the two would undo each other's.
            self._state.pauses.append(self._ruling("pause", experiment, variant, reason))

    async def resume(self, experiment: str, variant: str, reason: str) -> None:
        """From now on only what the variant does next can pause it again."""
        test = self._catalog.test(experiment)
        if ruling := self.snapshot.pauses.get((experiment, test.variant(variant).name)):
            self._state.pauses.remove(ruling)
            self._state.resumed.setdefault(test.revision, set()).add(variant)
            await forget_recent(self.transaction, test.revision, variant)
            self.events.append(Event("resume", self._actor, reason, experiment, variant))

    async def reload(self, catalog: Catalog, reason: str) -> None:
        self._state.reloads += 1
        self.events.append(Event("reload", self._actor, reason))
        await self.adopt(catalog)

    async def adopt(self, catalog: Catalog) -> None:
        """Take `config` as the truth, and end whatever it has left without a basis."""
        await self.use(catalog)
        state, snapshot = self._state, self.snapshot
        for name in sorted(state.overrides.keys() - self._catalog.prompts.overrides.keys()):
            reason = f"The config no longer has {name}/{state.overrides.pop(name)}."
            self.events.append(Event("override_cleared", "config", reason, prompt_name=name))
        for ruling in state.promotions:
            if ruling not in snapshot.promotions.values():
                reason = "The config changed the test's variants, or what the promoted one sends."
                self.events.append(
                    Event("promotion_ended", "config", reason, ruling.experiment, ruling.variant)
                )
        for ruling in state.pauses:
            if ruling not in snapshot.pauses.values():
                reason = "The config changed what the variant sends."
                self.events.append(Event("pause_ended", "config", reason, ruling.experiment, ruling.variant))
        state.promotions, state.pauses = list(snapshot.promotions.values()), list(snapshot.pauses.values())

    async def use(self, catalog: Catalog) -> None:
        catalog = self._catalog = catalog.with_overrides(self._state.overrides)
        await write_definitions(self.transaction, (define(catalog, test) for test in catalog.tests.values()))

    def _ruling(self, kind: EventKind, experiment: str, variant: str, reason: str) -> Ruling:
        self.events.append(Event(kind, self._actor, reason, experiment, variant))
        rests_on = basis(self._catalog, experiment, variant, promotion=kind == "promotion")
        return Ruling(experiment, variant, self._actor, reason, rests_on)

    def _rebased(self, rulings: list[Ruling], held: Collection[Ruling], *, promotion: bool) -> list[Ruling]:
        return [
            replace(old, basis=basis(self._catalog, old.experiment, old.variant, promotion=promotion))
            if old in held
            else old
            for old in rulings
        ]


def define(catalog: Catalog, test: ResolvedTest) -> Definition:
    variants = [
        VariantDefinition(
            each.name,
            each.spec.model,
            each.prompt.reference if each.prompt else None,
            each.spec.weight,
            each.spec.shadow,
        )
        for each in test.variants
    ]
    scores = {name: score.revision for name, score in catalog.online_scores[test.name].items()}
    return Definition(test.name, test.revision, test.spec.assign_by, test.spec.metric, scores, variants)
