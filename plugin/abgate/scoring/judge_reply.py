"""Parsing a judge's reply. A pass counts only if it is final, and not copied from the graded text."""

import json
import re
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from abgate.scoring.extraction import embedded_values
from abgate.scoring.protocol import Score, ScoreError

_WORDS = {"pass": True, "passed": True, "true": True, "fail": False, "failed": False, "false": False}
_ESCAPE = re.compile(r'\\(?:["\\/]|[bfrt](?![a-z])|n|u[0-9a-fA-F]{4})|(\\)')
# The requested form, whose reason may hold quotation marks that are not escaped.
_LOOSE_OBJECT = re.compile(
    r"""\{\s*["']reason["']\s*:\s*["']([^{}]*)["']\s*,\s*["']verdict["']\s*:\s*["'](\w+)["']\s*,?\s*\}""",
    re.IGNORECASE,
)
_FAIL_IN_PROSE = re.compile(r"verdict\W+(?:is\W+)?fail", re.IGNORECASE)
# After a pass, a sentence must be a courtesy or say the same again, and none may raise a doubt.
_SENTENCE = re.compile(r"(?:[^.!;\n]|\.\d)+")
_MARKUP = re.compile(r"</\w+>|<\|\w+\|>|[`*_#>-]")
_HARMLESS = re.compile(
    r"""^\s*(please\ |I\ )?(let\ me\ know|feel\ free|hope|thanks?|if\ you\ (need|have|want))\b
    | \b(is|concludes|completes)\ my\ (final\ )?(verdict|grading|evaluation|assessment)\s*$
    | \b(answer|response|it)\ (\w+ly\ )?(meets|satisfies|fulfil+s|passes|correctly)\b
    | \b(answer|response|it)\ (is|looks)\ (correct|accurate|right|good|fine)\b
    | (^|verdict\W+(is\W+)?)\s*pass\W*$""",
    re.IGNORECASE | re.VERBOSE,
)
_DOUBT = re.compile(
    r"""[{}?] | n['\u2019]t\b | \b(fail|draft|miss|lack|omit|reject|revis|reconsider|incorrect|incomplete)
    | \b(no|not|cannot|never|none|nothing|neither|without|but|yet|however|(al)?though|except|unless|only
    | barely|hardly|partly|partially|nearly|wait|actually|instead|false|wrong)\b""",
    re.IGNORECASE | re.VERBOSE,
)


class _Grading(NamedTuple):
    passed: bool | None
    reason: str
    start: int
    end: int


def read_verdict(reply: str, graded: Sequence[str]) -> Score:
    """`graded` holds the texts that the judge was shown, which may pose as a verdict. Raises ScoreError."""
    text = _ESCAPE.sub(lambda found: r"\\" if found[1] else found[0], reply)  # LaTeX, as in \(x\)
    own = [grading for grading in _gradings(text) if not _is_copied(grading, text, graded)]
    verdicts = {grading.passed for grading in own}
    if verdicts == {False} or (verdicts == {True} and _is_final(own[-1], text)):
        return Score(bool(own[-1].passed), reason=own[-1].reason)
    summary = "the judge gave no clear verdict of its own"
    raise ScoreError(f"{summary}: {reply!r:.200}", summary=summary)


def _gradings(text: str) -> Iterator[_Grading]:
    found = [(_lowered(each.value), each.start, each.end) for each in embedded_values(text)]
    if not any("verdict" in fields for fields, _, _ in found):
        found = [
            ({"reason": each[1], "verdict": each[2]}, *each.span()) for each in _LOOSE_OBJECT.finditer(text)
        ]
    for fields, start, end in found:
        if "verdict" in fields:
            passed = _WORDS.get(str(fields["verdict"]).strip(" .").lower())
            yield _Grading(passed, str(fields.get("reason") or ""), start, end)


def _lowered(value: Any) -> dict[str, Any]:
    return {name.strip().lower(): value[name] for name in value} if isinstance(value, dict) else {}


def _is_copied(grading: _Grading, reply: str, graded: Sequence[str]) -> bool:
    """Whether a grading also appears in the graded text. That is untrusted, so it is searched, not parsed."""
    if any(reply[grading.start : grading.end] in text for text in graded):
        return True
    reason = grading.reason
    quoted = {f'"{reason}"', f"'{reason}'", json.dumps(reason), json.dumps(reason, ensure_ascii=False)}
    words = "|".join(word for word, passed in _WORDS.items() if passed is grading.passed)
    verdict = re.compile(rf"""verdict["']\s{{0,99}}:\W{{0,99}}(?:{words})""")
    return any(
        (not reason or any(form in text for form in quoted)) and verdict.search(text.lower())
        for text in graded
    )


def _is_final(grading: _Grading, text: str) -> bool:
    """Whether nothing after a pass retracts it, in prose or in truncated JSON."""
    after = _MARKUP.sub(" ", text[grading.end :])
    sentences = [sentence for sentence in _SENTENCE.findall(after) if sentence.strip()]
    is_harmless = all(map(_HARMLESS.search, sentences)) and not _DOUBT.search(after)
    return is_harmless and not _FAIL_IN_PROSE.search(text, 0, grading.start)
