"""What an operator can do to a running test. A GET asks; the POST then does it."""

from contextlib import suppress
from typing import Annotated, Literal

from msgspec import Meta, Struct

from abgate.admin.dashboard.confirmation import ConfirmationForm, promoted_in
from abgate.admin.dashboard.responses import Redirect, View
from abgate.admin.fields import FieldError
from abgate.admin.operation import Name, Operations
from abgate.admin.roles import Person
from abgate.errors import NotFoundError
from abgate.results.live import live_results
from abgate.results.offline_evidence import OfflineEvidence
from abgate.rollout import actions
from abgate.rollout.core import Rollout
from abgate.store.database import Database
from abgate.traffic.snapshot import Snapshot

pages = Operations()

Action = Literal["promote", "roll-back", "pause", "resume"]


class ExperimentQuery(Struct, frozen=True):
    experiment: Name


class ActionQuery(ExperimentQuery, frozen=True):
    action: Action
    variant: Name


class ActionForm(ConfirmationForm, frozen=True, kw_only=True):
    experiment: Name
    action: Action
    variant: Name


class ExposureForm(ConfirmationForm, frozen=True, kw_only=True):
    experiment: Name
    percent: Annotated[float, Meta(ge=0, le=100)] | None = None
    clear: bool = False


@pages.add("GET", "change", needs="move_traffic")
async def confirm_change(
    snapshot: Snapshot, offline: OfflineEvidence, database: Database, given: ActionQuery
) -> View:
    variant = snapshot.catalog.test(given.experiment).variant(given.variant)
    verdict = None
    with suppress(NotFoundError):
        verdict = await offline.verdict(database, snapshot.catalog, given.experiment)
    context = {
        "step": given,
        "variant": variant,
        "test": await live_results(database, snapshot, given.experiment),
        "offline": verdict,
        "pause": snapshot.pauses.get((given.experiment, given.variant)),
    }
    return View("change.html", context)


@pages.add("POST", "change")
async def change(rollout: Rollout, person: Person, given: ActionForm) -> Redirect:
    intent = given.intent_about(given.experiment, person)
    if given.action == "roll-back":
        await actions.roll_back(rollout, given.experiment, intent, variant=given.variant)
    else:
        act = {"promote": actions.promote, "pause": actions.pause, "resume": actions.resume}[given.action]
        await act(rollout, given.experiment, given.variant, intent)
    return Redirect("test", {"name": given.experiment})


@pages.add("GET", "exposure", needs="move_traffic")
async def confirm_exposure(snapshot: Snapshot, given: ExperimentQuery) -> View:
    test = snapshot.catalog.test(given.experiment)
    context = {
        "test": test,
        "exposure": snapshot.exposure(test),
        "shares": snapshot.shares(test),
        "promoted": promoted_in(snapshot, test.name),
    }
    return View("exposure.html", context)


@pages.add("POST", "exposure")
async def set_exposure(rollout: Rollout, person: Person, given: ExposureForm) -> Redirect:
    if given.percent is None and not given.clear:
        raise FieldError({"percent": "this is needed"})
    share = None if given.clear or given.percent is None else given.percent / 100
    await actions.set_exposure(rollout, given.experiment, share, given.intent_about(given.experiment, person))
    return Redirect("test", {"name": given.experiment})
