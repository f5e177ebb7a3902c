"""From settings back to the keys and values that a config would hold."""

from typing import Any

from msgspec import structs

from abgate.config.settings import Section


def to_tree(value: object) -> Any:
    """Defaults are left out, and a scorer's options stand beside its other keys."""
    if isinstance(value, Section):
        blank = type(value)()
        given: dict[str, Any] = {
            name: int(item) if isinstance(item, float) and item.is_integer() else to_tree(item)
            for name, item in structs.asdict(value).items()
            if name in value.required or item != getattr(blank, name)
        }
        options = given.pop("options", {})
        return given | options
    if isinstance(value, dict):
        return {name: to_tree(item) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return [to_tree(item) for item in value]
    return value
