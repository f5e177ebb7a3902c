"""Starting a stored test: a short form, then a review of what callers will get."""

from dataclasses import replace
from itertools import count
from typing import Annotated, Any, Literal

from msgspec import Meta, Struct

from abgate.admin.dashboard.choices import aliases_with, plain_aliases, prompt_versions
from abgate.admin.dashboard.confirmation import ConfirmationForm, promoted_in, stale_page_error
from abgate.admin.dashboard.prompt_diff import diff_prompts
from abgate.admin.dashboard.responses import Redirect, View
from abgate.admin.fields import FieldError, problems_at
from abgate.admin.operation import Name, Operations
from abgate.admin.roles import Person
from abgate.catalog.prompts import ResolvedPrompt
from abgate.catalog.resolved import Catalog, ResolvedTest, ResolvedVariant
from abgate.config.tree import to_tree
from abgate.pacing import off_loop
from abgate.results.live import live_results
from abgate.rollout.authoring import put_test, stored_test, with_test
from abgate.rollout.core import Rollout
from abgate.store.database import Database
from abgate.store.state import State
from abgate.traffic.snapshot import Snapshot

pages = Operations()

Percent = Annotated[float, Meta(ge=0, le=100)]
Ratio = Annotated[float, Meta(ge=1, le=10**6)]
Json = dict[str, Any]

_UNITS = {
    "conversation": "Each conversation",
    "user": "Each user that requests name",
    "consumer": "Each consumer's key",
    "header": "Each value of a header",
    "request_id": "Each single request",
}
# The form's field for each key of a test that a problem can be about.
_FIELDS = {
    "name": "name",
    "alias": "alias",
    "metric": "metric",
    "goal": "goal",
    "goal.not_worse_by": "margin",
    "exposure": "exposure",
    "guardrails.max_cost_ratio": "cost",
    "variants[0]": "alias",
    "variants[0].prompt": "control_prompt",
    "variants[1]": "challenger_prompt",
    "variants[1].model": "model",
}


class NewTestQuery(Struct, frozen=True):
    """`after` is a stored test that the new one replaces, and whose winner is its control."""

    after: Name | None = None
    alias: str = ""
    prompt: str = ""


class NewTestForm(ConfirmationForm, frozen=True, kw_only=True):
    """`reviewed` is the revision that the review showed. A guardrail that is left empty is off."""

    action: Literal["review", "edit", "start"] = "review"
    reviewed: Name | None = None
    after: Name | None = None
    prompt: str = ""
    name: str = ""
    alias: Name
    control_prompt: str = ""
    challenger_prompt: str = ""
    model: str = ""
    unit: Name = "conversation"
    header: str = ""
    metric: Name = "thumbs"
    goal: Literal["cost", "latency"] | None = None
    margin: Percent = 0
    exposure: Annotated[float, Meta(gt=0, le=100)]
    ramp: bool = False
    errors: Percent | None = None
    latency: Ratio | None = None
    cost: Ratio | None = None
    capture: bool = False


@pages.add("GET", "new-test", needs="move_traffic")
async def show_form(database: Database, snapshot: Snapshot, given: NewTestQuery) -> View:
    catalog = snapshot.catalog
    models, likeliest_first = plain_aliases(catalog), aliases_with(catalog, given.prompt.partition("/")[0])
    free = [alias for alias in likeliest_first if alias not in catalog.test_of]
    # A prompt is most likely meant for the alias that has it, even if a test has to end for that.
    alias = given.alias or next(iter(likeliest_first if given.prompt or not free else free), "")
    earlier = _earlier(catalog, given.after) or (catalog.test_of.get(alias) if alias in models else None)
    aliases = [stored_test(catalog, earlier.name).alias] if earlier else free
    unit, _, header = (earlier.spec.assign_by if earlier else "conversation").partition(":")
    metric = earlier.spec.metric if earlier else "thumbs"
    ai = catalog.config.settings.ai
    context = {
        "earlier": earlier,
        "winner": await _winner(database, snapshot, earlier) if earlier else None,
        "free": free,
        "aliases": {alias: models.get(alias, alias) for alias in aliases},
        "any_alias": catalog.config.has_foreign_aliases,
        "models": models,
        "prompts": prompt_versions(catalog),
        "units": _UNITS,
        "metrics": {name: name for name in ("thumbs", *catalog.metrics, metric)},
        "is_priced": bool(models) and all(ai.models[name].provider_model in ai.pricing for name in models),
        "initial": {"alias": alias, "prompt": given.prompt, "unit": unit, "header": header, "metric": metric},
    }
    return View("new_test.html", context)


