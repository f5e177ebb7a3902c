"""The Jinja environment that the HTML report and the dashboard share.

A page extends `base.html` and may import the macros of `charts.html`. Nothing here uses a style
attribute or an inline handler, so pages work under a strict Content-Security-Policy. Given
`static_url`, `base.html` links to the files of `STATIC` there; without it, it holds them inline.
"""

from base64 import b64encode
from collections.abc import Sequence
from hashlib import sha256
from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from markupsafe import Markup

from abgate import numbers
from abgate.reports import charts, wording

STATIC = Path(__file__).with_name("static")
_TEMPLATES = Path(__file__).with_name("templates")


def environment(more_templates: Sequence[Path] = ()) -> Environment:
    pages = Environment(
        loader=FileSystemLoader([*more_templates, _TEMPLATES]),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    pages.policies["json.dumps_kwargs"] = {"ensure_ascii": False, "separators": (",", ":")}
    pages.globals.update(
        numbers=numbers, wording=wording, axis=charts.axis, band=charts.band, inline=_inline, digest=digest
    )
    return pages


def _inline(name: str) -> Markup:
    return Markup((STATIC / name).read_text(encoding="utf-8"))


def digest(name: str) -> str:
    """How a Content-Security-Policy names an inline file."""
    return f"'sha256-{b64encode(sha256(_inline(name).encode()).digest()).decode()}'"
