"""Server-sent events, handled in bulk: most frames are relayed without being looked at one by one."""

from abgate_hooks import rawjson
from abgate_hooks.limits import MAX_BODY, TooLarge


class Framer:
    """Holds back the unfinished frame at the end of a chunk, however the stream was cut."""

    __slots__ = ("_partial",)

    def __init__(self) -> None:
        self._partial = bytearray()

    def whole_frames(self, chunk: bytes) -> bytes:
        partial = self._partial
        if not partial and chunk.endswith(b"\n\n"):
            return chunk
        unseen = max(len(partial) - 2, 0)  # a blank line may straddle the cut
        partial += chunk
        last = _normalize_line_ends(bytes(partial[unseen:])).rfind(b"\n\n")
        if last < 0:
            if len(partial) > MAX_BODY:
                raise TooLarge(MAX_BODY)
            return b""
        block = bytes(partial[: unseen + last + 2])
        del partial[: len(block)]
        return block

    def rest(self) -> bytes:
        return bytes(self._partial)


def marked_frames(block: bytes, markers: tuple[bytes, ...]) -> list[tuple[int, int]]:
    """Where each frame that holds one of `markers` starts and ends, in order."""
    spans = []
    plain = b""
    for marker in markers:
        found = block.rfind(marker)  # CPython searches backwards more than twice as fast
        while found >= 0:
            plain = plain or _normalize_line_ends(block)
            before = plain.rfind(b"\n\n", 0, found)
            start = before + 2 if before >= 0 else 0
            while block[start] in b"\r\n":  # spare blank lines belong to no frame
                start += 1
            end = plain.index(b"\n\n", found) + 2
            spans.append((start, end))
            found = block.rfind(marker, 0, start)
    return sorted(set(spans)) if spans else spans


def frame_data(frame: bytes) -> object:
    """A frame's data: its JSON value or, where it is not JSON, its text."""
    data = b"\n".join([line[5:] for line in frame.splitlines() if line.startswith(b"data:")]).strip()
    if data.startswith(b"{"):
        try:
            return rawjson.value(data)
        except ValueError:
            pass
    return data.decode(errors="replace")


def _normalize_line_ends(data: bytes) -> bytes:
    """Rewrite CR and CRLF frame separators as two line feeds, keeping every offset the same."""
    return data.replace(b"\n\r\n", b" \n\n").replace(b"\r\r", b"\n\n") if data.find(b"\r") >= 0 else data
