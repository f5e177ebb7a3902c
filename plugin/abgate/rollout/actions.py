"""What an operator can do by hand, through the admin API or the dashboard."""

import re

from msgspec.structs import replace

from abgate.errors import ForbiddenError
from abgate.rollout.core import Control
from abgate.rollout.promotion import current_revisions
from abgate.store.feedback import Feedback

_BY_HAND = "By hand."


async def set_override(control: Control, prompt_name: str, version: str | None) -> None:
    """None clears it."""
    async with control.change("admin") as change:
        await change.override(prompt_name, version, _BY_HAND)


async def promote(control: Control, experiment: str, variant: str) -> None:
    async with control.change("admin") as change:
        change.promote(experiment, variant, _BY_HAND)


async def roll_back(control: Control, experiment: str) -> str | None:
    """Returns the variant that was promoted, if one was."""
    evidence = await current_revisions(control, control.plan.test(experiment))
    async with control.change("admin") as change:
        ruling = change.roll_back(experiment, evidence, _BY_HAND)
    return ruling.variant if ruling else None


async def pause(control: Control, experiment: str, variant: str) -> None:
    async with control.change("admin") as change:
        change.pause(experiment, variant, _BY_HAND)


async def resume(control: Control, experiment: str, variant: str) -> None:
    await control.writer.flush()  # so that no request from before the pause counts against it afterwards
    async with control.change("admin") as change:
        await change.resume(experiment, variant, _BY_HAND)


async def take_feedback(control: Control, feedback: Feedback) -> None:
    if not control.config.experiments.feedback.enabled:
        raise ForbiddenError("feedback is turned off by ai.experiments.feedback.enabled")
    thumb = re.fullmatch(r"\s*thumbs?[ _-]?(up|down)\s*", feedback.label.lower())  # as people spell it
    await control.inbox.add(replace(feedback, label=f"thumbs_{thumb[1]}") if thumb else feedback)
