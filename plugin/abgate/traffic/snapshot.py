"""All that the request path reads. It is never changed, only replaced."""

from abgate.catalog.resolved import Catalog, ResolvedTest, ResolvedVariant
from abgate.evidence.records import Role
from abgate.fingerprint import fingerprint
from abgate.store.state import Ruling, State


class Snapshot:
    """A promotion or a pause that was made under another config is left out."""

    def __init__(self, catalog: Catalog, state: State) -> None:
        self.catalog = catalog
        self.state = state
        self.promotions = {
            ruling.experiment: ruling for ruling in state.promotions if self._holds(ruling, promotion=True)
        }
        self.pauses = {
            (ruling.experiment, ruling.variant): ruling
            for ruling in state.pauses
            if self._holds(ruling, promotion=False)
        }
        self._instead = {
            (test.name, drawn.name): instead
            for test in catalog.tests.values()
            for drawn in test.variants
            if (instead := self._ruled(test, drawn))
        }

    @property
    def leaves_something_out(self) -> bool:
        state, held = (
            self.state,
            len(self.catalog.prompts.overrides) + len(self.promotions) + len(self.pauses),
        )
        return held < len(state.overrides) + len(state.promotions) + len(state.pauses)

    def serves(self, test: ResolvedTest, drawn: ResolvedVariant, role: Role) -> tuple[ResolvedVariant, Role]:
        """Who serves a unit that drew `drawn`, and in which role."""
        variant, ruled = self._instead.get((test.name, drawn.name)) or (drawn, role)
        return variant, (role if role == "unkeyed" and ruled == "diverted" else ruled)  # it was never a unit

    def _ruled(self, test: ResolvedTest, drawn: ResolvedVariant) -> tuple[ResolvedVariant, Role] | None:
        promotion = self.promotions.get(test.name)
        chosen = test.variant(promotion.variant) if promotion else drawn
        if (test.name, chosen.name) in self.pauses:
            return test.control, "diverted"
        return (chosen, "promoted") if promotion else None

    def _holds(self, ruling: Ruling, *, promotion: bool) -> bool:
        return ruling.basis == basis(self.catalog, ruling.experiment, ruling.variant, promotion=promotion)


def basis(catalog: Catalog, experiment: str, variant: str, *, promotion: bool) -> str:
    """What a ruling rests on: what its variant sends and, for a promotion, all of the test's variants."""
    test = catalog.tests.get(experiment)
    for each in test.variants if test else ():
        if test and each.name == variant and (promotion or each is not test.control):
            return fingerprint(each.sends, _declared(test) if promotion else None)
    return ""


def _declared(test: ResolvedTest) -> list[dict[str, object]]:
    names = ("name", "model", "prompt", "weight", "params", "replace_system", "shadow")
    return [{name: getattr(variant, name) for name in names} for variant in test.spec.variants]