@pages.add("POST", "new-test")
async def submit_form(
    rollout: Rollout, database: Database, person: Person, given: NewTestForm
) -> View | Redirect:
    snapshot = rollout.snapshot
    if given.action == "edit":
        return await show_form(database, snapshot, NewTestQuery(given.after, given.alias, given.prompt))
    earlier = _earlier(snapshot.catalog, given.after)
    winner = await _winner(database, snapshot, earlier) if earlier else None
    keys = _keys(snapshot.catalog, given, earlier, winner)
    name = given.name.strip() or _free_name(snapshot.catalog, given.challenger_prompt or given.model)
    if given.action == "review":
        return await _review(snapshot, _preview(snapshot.catalog, name, keys, given), name, earlier, given)

    def check(now: Snapshot) -> None:
        if earlier:
            given.check_promotion(earlier.name, now)
        if _preview(now.catalog, name, keys, given).tests[name].revision != given.reviewed:
            raise stale_page_error("the prompt or the model of a variant changed")

    intent = replace(given.intent(person), precondition=check)
    await put_test(rollout, name, given.alias, keys, intent, replaces=given.after)
    return Redirect("test", {"name": name})


def _earlier(catalog: Catalog, name: str | None) -> ResolvedTest | None:
    return catalog.test(stored_test(catalog, name).name) if name else None


async def _winner(database: Database, snapshot: Snapshot, test: ResolvedTest) -> ResolvedVariant:
    """The promoted variant, else the one that live traffic names. Where that is paused, the control."""
    live = await live_results(database, snapshot, test.name)
    name = live.promoted or live.winner
    return test.variant(name) if name and name not in snapshot.paused(test) else test.control


def _keys(
    catalog: Catalog, given: NewTestForm, earlier: ResolvedTest | None, winner: ResolvedVariant | None
) -> Json:
    """The test as a config has it. What the form does not ask about comes from the earlier test."""
    control: Json = to_tree(winner.spec) if winner else {"model": given.alias}
    prompt = winner.prompt if winner else catalog.prompt_of.get(given.alias)
    control |= {"name": "control", "weight": 1, "shadow": 0}
    control["prompt"] = given.control_prompt or (prompt.reference if prompt else None)
    changed = {
        "prompt": given.challenger_prompt or control["prompt"],
        "model": given.model or control["model"],
    }
    problems = {}
    if changed.items() <= control.items():
        problems["challenger_prompt"] = "choose another prompt or model than the control has"
    if given.unit == "header" and not given.header.strip():
        problems["header"] = "name the header, such as X-Session-Id"
    if problems:
        raise FieldError(problems)
    inherited = to_tree(earlier.spec) if earlier else {}
    guardrails = {
        "max_error_rate_increase": None if given.errors is None else given.errors / 100,
        "max_latency_ratio": given.latency,
        "max_cost_ratio": given.cost,
    }
    return inherited | {
        "variants": [control, control | changed | {"name": "challenger"}],
        "assign_by": f"header:{given.header.strip()}" if given.unit == "header" else given.unit,
        "metric": given.metric,
        "goal": {"not_worse_by": f"{given.margin:g}%", "saves": given.goal} if given.goal else None,
        "exposure": _exposure(given.exposure / 100, doubles=given.ramp),
        "guardrails": inherited.get("guardrails", {}) | guardrails,
        "capture": inherited.get("capture", {}) if given.capture else None,
    }


def _exposure(share: float, *, doubles: bool) -> float | Json:
    steps = [share]
    while doubles and steps[-1] < 1:
        steps.append(min(2 * steps[-1], 1))
    return {"steps": steps, "hold_hours": 24} if len(steps) > 1 else share


def _free_name(catalog: Catalog, challenger: str) -> str:
    plain = challenger.replace("/", "-")[:190] or "test"
    return next(name for n in count(1) if (name := plain if n == 1 else f"{plain}-{n}") not in catalog.tests)


def _preview(catalog: Catalog, name: str, keys: Json, given: NewTestForm) -> Catalog:
    if name in catalog.tests:
        raise FieldError({"name": "there is a test of this name already"})
    with problems_at("alias", **_FIELDS, assign_by="header" if given.unit == "header" else "unit"):
        return with_test(catalog, name, given.alias, keys, replaces=given.after)


async def _review(
    now: Snapshot, catalog: Catalog, name: str, earlier: ResolvedTest | None, given: NewTestForm
) -> View:
    test = catalog.tests[name]
    control, challenger = test.variants
    own_prompt = catalog.prompt_of.get(stored_test(catalog, name).alias)
    shares_now = now.shares(earlier) if earlier else {}
    served_now = (
        [each.content_hash for each in earlier.variants if shares_now.get(each.name)] if earlier else []
    )
    texts = [each.prompt or ResolvedPrompt("", "", {}) for each in test.variants]
    context = {
        "test": test,
        "given": given,
        "shares": Snapshot(catalog, State()).shares(test),
        "earlier": earlier,
        "promoted": promoted_in(now, earlier.name) if earlier else None,
        "shares_now": shares_now,
        "own_prompt": own_prompt,
        "moves_everyone": served_now != [control.content_hash] if earlier else control.prompt != own_prompt,
        "difference": await off_loop(diff_prompts, *texts) if control.prompt != challenger.prompt else None,
    }
    return View("review_test.html", context)
