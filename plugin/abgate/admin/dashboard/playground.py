"""The playground: a draft of a prompt is tried beside the current version, given an eval, and saved."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import count, zip_longest
from typing import Annotated, Literal

from msgspec import Meta, Struct

from abgate import template
from abgate.admin.dashboard.choices import aliases_with, current_version, plain_aliases
from abgate.admin.dashboard.prompts import find_prompt
from abgate.admin.dashboard.responses import Redirect, View
from abgate.admin.evals import OneRun
from abgate.admin.fields import FieldError, problems_at
from abgate.admin.operation import Name, Operations
from abgate.admin.roles import Person
from abgate.admin.writes import Reason
from abgate.catalog.prompts import ResolvedPrompt
from abgate.config.settings import GoldenCase
from abgate.evals.planning import plain_alias
from abgate.evals.playground import Playground, TryResult
from abgate.evals.runs import Runs
from abgate.models.calls import Message, ModelError, Question
from abgate.rollout.authoring import MAX_PROMPT, add_version
from abgate.rollout.core import Rollout
from abgate.rollout.intent import Intent
from abgate.store.database import Database
from abgate.store.recipes import Candidate, RunRequest
from abgate.store.requests import read_request
from abgate.store.runs import read_run
from abgate.traffic.snapshot import Snapshot
from abgate_hooks.dialects.content import last_user_text

pages = Operations()

_MAX_INPUTS = 8
_DRAFT = "Your draft"


class PlaygroundQuery(Struct, frozen=True):
    """The draft starts from `version`, else from the current one. The last three are as typed."""

    prompt_name: Name | None = None
    version: Name | None = None
    request_id: str = ""
    system: str | None = None
    variable: tuple[str, ...] = ()
    default: tuple[str, ...] = ()


class PlaygroundForm(PlaygroundQuery, frozen=True, kw_only=True):
    action: Literal["try", "eval", "save"]
    system: Annotated[str, Meta(max_length=MAX_PROMPT)]
    model: Name | None = None
    input: Annotated[tuple[str, ...], Meta(max_length=_MAX_INPUTS)] = ()
    expected: tuple[str, ...] = ()
    eval: Name | None = None  # with none, the inputs are the cases
    name: str = ""  # of a new prompt
    new_version: str = ""
    reason: Reason = ""


@dataclass(frozen=True)
class Conversation:
    messages: Sequence[Message]
    variables: Mapping[str, str]
    tools: Sequence[Message] = ()


@dataclass(frozen=True)
class SideBySide:
    question: str
    answers: dict[str, TryResult | str]  # by who gave it; a string says why there is none


@pages.add("GET", "playground", needs="write_prompts")
async def show_playground(snapshot: Snapshot, given: PlaygroundQuery) -> View:
    return View("playground.html", _context(snapshot, given))


@pages.add("POST", "playground", needs="write_prompts")
async def use_playground(
    rollout: Rollout,
    database: Database,
    playground: Playground,
    runs: Runs,
    person: Person,
    given: PlaygroundForm,
) -> View | Redirect:
    snapshot = rollout.snapshot
    context = _context(snapshot, given)
    if given.action == "save":
        return await _save(rollout, person, given)
    if not given.model:
        raise FieldError({"model": "this is needed"})
    with problems_at("model"):
        model = plain_alias(snapshot.catalog, given.model)
    if given.action == "try":
        conversations = await _conversations(database, given)
        context["trials"] = await _try(playground, model, _prompts(snapshot, given), conversations)
    else:
        person.require("run_evals")
        run_id = await runs.start_once(_run_request(snapshot, model, given), may_promote=False)
        context["run"] = await read_run(database, run_id)
    return View("playground.html", context)


@pages.add("GET", "playground-run")
async def show_progress(database: Database, given: OneRun) -> View:
    return View("playground_run.html", {"run": await read_run(database, given.id)})


def _context(snapshot: Snapshot, given: PlaygroundQuery) -> dict[str, object]:
    catalog = snapshot.catalog
    prompt = find_prompt(catalog, given.prompt_name) if given.prompt_name else None
    initial = _initial(snapshot, given)
    text = given.system or (initial.template if initial else "")
    defaults = _defaults(snapshot, given)
    taken = prompt.versions if prompt else {}
    return {
        "prompt": prompt,
        "version": given.version,
        "initial": initial,
        "current": current_version(snapshot, prompt.name) if prompt else None,
        "variables": {name: defaults.get(name, "") for name in template.placeholders(text)},
        "request_id": given.request_id,
        "most_inputs": _MAX_INPUTS,
        "models": plain_aliases(catalog),
        "model": next(iter(aliases_with(catalog, given.prompt_name)), ""),
        "any_alias": catalog.config.has_foreign_aliases,
        "evals": {"": "The messages above", **{name: name for name in catalog.evals}},
        "next_version": next(name for n in count(len(taken) + 1) if (name := f"v{n}") not in taken),
    }


def _initial(snapshot: Snapshot, given: PlaygroundQuery) -> ResolvedPrompt | None:
    if given.prompt_name and given.version:
        return snapshot.catalog.prompts.resolve(f"{given.prompt_name}/{given.version}")
    return current_version(snapshot, given.prompt_name) if given.prompt_name else None


def _defaults(snapshot: Snapshot, given: PlaygroundQuery) -> dict[str, str]:
    """A field that is emptied takes its variable's default away."""
    initial = _initial(snapshot, given)
    defaults = dict(initial.defaults) if initial else {}
    for name, value in zip(given.variable, given.default, strict=False):
        if value:
            defaults[name] = value
        elif defaults.get(name):
            del defaults[name]
    return defaults


