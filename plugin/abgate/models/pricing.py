"""What an answer cost."""

from abgate.config.settings import Price
from abgate_hooks import Usage


def cost_of(usage: Usage, price: Price | None) -> float | None:
    """In US dollars. Without a price or a token count it is unknown, not 0."""
    if price is None or usage.input_tokens is None or usage.output_tokens is None:
        return None
    read = min(usage.cached_tokens or 0, usage.input_tokens)
    written = min(usage.cache_write_tokens or 0, usage.input_tokens - read)
    plain, per_read, per_write = (
        price.input_per_million,
        price.cached_input_per_million,
        price.cache_write_per_million,
    )
    millionths = (
        (usage.input_tokens - read - written) * plain
        + read * (plain if per_read is None else per_read)
        + written * (plain * usage.cache_write_factor if per_write is None else per_write)
        + usage.output_tokens * price.output_per_million
    )
    return millionths / 1e6
