"""What an operator can do by hand, through the admin API or the dashboard."""

import re

from msgspec.structs import replace

from abgate.errors import ForbiddenError
from abgate.rollout.promotion import current_revisions
from abgate.rollout.runtime import Runtime
from abgate.store.feedback import Feedback

_BY_HAND = "By hand."


async def set_override(runtime: Runtime, prompt_name: str, version: str | None) -> None:
    """None clears it."""
    async with runtime.rollout.change("admin") as change:
        await change.override(prompt_name, version, _BY_HAND)


async def promote(runtime: Runtime, experiment: str, variant: str) -> None:
    async with runtime.rollout.change("admin") as change:
        change.promote(experiment, variant, _BY_HAND)


async def roll_back(runtime: Runtime, experiment: str) -> str | None:
    """Returns the variant that was promoted, if one was."""
    evidence = await current_revisions(runtime, runtime.catalog.test(experiment))
    async with runtime.rollout.change("admin") as change:
        ruling = change.roll_back(experiment, evidence, _BY_HAND)
    return ruling.variant if ruling else None


async def pause(runtime: Runtime, experiment: str, variant: str) -> None:
    async with runtime.rollout.change("admin") as change:
        change.pause(experiment, variant, _BY_HAND)


async def resume(runtime: Runtime, experiment: str, variant: str) -> None:
    await runtime.writer.flush()  # so that no request from before the pause counts against it afterwards
    async with runtime.rollout.change("admin") as change:
        await change.resume(experiment, variant, _BY_HAND)


async def take_feedback(runtime: Runtime, feedback: Feedback) -> None:
    if not runtime.config.experiments.feedback.enabled:
        raise ForbiddenError("feedback is turned off by ai.experiments.feedback.enabled")
    thumb = re.fullmatch(r"\s*thumbs?[ _-]?(up|down)\s*", feedback.label.lower())  # as people spell it
    await runtime.inbox.add(replace(feedback, label=f"thumbs_{thumb[1]}") if thumb else feedback)
