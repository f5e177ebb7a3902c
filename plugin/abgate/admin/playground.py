"""The route that tries a prompt on a conversation."""

from typing import Annotated, Any

from msgspec import Meta

from abgate.admin.operation import Name, Operations
from abgate.admin.writes import Write
from abgate.catalog.prompts import ResolvedPrompt
from abgate.catalog.references import NOT_PARAMS
from abgate.catalog.resolved import Catalog
from abgate.config.settings import Reference
from abgate.errors import InputError
from abgate.evals.conversations import ROLES
from abgate.evals.planning import plain_alias
from abgate.evals.playground import Playground, TryResult
from abgate.models.calls import ModelError, Question
from abgate.rollout.authoring import MAX_PROMPT
from abgate_hooks import Rejection

operations = Operations()


class TryRequest(Write, frozen=True, forbid_unknown_fields=True):
    """With neither `prompt`, a reference, nor `system`, a text, the alias's own prompt is used."""

    model: Name
    messages: Annotated[list[dict[str, Any]], Meta(min_length=1)]
    prompt: Reference | None = None
    system: Annotated[str, Meta(max_length=MAX_PROMPT)] | None = None
    variables: dict[str, str] = {}
    params: dict[str, Any] = {}
    tools: list[dict[str, Any]] = []


@operations.add("POST", "/try", needs="write_prompts", max_body=4 << 20)
async def try_prompt(catalog: Catalog, playground: Playground, given: TryRequest) -> TryResult:
    """Put a conversation to a model, once. Nothing is stored, and it is no evidence."""
    (tried,) = await playground.try_all([_question(catalog, given)])
    if isinstance(tried, ModelError):
        raise Rejection(502, f"the model gave no answer: {tried}", code="model_error")
    return tried


def _question(catalog: Catalog, given: TryRequest) -> Question:
    model = plain_alias(catalog, given.model)
    if not all(message.get("role") in ROLES for message in given.messages):
        raise InputError(f"each message needs a role: {', '.join(ROLES)}")
    if reserved := [name for name in NOT_PARAMS if name in given.params]:
        raise InputError(f"params.{reserved[0]} belongs to the request, and cannot be set here")
    prompt = _prompt(catalog, given)
    system = prompt.fill(given.variables) if prompt else None
    return Question(model, given.messages, prompt=system, params=given.params, tools=given.tools)


def _prompt(catalog: Catalog, given: TryRequest) -> ResolvedPrompt | None:
    if given.system is None:
        return catalog.prompts.resolve(given.prompt) if given.prompt else catalog.prompt_of.get(given.model)
    if given.prompt:
        raise InputError("give either prompt or system, not both")
    return ResolvedPrompt("draft", given.system, {})
