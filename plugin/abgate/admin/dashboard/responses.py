"""What a page's handler gives back. `site.py` turns it into HTTP."""

from collections.abc import AsyncIterator, Mapping
from dataclasses import dataclass, field


@dataclass(frozen=True)
class View:
    """A long one is rendered away from the event loop."""

    template: str
    context: Mapping[str, object] = field(default_factory=dict)
    is_long: bool = False


@dataclass(frozen=True)
class Redirect:
    page: str
    query: Mapping[str, object] = field(default_factory=dict)


@dataclass(frozen=True)
class Download:
    file_name: str
    text: AsyncIterator[str]
    content_type: str = "text/csv"
