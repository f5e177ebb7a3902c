"""Scorers that read the answer as plain text."""

import unicodedata
from functools import lru_cache
from typing import TYPE_CHECKING

from abgate.scoring.isolation import in_thread
from abgate.scoring.protocol import Case, Score, ScoreError, scorer

if TYPE_CHECKING:
    from regex import Pattern

SEARCH_TIMEOUT = 1.0
_INLINE_SEARCH_TIMEOUT = 0.002

# These scripts put no spaces between words, so pairs of neighbouring characters stand in for words.
_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}ー\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"
_WORDS = rf"(?V1)([{_UNSPACED}]+)|([\w--[{_UNSPACED}]]+)"


def not_blank(expected: str, **options: object) -> None:
    if not expected.strip():
        raise ValueError("`expected` is empty, so every answer would score the same")


@lru_cache(maxsize=256)
def compiled(pattern: str) -> "Pattern[str]":
    import regex

    try:
        return regex.compile(pattern)
    except (regex.error, RecursionError) as error:
        raise ValueError(f"{pattern!r:.80} is not a regular expression: {error}") from None


@scorer("exact_match", needs_expected=True, inline=True)
def exact_match(case: Case, output: str) -> Score:
    passed = _plain(output).strip() == _plain(case.expected).strip()
    return Score(
        passed, reason="" if passed else f"expected {case.expected!r:.200}", predicted=output.strip()
    )


@scorer("contains", needs_expected=True, check=not_blank, inline=True)
def contains(case: Case, output: str) -> Score:
    passed = _plain(case.expected) in _plain(output)
    return Score(passed, reason="" if passed else f"does not contain {case.expected!r:.200}")


@scorer("not_contains", needs_expected=True, check=not_blank, inline=True)
def not_contains(case: Case, output: str) -> Score:
    passed = _plain(case.expected) not in _plain(output)
    return Score(passed, reason="" if passed else f"contains {case.expected!r:.200}")


def _check_pattern(expected: str) -> None:
    not_blank(expected)
    compiled(expected)


@scorer("regex", needs_expected=True, check=_check_pattern, inline=True)
async def matches(case: Case, output: str) -> Score:
    pattern = compiled(case.expected or "")
    try:
        found = pattern.search(output, timeout=_INLINE_SEARCH_TIMEOUT)
    except TimeoutError:  # nearly every search is done by now; the rest go on away from the event loop
        try:
            found = await in_thread(lambda: pattern.search(output, timeout=SEARCH_TIMEOUT, concurrent=True))
        except TimeoutError:
            raise ScoreError(f"the search took over {SEARCH_TIMEOUT:g} s; simplify the pattern") from None
    if found is None:
        return Score(False, reason=f"does not match {case.expected:.200}")
    return Score(True, predicted=found[0])


@scorer("semantic_similarity", needs_expected=True, check=not_blank)
def semantic_similarity(case: Case, output: str, *, threshold: float = 0.5) -> Score:
    given, wanted = _words(output), _words(case.expected or "")
    shared, together = len(given & wanted), len(given | wanted)
    similarity = shared / together if together else float(output.strip() == (case.expected or "").strip())
    return Score(similarity > threshold, similarity, f"{shared} of {together} words shared")


def _words(text: str) -> set[str]:
    words = set()
    for unspaced, word in compiled(_WORDS).findall(unicodedata.normalize("NFKC", text).casefold()):
        if word:
            words.add(word)
        else:
            words.update(unspaced[start : start + 2] for start in range(max(len(unspaced) - 1, 1)))
    return words


def _plain(text: str | None) -> str:
    """Without the differences that nobody can see: how an accent or a line break is encoded."""
    return unicodedata.normalize("NFC", text or "").replace("\r\n", "\n")