def _draft(snapshot: Snapshot, given: PlaygroundForm) -> ResolvedPrompt:
    defaults, used = _defaults(snapshot, given), template.placeholders(given.system)
    return ResolvedPrompt(_DRAFT, given.system, {name: defaults[name] for name in used if name in defaults})


def _prompts(snapshot: Snapshot, given: PlaygroundForm) -> dict[str, ResolvedPrompt]:
    """The draft, and the current version, which borrows the values that it has no default for."""
    draft = _draft(snapshot, given)
    if not given.prompt_name:
        return {_DRAFT: draft}
    current = current_version(snapshot, given.prompt_name)
    name = f"Current: {current.version}"
    return {_DRAFT: draft, name: replace(current, defaults={**draft.defaults, **current.defaults})}


async def _conversations(database: Database, given: PlaygroundForm) -> list[Conversation]:
    typed = [Conversation([{"role": "user", "content": text}], {}) for text in given.input if text.strip()]
    if request_id := given.request_id.strip():
        captures = (await read_request(database, request_id)).captures
        if not captures:
            raise FieldError(
                {"request_id": "no request with this id is captured, or its capture has expired"}
            )
        capture = captures[-1]
        return [Conversation(capture.input, capture.variables, capture.tools), *typed]
    if not typed:
        raise FieldError({"input": "write a message to try it on"})
    return typed


async def _try(
    playground: Playground, model: str, prompts: dict[str, ResolvedPrompt], conversations: list[Conversation]
) -> list[SideBySide]:
    with problems_at("default"):
        questions = [
            Question(model, each.messages, prompt=prompt.fill(each.variables), tools=each.tools)
            for each in conversations
            for prompt in prompts.values()
        ]
    answers = (
        str(each) if isinstance(each, ModelError) else each for each in await playground.try_all(questions)
    )
    return [
        SideBySide(last_user_text(each.messages), {name: next(answers) for name in prompts})
        for each in conversations
    ]


def _run_request(snapshot: Snapshot, model: str, given: PlaygroundForm) -> RunRequest:
    draft = _draft(snapshot, given)
    candidates = [Candidate("draft", model, system=draft.template, variables=dict(draft.defaults))]
    if given.prompt_name:
        reference = current_version(snapshot, given.prompt_name).reference
        candidates.insert(0, Candidate(reference, model, prompt=reference))
    if given.eval:
        return RunRequest(eval=given.eval, candidates=tuple(candidates))
    if not (cases := tuple(_typed_cases(given))):
        raise FieldError({"input": "write a message, and what a good answer to it contains"})
    return RunRequest(eval="playground", cases=cases, candidates=tuple(candidates))


def _typed_cases(given: PlaygroundForm) -> Iterator[GoldenCase]:
    for number, (text, expected) in enumerate(zip_longest(given.input, given.expected, fillvalue=""), 1):
        if text.strip() and not expected.strip():
            raise FieldError(
                {"expected": f"for an eval, say what a good answer to message {number} contains"}
            )
        if text.strip():
            yield GoldenCase(input=text, expected=expected.strip(), scorer="contains")


async def _save(rollout: Rollout, person: Person, given: PlaygroundForm) -> Redirect:
    name, version = given.prompt_name or given.name.strip(), given.new_version.strip()
    if not given.prompt_name and name in rollout.catalog.prompts.declared:
        raise FieldError({"name": "there is a prompt of this name already"})
    draft, intent = _draft(rollout.snapshot, given), Intent(person.name, given.reason)
    with problems_at("new_version", name="name", system="system", variables="default"):
        await add_version(rollout, name, version, draft.template, draft.defaults, intent)
    return Redirect("prompt", {"prompt_name": name, "saved": version})
