"""Reading the text files that people save, and writing files that appear whole or not at all."""

import io
import logging
import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from datetime import datetime
from itertools import count, filterfalse
from pathlib import Path
from typing import BinaryIO, TextIO

from abgate.errors import InputError

_UNICODE = ("utf-8", "utf-8-sig", "utf-16")
_CODE_PAGES = (  # those in which Windows saves text
    *("cp1250", "cp1251", "cp1252", "cp1253", "cp1254", "cp1255", "cp1256", "cp1257"),
    *("cp874", "cp932", "cp949", "gb18030", "big5hkscs"),
)
_BLOCK = 1 << 14

log = logging.getLogger("abgate.files")

StrPath = str | os.PathLike[str]


class TextFile:
    """A text file of any size, in Unicode or a Windows code page. It can be opened again and again."""

    def __init__(self, path: Path) -> None:
        self.path = path
        with open_bytes(path) as file:
            self._encoding = _encoding(path, file)

    @contextmanager
    def open(self, *, newline: str | None = None) -> Iterator[TextIO]:
        with open_bytes(self.path) as file, io.TextIOWrapper(file, self._encoding, newline=newline) as text:
            yield text


def read_text(path: Path) -> str:
    """The text of a small file or a pipe, with every line ending as a line feed."""
    with _as_input_errors(path):
        content = path.read_bytes()
        return io.TextIOWrapper(io.BytesIO(content), _encoding(path, io.BytesIO(content))).read()


@contextmanager
def open_bytes(path: Path) -> Iterator[BinaryIO]:
    with _as_input_errors(path):
        if path.is_fifo():
            raise InputError(f"{path}: a pipe cannot be read twice; save it to a file first")
        with path.open("rb") as file:
            yield file


@contextmanager
def write_atomically(path: Path) -> Iterator[TextIO]:
    """A UTF-8 stream that takes the place of `path` when the block ends, unless the block raises."""
    if path.exists() and not path.is_file():  # /dev/stdout is written to, never replaced
        with _create(path, "w", shown=path) as file:
            yield file
        return
    target = path.resolve()  # a symbolic link stays one
    draft = target.with_name(f".abgate-{os.urandom(6).hex()}.tmp")
    file = _create(draft, "x", shown=path)
    try:
        with file:
            if target.exists():
                draft.chmod(target.stat().st_mode)
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


def refuse_overwriting(outputs: Iterable[StrPath | None], inputs: Iterable[StrPath | None]) -> None:
    """Refuse to write over a file that a command reads, or to write one file twice. None is skipped."""
    read = {_identity(Path(path)) for path in inputs if path}
    written = set()
    for output in (Path(path) for path in outputs if path):
        if output.exists() and not output.is_file():  # such as /dev/null
            continue
        if _identity(output) in read:
            raise InputError(f"{output} is one of the inputs; choose another file to write")
        if _identity(output) in written:
            raise InputError(f"{output} would be written twice; give each output a file of its own")
        written.add(_identity(output))


def back_up(path: Path) -> None:
    """Before a new file takes this name, copy the one that has it to a dated name."""
    if path.is_file():
        stem = f"{path.stem}-{datetime.fromtimestamp(path.stat().st_mtime):%Y%m%d-%H%M%S}"
        names = (path.with_stem(f"{stem}-{number}" if number > 1 else stem) for number in count(1))
        shutil.copy2(path, next(name for name in names if not name.exists()))


def _identity(path: Path) -> object:
    """What all the names of one file have in common, links included."""
    return (path.stat().st_dev, path.stat().st_ino) if path.exists() else path.resolve()


def _create(path: Path, mode: str, *, shown: Path) -> TextIO:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        # A model's answer may hold half of a surrogate pair, which UTF-8 cannot carry.
        return io.TextIOWrapper(path.open(f"{mode}b"), "utf-8", errors="backslashreplace", newline="")
    except OSError as error:
        raise InputError(f"cannot write {shown}: {error.strerror}") from None


def _encoding(path: Path, file: BinaryIO) -> str:
    # ASCII says nothing about the encoding, and the first other letter may be on the last line.
    blocks = iter(lambda: file.read(_BLOCK) + file.readline(), b"")
    if not (sample := next(filterfalse(bytes.isascii, blocks), None)):
        return "utf-8"
    import chardet

    found = chardet.detect(sample, include_encodings=_UNICODE + _CODE_PAGES, max_bytes=len(sample))
    if (encoding := found["encoding"]) is None:
        raise UnicodeError
    if not encoding.lower().startswith("utf"):
        log.warning("%s is not UTF-8, and is read as %s. If that is wrong, save it as UTF-8.", path, encoding)
    return encoding


@contextmanager
def _as_input_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
    except UnicodeError:
        raise InputError(f"{path}: not text in any one encoding; save it as UTF-8") from None
