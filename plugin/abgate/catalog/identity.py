"""The hashes that name what was tested. Stores hold them, so their values are part of the format.

Each hashes named fields, never a settings struct. A new field joins a hash only where it is set.
"""

from collections.abc import Iterable

from abgate.catalog.prompts import ResolvedPrompt
from abgate.config.settings import Variant
from abgate.fingerprint import fingerprint


def sent_by(variant: Variant, prompt: ResolvedPrompt | None, models: object) -> dict[str, object]:
    """Each part of what a variant sends, by name."""
    parts = {
        "prompt": prompt and (prompt.template, prompt.defaults, variant.replace_system),
        "model": models,
        "params": variant.params,
    }
    if variant.tools:
        parts["tools"] = {name: (tool.description, tool.parameters) for name, tool in variant.tools.items()}
    return parts


def live_revision(test: str, assign_by: str, variants: Iterable[tuple[str, str, float]]) -> str:
    """Each variant is its name, the fingerprint of what it sends, and its share of the weight."""
    return fingerprint(test, assign_by, [(name, sends, round(share, 12)) for name, sends, share in variants])


def first_promotion_basis(sends: str, variants: Iterable[Variant]) -> str:
    """The `basis` hash of a promotion, as version 0.1.0 computed it."""
    names = ("name", "model", "prompt", "weight", "params", "replace_system", "shadow")
    return fingerprint(sends, [{name: getattr(variant, name) for name in names} for variant in variants])
