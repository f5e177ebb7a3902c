"""What an answer cost."""

from abgate.config.settings import Price
from abgate_hooks import Usage


def cost_of(usage: Usage, price: Price | None) -> float | None:
    """In US dollars. Without a price or a token count it is unknown, not 0."""
    if price is None or usage.input_tokens is None or usage.output_tokens is None:
        return None
    millionths = usage.input_tokens * price.input_per_million + usage.output_tokens * price.output_per_million
    if usage.cached_tokens and price.cached_input_per_million is not None:
        cached = min(usage.cached_tokens, usage.input_tokens)
        millionths -= cached * (price.input_per_million - price.cached_input_per_million)
    return millionths / 1e6
