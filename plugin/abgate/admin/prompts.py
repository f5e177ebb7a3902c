"""Routes for prompts, their overrides, and the config."""

from typing import Literal

from msgspec import Struct

from abgate.admin.operation import Name, Operations
from abgate.rollout import actions
from abgate.rollout.core import Control
from abgate.rollout.prompts import PromptView, prompt_views, users_of

operations = Operations()


class PromptName(Struct, frozen=True):
    prompt_name: Name


class Override(PromptName, frozen=True):
    version: Name


class Overrides(Struct, frozen=True):
    overrides: list[Override]


class OverrideChanged(Struct, frozen=True):
    """`version` is the one now in effect, and `used_by` lists what follows it."""

    prompt_name: str
    version: str
    status: Literal["set", "cleared"]
    used_by: list[str]


class Prompts(Struct, frozen=True):
    prompts: list[PromptView]


class Reloaded(Struct, frozen=True):
    status: Literal["reloaded"]


@operations.add("GET", "/prompts")
async def list_prompts(control: Control) -> Prompts:
    """Each prompt's versions, and which one is in effect."""
    return Prompts(prompt_views(control.plan))


@operations.add("GET", "/prompt-overrides")
async def list_overrides(control: Control) -> Overrides:
    """The overrides in effect."""
    return Overrides([Override(*pair) for pair in sorted(control.plan.prompts.overrides.items())])


@operations.add("PUT", "/prompt-overrides")
async def set_override(control: Control, given: Override) -> OverrideChanged:
    """Switch a prompt's version, from the next request on."""
    await actions.set_override(control, given.prompt_name, given.version)
    return OverrideChanged(given.prompt_name, given.version, "set", users_of(control.plan, given.prompt_name))


@operations.add("DELETE", "/prompt-overrides")
async def clear_override(control: Control, given: PromptName) -> OverrideChanged:
    """Go back to the version that the config declares."""
    name, plan = given.prompt_name, control.plan
    await actions.set_override(control, name, None)
    return OverrideChanged(name, control.plan.prompts.effective(name), "cleared", users_of(plan, name))


@operations.add("POST", "/reload")
async def reload(control: Control) -> Reloaded:
    """Read the config again. If it has problems, the old one keeps running."""
    await control.reload()
    return Reloaded("reloaded")
