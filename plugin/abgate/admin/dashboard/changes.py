"""What an operator can do to a running test. A GET asks; the POST then does it."""

from contextlib import suppress
from typing import Literal

from abgate.admin.ab_tests import Experiment
from abgate.admin.dashboard.answers import Redirect, View
from abgate.admin.operation import Name, Operations
from abgate.admin.roles import Person
from abgate.decide.verdict import Verdict
from abgate.errors import NotFoundError
from abgate.rollout import actions, promotion, results
from abgate.rollout.intent import Intent
from abgate.rollout.runtime import Runtime

pages = Operations()


class Step(Experiment, frozen=True):
    action: Literal["promote", "roll-back", "pause", "resume"]
    variant: Name


@pages.add("GET", "change")
async def confirm_change(runtime: Runtime, given: Step) -> View:
    runtime.catalog.test(given.experiment).variant(given.variant)
    context = {
        "step": given,
        "test": await results.live_results(runtime.database, runtime.snapshot, given.experiment),
        "offline": await _offline_verdict(runtime, given.experiment),
        "pause": runtime.snapshot.pauses.get((given.experiment, given.variant)),
    }
    return View("change.html", context)


@pages.add("POST", "change")
async def change(runtime: Runtime, person: Person, given: Step) -> Redirect:
    if given.action == "roll-back":
        await actions.roll_back(runtime.rollout, given.experiment, Intent(person.name))
    else:
        act = {"promote": actions.promote, "pause": actions.pause, "resume": actions.resume}[given.action]
        await act(runtime.rollout, given.experiment, given.variant, Intent(person.name))
    return Redirect("test", {"name": given.experiment})


async def _offline_verdict(runtime: Runtime, name: str) -> Verdict | None:
    with suppress(NotFoundError):
        return await promotion.offline_verdict(runtime, name)
    return None
