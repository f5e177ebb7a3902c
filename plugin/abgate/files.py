"""Reading the text files that people save, and writing files that appear whole or not at all."""

from pathlib import Path

from charset_normalizer import from_bytes

from abgate.errors import InputError


def read_text(path: Path) -> str:
    try:
        match = from_bytes(path.read_bytes(), cp_isolation=["utf_8", "utf_16", "cp1252"], threshold=1).best()
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
    if match is None:
        raise InputError(f"{path}: not a text file; save it as UTF-8")
    return str(match)
