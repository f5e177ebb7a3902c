"""The complete example of the reference, and ways to spoil it."""

import re
from pathlib import Path

DOCS = Path(__file__).parents[2] / "docs"
REFERENCE = (DOCS / "config.md").read_text(encoding="utf-8")
EXAMPLE = re.search(r"```yaml\n(.*?)```", REFERENCE, re.DOTALL)[1]
VARIABLES = ("STOREFRONT_KEY", "LOCAL_KEY", "ABGATE_ADMIN_TOKEN", "FEEDBACK_TOKEN")
SECRET = "hush-hush"


def edited(*replacements):
    """The example, with each `old, new` replaced once."""
    text = EXAMPLE
    for old, new in zip(replacements[::2], replacements[1::2], strict=True):
        assert old in text
        text = text.replace(old, new, 1)
    return text


def line_with(fragment, text):
    return text.count("\n", 0, text.index(fragment)) + 1
