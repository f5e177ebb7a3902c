"""Routes for prompts, their overrides, and the config."""

from typing import Literal

from msgspec import Struct

from abgate.admin.operation import Name, Operations
from abgate.rollout import actions
from abgate.rollout.prompts import PromptView, prompt_views, users_of
from abgate.rollout.runtime import Runtime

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
async def list_prompts(runtime: Runtime) -> Prompts:
    """Each prompt's versions, and which one is in effect."""
    return Prompts(prompt_views(runtime.catalog))


@operations.add("GET", "/prompt-overrides")
async def list_overrides(runtime: Runtime) -> Overrides:
    """The overrides in effect."""
    return Overrides([Override(*pair) for pair in sorted(runtime.catalog.prompts.overrides.items())])


@operations.add("PUT", "/prompt-overrides")
async def set_override(runtime: Runtime, given: Override) -> OverrideChanged:
    """Switch a prompt's version, from the next request on."""
    await actions.set_override(runtime, given.prompt_name, given.version)
    return OverrideChanged(
        given.prompt_name, given.version, "set", users_of(runtime.catalog, given.prompt_name)
    )


@operations.add("DELETE", "/prompt-overrides")
async def clear_override(runtime: Runtime, given: PromptName) -> OverrideChanged:
    """Go back to the version that the config declares."""
    name, catalog = given.prompt_name, runtime.catalog
    await actions.set_override(runtime, name, None)
    return OverrideChanged(name, runtime.catalog.prompts.effective(name), "cleared", users_of(catalog, name))


@operations.add("POST", "/reload")
async def reload(runtime: Runtime) -> Reloaded:
    """Read the config again. If it has problems, the old one keeps running."""
    await runtime.rollout.reload()
    return Reloaded("reloaded")
