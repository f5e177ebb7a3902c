"""What a config takes from outside its own file: environment variables, prompt files and paths."""

import os
import re
from pathlib import Path
from typing import Any, TypeVar

from msgspec.structs import replace

from abgate.config.problems import Findings, Key
from abgate.config.settings import PromptVersion, Section
from abgate.errors import InputError
from abgate.files import read_text

T = TypeVar("T")

_VARIABLE = re.compile(r"\$\{([A-Za-z_]\w*)\}")
_OTHER_NOTATION = re.compile(r"\$[A-Z_][A-Z0-9_]*|%[A-Z_][A-Z0-9_]*%|os\.environ/\w+")
_CREDENTIALS = ("key", "api_key", "admin_token", "metrics_token", "token", "secret")
_ADDRESSES = ("listen", "base_url", "store", "url")
_FREE_FORM = ("golden_set", "input", "params", "options", "parameters")


def is_postgres(store: str) -> bool:
    return store.startswith(("postgresql://", "postgres://"))


class ExternalValues:
    """With `defer_secrets`, a variable that cannot be expanded is noted in `deferred`, and is no finding."""

    def __init__(self, folder: Path, findings: Findings, *, defer_secrets: bool = False) -> None:
        self.deferred: dict[Key, str] = {}
        self._defer_secrets = defer_secrets
        self._findings = findings
        self._folder = folder

    def resolve(self, value: T, key: Key = ()) -> T:
        """`value` with variables expanded, prompt files read and paths made absolute."""
        done: Any = value
        if isinstance(value, PromptVersion):
            done = self._prompt(value, key)
        elif isinstance(value, Section):
            names = value.__struct_fields__
            done = replace(value, **{name: self._field(getattr(value, name), (*key, name)) for name in names})
        elif isinstance(value, tuple):
            done = tuple(self.resolve(item, (*key, index)) for index, item in enumerate(value))
        elif isinstance(value, dict):
            done = {name: self.resolve(item, (*key, name)) for name, item in value.items()}
        return done  # type: ignore[no-any-return]

    def _field(self, value: Any, key: Key) -> Any:
        name = key[-1]
        if name == "headers":
            return {header: self._expand(text, (*key, header)) for header, text in value.items()}
        if not isinstance(value, str):
            return value if name in _FREE_FORM else self.resolve(value, key)
        if name in _CREDENTIALS or name in _ADDRESSES:
            value = self._expand(value, key)
        if name == "dataset" or (name == "store" and "://" not in value):
            return str(self._path(value))
        return value

    def _expand(self, text: str, key: Key) -> str:
        try:
            return _expanded(text, may_be_empty=key[-1] == "api_key" or key[-2] == "headers")
        except InputError as error:
            if self._defer_secrets and key[-1] != "store":
                self.deferred[key] = str(error)
                self._findings.leave_blank(key)
            else:
                self._findings.reject(key, str(error))
            return ""

    def _prompt(self, version: PromptVersion, key: Key) -> PromptVersion:
        if bool(version.system.strip()) == bool(version.system_file):
            both = (*key, "system"), (*key, "system_file")
            self._findings.add(key, "give either system or system_file", judged_from=both)
        elif version.system_file:
            try:
                return replace(version, system=read_prompt(self._path(version.system_file)))
            except InputError as error:
                self._findings.reject((*key, "system_file"), str(error))
        return version

    def _path(self, text: str) -> Path:
        return self._folder / os.path.expanduser(text)  # noqa: PTH111 - Path.expanduser raises on "~draft.txt"


def read_prompt(path: Path) -> str:
    """A prompt is the same whichever system saved its file."""
    text = read_text(path).strip()
    if not text:
        raise InputError(f"{path}: the prompt file is empty")
    return text


def _expanded(text: str, *, may_be_empty: bool) -> str:
    # Taken as it stands, `$TOKEN` would be a token that anyone can guess.
    if "${" in _VARIABLE.sub("", text) or _OTHER_NOTATION.fullmatch(text.strip()):
        raise InputError("write an environment variable as ${NAME}, with nothing else between the braces")
    names = dict.fromkeys(_VARIABLE.findall(text))
    if unset := [name for name in names if name not in os.environ]:
        raise InputError("; ".join(f"the environment variable {name} is not set" for name in unset))
    expanded = _VARIABLE.sub(lambda found: os.environ[found[1]], text).strip()
    if not expanded.isprintable():
        raise InputError("must not hold a line break or another control character")
    if not expanded and not may_be_empty:
        raise InputError(f"is empty; give {', '.join(names)} a value" if names else "must not be empty")
    return expanded
