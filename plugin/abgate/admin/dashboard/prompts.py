"""Prompts, the difference between two versions, and overrides."""

from abgate.admin.dashboard.answers import Redirect, View
from abgate.admin.operation import Name, Operations
from abgate.admin.prompts import PromptName
from abgate.admin.roles import Person
from abgate.errors import NotFoundError, suggest
from abgate.rollout import actions
from abgate.rollout.intent import Intent
from abgate.rollout.prompts import PromptView, prompt_views
from abgate.rollout.runtime import Runtime
from abgate.store.pages import Paging

pages = Operations()

_PROMPTS_A_PAGE = 25


class TwoVersions(PromptName, frozen=True):
    before: Name | None = None
    after: Name | None = None


class Override(PromptName, frozen=True):
    """With no version, the override is cleared."""

    version: Name | None = None


@pages.add("GET", "prompts")
async def list_prompts(runtime: Runtime, given: Paging) -> View:
    prompts, start = prompt_views(runtime.catalog), given.cursor
    end = start + _PROMPTS_A_PAGE
    next_cursor = end if end < len(prompts) else None
    return View(
        "prompts.html", {"prompts": prompts[start:end], "cursor": given.cursor, "next_cursor": next_cursor}
    )


@pages.add("GET", "prompt")
async def show_prompt(runtime: Runtime, given: TwoVersions) -> View:
    """Unless told otherwise, it compares the version in effect with the last of the others."""
    prompt = _prompt(runtime, given.prompt_name, given.before, given.after)
    before = given.before or prompt.effective
    after = given.after or next((each for each in reversed(prompt.versions) if each != before), before)
    return View("prompt.html", {"prompt": prompt, "before": before, "after": after})


@pages.add("GET", "override")
async def confirm_override(runtime: Runtime, given: Override) -> View:
    prompt = _prompt(runtime, given.prompt_name, given.version)
    return View("override.html", {"prompt": prompt, "version": given.version})


@pages.add("POST", "override")
async def override(runtime: Runtime, person: Person, given: Override) -> Redirect:
    await actions.set_override(runtime.rollout, given.prompt_name, given.version, Intent(person.name))
    return Redirect("prompt", {"prompt_name": given.prompt_name})


def _prompt(runtime: Runtime, name: str, *versions: str | None) -> PromptView:
    """Raises InputError unless the prompt exists and has these versions."""
    prompts = {prompt.name: prompt for prompt in prompt_views(runtime.catalog)}
    if name not in prompts:
        raise NotFoundError(f"there is no prompt {name!r}; {suggest(name, prompts)}")
    for version in filter(None, versions):
        runtime.catalog.prompts.resolve(f"{name}/{version}")
    return prompts[name]
