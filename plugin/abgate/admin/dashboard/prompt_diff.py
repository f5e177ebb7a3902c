"""How two versions of a prompt differ: the passages that changed, and the variables' defaults."""

import re
from dataclasses import dataclass
from difflib import SequenceMatcher
from itertools import takewhile
from operator import eq

from abgate.catalog.prompts import ResolvedPrompt

# Lines, and sentences too, for a prompt that is one long line.
_PIECE_ENDS = re.compile(r"(?<=\n)|(?<=\D[.!?] )|(?<=[\u3002\uff01\uff1f])")
_CONTEXT = 2  # pieces on each side of a change
_MAX_PIECES = 3000  # matching takes quadratic time, so more than these are shown as one passage


@dataclass(frozen=True)
class Passage:
    before: str
    after: str
    line: int  # where it begins, in the text before
    skipped_before: bool
    skipped_after: bool


@dataclass(frozen=True)
class PromptDiff:
    passages: list[Passage]
    variables: dict[str, tuple[str | None, str | None]]  # the defaults that differ, before and after


def diff_prompts(before: ResolvedPrompt, after: ResolvedPrompt) -> PromptDiff:
    names = {**before.defaults, **after.defaults}
    defaults = {name: (before.defaults.get(name), after.defaults.get(name)) for name in names}
    return PromptDiff(
        passages=_passages(_pieces(before.template), _pieces(after.template)),
        variables={name: (old, new) for name, (old, new) in defaults.items() if old != new},
    )


def _pieces(text: str) -> list[str]:
    return [piece for piece in _PIECE_ENDS.split(text) if piece]


def _passages(before: list[str], after: list[str]) -> list[Passage]:
    return [
        Passage(
            before="".join(before[old.start : old.stop]),
            after="".join(after[new.start : new.stop]),
            line=1 + sum(piece.count("\n") for piece in before[: old.start]),
            skipped_before=old.start > 0,
            skipped_after=old.stop < len(before),
        )
        for old, new in _changed_ranges(before, after)
    ]


def _changed_ranges(before: list[str], after: list[str]) -> list[tuple[range, range]]:
    if before == after:
        return []
    if max(len(before), len(after)) > _MAX_PIECES:
        start = max(_shared(before, after) - _CONTEXT, 0)
        tail = max(_shared(before[start:][::-1], after[start:][::-1]) - _CONTEXT, 0)
        return [(range(start, len(before) - tail), range(start, len(after) - tail))]
    return [
        (range(group[0][1], group[-1][2]), range(group[0][3], group[-1][4]))
        for group in SequenceMatcher(None, before, after).get_grouped_opcodes(_CONTEXT)
    ]


def _shared(one: list[str], other: list[str]) -> int:
    """How many pieces both begin with."""
    return sum(takewhile(bool, map(eq, one, other)))
