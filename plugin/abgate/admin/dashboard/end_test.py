"""Ending a stored test, and keeping its promoted prompt where the alias can follow that."""

from abgate.admin.dashboard.changes import ExperimentQuery
from abgate.admin.dashboard.confirmation import ConfirmationForm, promoted_in, stale_page_error
from abgate.admin.dashboard.responses import Redirect, View
from abgate.admin.operation import Name, Operations
from abgate.admin.roles import Person
from abgate.catalog.identity import sent_by
from abgate.catalog.prompt_views import users_of
from abgate.catalog.prompts import ResolvedPrompt
from abgate.catalog.resolved import Catalog, ResolvedVariant
from abgate.config.settings import Variant
from abgate.rollout import authoring
from abgate.rollout.core import Rollout
from abgate.traffic.snapshot import Snapshot

pages = Operations()


class EndTestForm(ConfirmationForm, frozen=True, kw_only=True):
    experiment: Name
    keep: bool = False


@pages.add("GET", "end-test", needs="move_traffic")
async def confirm_end(snapshot: Snapshot, given: ExperimentQuery) -> View:
    catalog = snapshot.catalog
    alias = authoring.stored_test(catalog, given.experiment).alias
    test, own_prompt = catalog.test(given.experiment), catalog.prompt_of.get(alias)
    name = promoted_in(snapshot, test.name)
    promoted = test.variant(name) if name else None
    keepable = _keepable(snapshot, test.name)
    users = users_of(catalog, keepable.name) if keepable else []
    own = {f"alias {alias}", *(f"variant {test.name}/{each.name}" for each in test.variants)}
    context = {
        "test": test,
        "shares": snapshot.shares(test),
        "promoted": promoted,
        "own_prompt": own_prompt,
        "keepable": keepable,
        "followers": [each for each in users if each not in own],
        "loses_promotion": promoted and not _sends_the_same(catalog, promoted, alias, own_prompt),
    }
    return View("end_test.html", context)


@pages.add("POST", "end-test")
async def end_test(rollout: Rollout, person: Person, given: EndTestForm) -> Redirect:
    kept = _keepable(rollout.snapshot, given.experiment) if given.keep else None
    if given.keep and not kept:
        given.check_promotion(given.experiment, rollout.snapshot)
        raise stale_page_error("the alias's prompt or model changed")
    intent = given.intent_about(given.experiment, person)
    await authoring.end_test(rollout, given.experiment, intent, switch_to=kept.reference if kept else None)
    return Redirect("test", {"name": given.experiment})


def _keepable(snapshot: Snapshot, name: str) -> ResolvedPrompt | None:
    """The promoted variant's prompt, if an override is all that it takes for the alias to send the same."""
    catalog, promoted = snapshot.catalog, promoted_in(snapshot, name)
    if promoted is None or (name, promoted) in snapshot.pauses:
        return None
    alias, variant = authoring.stored_test(catalog, name).alias, catalog.test(name).variant(promoted)
    prompt, followed = variant.prompt, catalog.reference_of(Variant(model=alias))
    if prompt is None or prompt == catalog.prompt_of.get(alias) or prompt.name != followed:
        return None
    return prompt if _sends_the_same(catalog, variant, alias, prompt) else None


def _sends_the_same(
    catalog: Catalog, variant: ResolvedVariant, alias: str, prompt: ResolvedPrompt | None
) -> bool:
    """Whether the alias, with this prompt and no test, would send what the variant does."""
    by_variant = sent_by(variant.spec, variant.prompt, catalog.models_behind(variant.spec.model))
    return by_variant == sent_by(Variant(model=alias), prompt, catalog.models_behind(alias))
