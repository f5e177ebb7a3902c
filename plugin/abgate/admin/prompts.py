"""Routes for prompts, their overrides, and the config."""

from typing import Literal

from msgspec import Struct

from abgate.admin.operation import Name, Operations
from abgate.admin.roles import Person
from abgate.admin.writes import Write
from abgate.catalog.prompt_views import PromptView, prompt_views, users_of
from abgate.catalog.resolved import Catalog
from abgate.rollout import actions
from abgate.rollout.core import Rollout

operations = Operations()


class PromptName(Write, frozen=True):
    prompt_name: Name


class NewOverride(PromptName, frozen=True):
    version: Name


class Override(Struct, frozen=True):
    prompt_name: str
    version: str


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


class Reload(Write, frozen=True, forbid_unknown_fields=True):
    dry_run: bool = False


class Reloaded(Struct, frozen=True):
    """`changes` has a sentence for each test that restarts, and each promotion or pause that ends."""

    status: Literal["reloaded", "dry_run"]
    changes: list[str]


@operations.add("GET", "/prompts")
async def list_prompts(catalog: Catalog) -> Prompts:
    """Each prompt's versions, and which one is in effect."""
    return Prompts(prompt_views(catalog))


@operations.add("GET", "/prompt-overrides")
async def list_overrides(catalog: Catalog) -> Overrides:
    """The overrides in effect."""
    return Overrides([Override(*pair) for pair in sorted(catalog.prompts.overrides.items())])


@operations.add("PUT", "/prompt-overrides")
async def set_override(rollout: Rollout, person: Person, given: NewOverride) -> OverrideChanged:
    """Switch a prompt's version, from the next request on."""
    name = given.prompt_name
    await actions.set_override(rollout, name, given.version, given.intent(person))
    return OverrideChanged(name, given.version, "set", users_of(rollout.catalog, name))


@operations.add("DELETE", "/prompt-overrides")
async def clear_override(rollout: Rollout, person: Person, given: PromptName) -> OverrideChanged:
    """Go back to the version that the config declares."""
    name = given.prompt_name
    await actions.set_override(rollout, name, None, given.intent(person))
    catalog = rollout.catalog
    return OverrideChanged(name, catalog.prompts.effective(name), "cleared", users_of(catalog, name))


@operations.add("POST", "/reload")
async def reload(rollout: Rollout, person: Person, given: Reload) -> Reloaded:
    """Read the config again. If it has problems, the old one keeps running. `dry_run` changes nothing."""
    if given.dry_run:
        return Reloaded("dry_run", await rollout.preview_reload())
    return Reloaded("reloaded", await rollout.reload(given.intent(person)))
