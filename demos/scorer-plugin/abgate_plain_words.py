"""A scorer that fails an answer with too many long words."""

import re

import abgate


@abgate.scorer("plain_words")
def plain_words(case: abgate.Case, output: str, *, max_letters: int = 9, allowed: int = 0) -> abgate.Score:
    """A long word is no fault where the question used it first."""
    asked = set(_words(case.input))
    long = [word for word in _words(output) if len(word) > max_letters and word not in asked]
    return abgate.Score(len(long) <= allowed, len(long), f"long words: {', '.join(long) or 'none'}")


def _words(text: str) -> list[str]:
    return re.findall(r"[^\W\d_]+", text.casefold())
