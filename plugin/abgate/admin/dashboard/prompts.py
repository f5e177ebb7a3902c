"""Prompts, the difference between two versions, and overrides."""

from msgspec import Struct

from abgate.admin.dashboard.choices import current_version, promoted_versions
from abgate.admin.dashboard.confirmation import stale_page_error
from abgate.admin.dashboard.prompt_diff import diff_prompts
from abgate.admin.dashboard.responses import Redirect, View
from abgate.admin.operation import Name, Operations
from abgate.admin.roles import Person
from abgate.admin.writes import Reason
from abgate.catalog.prompt_views import PromptView, prompt_views
from abgate.catalog.prompts import ResolvedPrompt
from abgate.catalog.resolved import Catalog, ResolvedTest
from abgate.config.settings import Variant
from abgate.errors import NotFoundError, suggest
from abgate.fingerprint import fingerprint
from abgate.pacing import off_loop
from abgate.rollout import actions
from abgate.rollout.consequences import consequences
from abgate.rollout.core import Rollout
from abgate.rollout.intent import Intent
from abgate.store.pages import Paging, slice_page
from abgate.traffic.snapshot import Snapshot

pages = Operations()

_PROMPTS_A_PAGE, _VERSIONS_A_PAGE = 25, 10


class PromptQuery(Paging, frozen=True, kw_only=True):
    prompt_name: Name
    before: Name | None = None
    after: Name | None = None
    saved: Name | None = None  # the version that the playground has just stored


class OverrideQuery(Struct, frozen=True):
    """With no version, the override is cleared."""

    prompt_name: Name
    version: Name | None = None


class OverrideForm(OverrideQuery, frozen=True):
    """`in_effect` and `text` are what the confirmation showed."""

    reason: Reason = ""
    in_effect: Name | None = None
    text: Name | None = None


@pages.add("GET", "prompts")
async def list_prompts(snapshot: Snapshot, catalog: Catalog, given: Paging) -> View:
    page = slice_page(list(catalog.prompts.declared), given.cursor, _PROMPTS_A_PAGE)
    context = {
        "prompts": prompt_views(catalog, page.items),
        "promoted": {name: promoted_versions(snapshot, name) for name in page.items},
        "cursor": given.cursor,
        "next_cursor": page.next_cursor,
    }
    return View("prompts.html", context)


@pages.add("GET", "prompt")
async def show_prompt(snapshot: Snapshot, catalog: Catalog, given: PromptQuery) -> View:
    """Unless told otherwise, it compares the current version with the newest of the others."""
    prompt = find_prompt(catalog, given.prompt_name)
    newest_first = list(reversed(prompt.versions))
    before = given.before or current_version(snapshot, prompt.name).version
    after = given.after or given.saved or next((each for each in newest_first if each != before), before)
    texts = [catalog.prompts.resolve(f"{prompt.name}/{version}") for version in (before, after)]
    page = slice_page(newest_first, given.cursor, _VERSIONS_A_PAGE)
    context = {
        "prompt": prompt,
        "before": before,
        "after": after,
        "difference": await off_loop(diff_prompts, *texts),
        "saved": given.saved,
        "promoted": promoted_versions(snapshot, prompt.name),
        "shown": page.items,
        "cursor": given.cursor,
        "next_cursor": page.next_cursor,
    }
    return View("prompt.html", context)


@pages.add("GET", "override", needs="move_traffic")
async def confirm_override(snapshot: Snapshot, given: OverrideQuery) -> View:
    catalog = snapshot.catalog
    prompt, then = find_prompt(catalog, given.prompt_name), _prompt_after(catalog, given)
    overrides = {**catalog.prompts.overrides, prompt.name: given.version or prompt.active}
    context = {
        "prompt": prompt,
        "version": given.version,
        "then": then,
        "pinning": [test for test in catalog.tests.values() if _pins_its_alias(catalog, test, prompt.name)],
        "text": fingerprint(then.template, then.defaults),
        "restarts": consequences(snapshot, catalog.with_overrides(overrides), rulings_stay=True),
        "difference": await off_loop(diff_prompts, catalog.prompts.resolve(prompt.name), then),
    }
    return View("override.html", context)


@pages.add("POST", "override")
async def override(rollout: Rollout, person: Person, given: OverrideForm) -> Redirect:
    def check(snapshot: Snapshot) -> None:
        then = _prompt_after(snapshot.catalog, given)
        in_effect = snapshot.catalog.prompts.effective(given.prompt_name)
        if given.in_effect not in (None, in_effect):
            raise stale_page_error(f"{in_effect} took the place of {given.in_effect}")
        if given.text not in (None, fingerprint(then.template, then.defaults)):
            raise stale_page_error(f"the text of {then.reference} changed")

    intent = Intent(person.name, given.reason, precondition=check)
    await actions.set_override(rollout, given.prompt_name, given.version, intent)
    return Redirect("prompt", {"prompt_name": given.prompt_name})


def find_prompt(catalog: Catalog, name: str) -> PromptView:
    if name not in catalog.prompts.declared:
        raise NotFoundError(f"there is no prompt {name!r}; {suggest(name, catalog.prompts.declared)}")
    return prompt_views(catalog, [name])[0]


def _prompt_after(catalog: Catalog, override: OverrideQuery) -> ResolvedPrompt:
    prompt = find_prompt(catalog, override.prompt_name)
    return catalog.prompts.resolve(f"{prompt.name}/{override.version or prompt.active}")


def _pins_its_alias(catalog: Catalog, test: ResolvedTest, prompt_name: str) -> bool:
    """Whether a stored test keeps the override from an alias that would follow it."""
    if not test.stored or catalog.reference_of(Variant(model=test.stored.alias)) != prompt_name:
        return False
    return all(catalog.reference_of(variant.spec) != prompt_name for variant in test.variants)
