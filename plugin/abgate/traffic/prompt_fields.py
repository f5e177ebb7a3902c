"""`prompt` and `prompt_variables`: the two fields of a request that are abgate's own."""

from collections import Counter
from collections.abc import Mapping

from abgate.catalog.prompts import ResolvedPrompt
from abgate.catalog.resolved import Catalog
from abgate_hooks import Exchange, rawjson
from abgate_hooks.exchange import MAX_FIELDS


def take_prompt_fields(exchange: Exchange, catalog: Catalog) -> tuple[str | None, Mapping[str, str] | None]:
    """Remove both from the request, and return them. A `prompt` that is not a string is the provider's."""
    document, reference = exchange.document, None
    if "prompt" in document.fields and rawjson.opens_with(document.fields["prompt"], b'"'):
        reference = document.get("prompt")
        document.set("prompt", None)
    if "prompt_variables" not in document.fields:
        return reference, None
    routes = catalog.config.routes
    if reference is None and routes.gateway and exchange.model not in routes.listed:
        return None, None  # the gateway behind has a field of that name too
    given = document.get("prompt_variables")
    document.set("prompt_variables", None)
    if given is None:
        return reference, None
    if not isinstance(given, dict) or not all(
        isinstance(value, str | int | float) for value in given.values()
    ):
        raise ValueError("'prompt_variables' must be an object of strings")
    if len(given) > MAX_FIELDS:
        raise ValueError(f"'prompt_variables' has over {MAX_FIELDS:,} names")
    texts = {
        name: value if type(value) is str else rawjson.encode(value).decode() for name, value in given.items()
    }
    return reference, texts


def expanded_size(variables: Mapping[str, str], prompt: ResolvedPrompt | None) -> int:
    """The most bytes that the variables take: decoded, and again wherever the prompt uses them."""
    uses = prompt.uses if prompt else Counter()
    characters = sum(len(value) * (1 + uses[name]) for name, value in variables.items())
    # One emoji makes a Python string take four bytes for each character.
    is_ascii = all(map(str.isascii, [*variables.values(), prompt.template if prompt else ""]))
    return characters if is_ascii else 4 * characters
