"""A file that was pasted from a chat, with the Markdown fence still around its rows."""

import re
from pathlib import Path

from abgate.errors import InputError
from abgate.files import open_bytes

_HEAD = 1024  # bytes, which leave room for a sentence of introduction
# After a quote, a fence may be part of a cell.
_OPENING = re.compile(rb'(?:\xef\xbb\xbf|[^"]*?[\r\n])??`{3,} ?\w*[ \t]*[\r\n]')


def refuse_fence(path: Path) -> None:
    with open_bytes(path) as file:
        opening = _OPENING.match(file.read(_HEAD))
    if opening:
        where = f"{path}, line {len(opening[0].splitlines())}"
        raise InputError(f"{where}: a Markdown code fence (```); keep only what is between the two fences")
