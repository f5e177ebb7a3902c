"""Scorers that read the answer as plain text."""

import json
import unicodedata
from functools import lru_cache, partial
from typing import TYPE_CHECKING, Literal

from abgate.scoring.isolation import in_thread
from abgate.scoring.protocol import Case, Score, ScoreError, scorer

if TYPE_CHECKING:
    from regex import Match, Pattern

SEARCH_TIMEOUT = 1.0
_INLINE_SEARCH_TIMEOUT = 0.002

# These scripts put no spaces between words, so pairs of neighbouring characters stand in for words.
_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}ー\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"
_MANY_MARKS = r"[\p{M}\uff9e\uff9f]{30}"
_WORDS = rf"(?V1)([{_UNSPACED}]+)|([\w--[{_UNSPACED}]]+)"


def alternatives(expected: str | None) -> list[str]:
    """The texts of which any one will do. A list arrives as its JSON, since every cell is text.

    One number in brackets, such as `[1]`, is more often a citation or a class of characters.
    """
    text = expected or ""
    members = _members(text)
    return members if len(members) > 1 or (members and '"' in text) else [text]


def _members(text: str) -> list[str]:
    """The members of a flat JSON list, with numbers as they are spelled. Other text has none."""
    if not text.lstrip().startswith("["):
        return []
    try:
        members = json.loads(text, parse_int=str, parse_float=str)
    except (ValueError, RecursionError):
        return []
    if any(isinstance(member, list | dict) for member in members):
        return []
    return [member if isinstance(member, str) else json.dumps(member) for member in members]


def not_blank(expected: str, **options: object) -> None:
    if not all(each.strip() for each in alternatives(expected)):
        raise ValueError("`expected` is empty, so every answer would score the same")


@lru_cache(maxsize=256)
def compiled(pattern: str) -> "Pattern[str]":
    import regex

    try:
        return regex.compile(pattern)
    except (regex.error, RecursionError) as error:
        raise ValueError(f"{pattern!r:.80} is not a regular expression: {error}") from None


def search(pattern: str, text: str) -> "Match[str] | None":
    """A search that lets other threads run, and gives up in time."""
    try:
        return compiled(pattern).search(text, timeout=SEARCH_TIMEOUT, concurrent=True)
    except TimeoutError:
        message = f"the search took over {SEARCH_TIMEOUT:g} s; simplify the pattern"
        raise ScoreError(message, summary=message) from None


@scorer("exact_match", needs_expected=True, inline=True)
def exact_match(case: Case, output: str) -> Score:
    # An answer may be the list itself, as when the task is to write one.
    wanted = {_plain(each).strip() for each in (case.expected, *_members(case.expected or ""))}
    passed = _plain(output).strip() in wanted
    reason = "" if passed else f"expected {_shown(case.expected)}"
    return Score(passed, reason=reason, predicted=output.strip())


@scorer("contains", needs_expected=True, check=not_blank, inline=True)
def contains(case: Case, output: str) -> Score:
    passed = _first_contained(alternatives(case.expected), output) is not None
    return Score(passed, reason="" if passed else f"does not contain {_shown(case.expected)}")


@scorer("not_contains", needs_expected=True, check=not_blank, inline=True)
def not_contains(case: Case, output: str) -> Score:
    if not output.strip():  # or a variant that says nothing would beat every other
        return Score(False, reason="the answer is empty")
    found = _first_contained(alternatives(case.expected), output)
    return Score(True) if found is None else Score(False, reason=f"contains {found!r:.200}")


def _check_patterns(expected: str) -> None:
    not_blank(expected)
    for pattern in alternatives(expected):
        compiled(pattern)


@scorer("regex", needs_expected=True, check=_check_patterns, inline=True)
async def matches(case: Case, output: str) -> Score:
    for pattern in alternatives(case.expected):
        try:
            found = compiled(pattern).search(output, timeout=_INLINE_SEARCH_TIMEOUT)
        except TimeoutError:  # nearly every search is done by now; the rest go on away from the event loop
            found = await in_thread(partial(search, pattern, output))
        if found:
            return Score(True, predicted=found[0])
    return Score(False, reason=f"does not match {case.expected:.200}")


@scorer("semantic_similarity", needs_expected=True, check=not_blank)
def semantic_similarity(case: Case, output: str, *, threshold: float = 0.5) -> Score:
    given = _words(output)

    def against(expected: str) -> Score:
        wanted = _words(expected)
        shared, together = len(given & wanted), len(given | wanted)
        similarity = shared / together if together else float(output.strip() == expected.strip())
        return Score(similarity > threshold, similarity, f"{shared} of {together} words shared")

    return max(map(against, alternatives(case.expected)), key=lambda score: score.value or 0)


def _first_contained(wanted: list[str], output: str) -> str | None:
    text = _plain(output)
    return next((each for each in wanted if _plain(each) in text), None)


def _shown(expected: str | None) -> str:
    quoted = [repr(each) for each in alternatives(expected)]
    return f"{' or '.join(quoted):.200}"


def _words(text: str) -> set[str]:
    words = set()
    for found in compiled(_WORDS).finditer(_normalized("NFKC", text).casefold()):
        unspaced, word = found.groups()
        if word:
            words.add(word)
        else:
            words.update(unspaced[start : start + 2] for start in range(max(len(unspaced) - 1, 1)))
    return words


def _plain(text: str | None) -> str:
    """Normalize the encoding of accents and line breaks."""
    return _normalized("NFC", text or "").replace("\r\n", "\n")


def _normalized(form: Literal["NFC", "NFKC"], text: str) -> str:
    """Ordering a run of combining marks takes quadratic time and holds the GIL, so long runs are broken up.

    This is the stream-safe format of Unicode's Annex 15.
    """
    if unicodedata.is_normalized(form, text):
        return text
    return unicodedata.normalize(form, compiled(_MANY_MARKS).sub("\\g<0>\u034f", text))
