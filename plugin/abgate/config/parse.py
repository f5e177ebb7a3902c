"""From a tree of text to settings. msgspec checks each value, and this walk collects every problem."""

import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from difflib import get_close_matches
from functools import cache
from types import NoneType, UnionType
from typing import Annotated, Any, NamedTuple, TypeVar, Union, get_args, get_origin

import msgspec

from abgate.config import values
from abgate.config.document import Plain
from abgate.config.problems import Findings, Key
from abgate.config.settings import EXPERIMENTS, Experiments, Section
from abgate.config.values import UnusableError, is_null
from abgate.errors import suggest

S = TypeVar("S", bound=Section)

_KEY_WITHOUT_SPACE = re.compile(r"(\w+)(:|=| +\S)")  # what follows is the value, which may be a credential


def parse_settings(
    tree: object, kind: type[S], findings: Findings, *, embedded: bool = False, at: Key = ()
) -> S:
    """The settings that a tree gives. A value that is wrong is reported, and leaves a blank."""
    return msgspec.convert(_Parser(findings, embedded).entry(tree, kind, at), kind)


class _Forms(NamedTuple):
    """The forms that a type takes in a file."""

    section: type[Section] | None = None
    names_and_values: tuple[Any, ...] | None = None
    item: Any = None  # of a list
    scalar: bool = False

    @property
    def is_only_mapping(self) -> bool:
        return not (self.scalar or self.item)


@cache
def _forms(annotation: Any) -> _Forms:
    forms = _Forms()
    for choice in get_args(annotation) if get_origin(annotation) in (Union, UnionType) else [annotation]:
        bare = get_args(choice)[0] if get_origin(choice) is Annotated else choice
        if get_origin(bare) is dict:
            forms = forms._replace(names_and_values=get_args(bare))
        elif get_origin(bare) is tuple:
            forms = forms._replace(item=get_args(bare)[0])
        elif isinstance(bare, type) and issubclass(bare, Section):
            forms = forms._replace(section=bare)
        elif bare is not NoneType:
            forms = forms._replace(scalar=True)
    return forms


@cache
def _keys_of(section: type[Section]) -> dict[str, Any]:
    return {field.name: field.type for field in msgspec.structs.fields(section) if field.name != "options"}


class _Parser:
    def __init__(self, findings: Findings, embedded: bool) -> None:
        self._findings = findings
        self._embedded = embedded

    def entry(self, node: object, annotation: Any, key: Key) -> object:
        """Parse a list item or a map value. An invalid one is replaced by a placeholder."""
        try:
            return self._value(node, annotation, key)
        except UnusableError as error:
            self._findings.reject(key, str(error))
            return _blank(annotation)

    def _value(self, node: object, annotation: Any, key: Key) -> object:
        forms = _forms(annotation)
        if is_null(node) and not forms.scalar:
            node = [] if forms.item else {}
        if isinstance(node, Mapping) and forms.section:
            return self._section(node, forms.section, key)
        if isinstance(node, Mapping) and forms.names_and_values:
            names, kind = forms.names_and_values
            entries = values.json_value(node) if kind is Any else self._map(node, names, kind, key)
            if not entries and not _fits(entries, annotation):
                raise UnusableError("needs at least one entry")
            return entries
        if isinstance(node, list | tuple) and forms.item:
            return [self.entry(item, forms.item, (*key, index)) for index, item in enumerate(node)]
        return values.scalar(node, annotation)

    def _map(self, node: Mapping[object, object], names: Any, kind: Any, key: Key) -> dict[str, object]:
        entries = {}
        for spelled, value in node.items():
            try:
                name = values.scalar(spelled, names)
            except UnusableError as error:
                self._findings.add((*key, spelled) if isinstance(spelled, str) else key, f"a name {error}")
            else:
                entries[name] = self.entry(value, kind, (*key, name))
        return entries

    def _section(self, node: Mapping[object, object], kind: type[Section], key: Key) -> dict[str, Any]:
        known, takes_options = _keys_of(kind), "options" in kind.__struct_fields__
        is_shared = self._embedded and key[:2] != EXPERIMENTS
        section: dict[str, Any] = {}
        for spelled, value in node.items():
            name = spelled if isinstance(spelled, str) else f"<{type(spelled).__name__}>"
            try:
                if name in known:
                    if not _is_left_out(name, value, known[name]):
                        section[name] = self._value(value, known[name], (*key, name))
                elif takes_options and not _is_misspelt(name, known.keys() - node.keys()):
                    section.setdefault("options", {})[_option_name(name)] = values.option(name, value)
                elif not is_shared:
                    self._unknown(name, value, known.keys() - node.keys() or known.keys(), key)
            except UnusableError as error:
                self._findings.reject((*key, name), str(error))
        whose = f" from {section['name']!r}" if "name" in section else ""
        for name in kind.required:
            if name not in section:
                self._findings.reject((*key, name), f"is missing{whose}")
        return section

    def _unknown(self, name: str, value: object, absent: Iterable[str], key: Key) -> None:
        if joined := _KEY_WITHOUT_SPACE.match(name):
            name, message = joined[1], "needs ':' and a plain space before its value; or quote the text"
        elif name in Experiments.__struct_fields__ and key != EXPERIMENTS:
            message = "belongs directly under ai.experiments; check its indentation"
        elif value == "" and not get_close_matches(name[:100].lower(), absent):
            message = "is not a key of abgate's; between { and }, put text that holds a comma in quotes"
        else:
            message = f"abgate does not implement this key; {suggest(name[:100].lower(), absent)}"
        self._findings.add((*key, name), message)
        for meant in get_close_matches(name[:100].lower(), absent, n=1):
            self._findings.leave_blank((*key, meant))


def _blank(annotation: Any) -> object:
    """A stand-in of the right type, about which nothing more is reported."""
    stand_ins: list[object] = [{}, "?", 0, *get_args(annotation)]
    return next(each for each in stand_ins if _fits(each, annotation))


def _fits(value: object, annotation: Any) -> bool:
    with suppress(msgspec.ValidationError):
        msgspec.convert(value, annotation)
        return True
    return False


def _is_left_out(name: str, node: object, annotation: Any) -> bool:
    """A bare `auto_promotion:` turns it on with its defaults, and `expected: null` is a text to expect."""
    if isinstance(node, Plain) and (
        name == "expected" or (node == "" and _forms(annotation).is_only_mapping)
    ):
        return False
    return is_null(node)


def _is_misspelt(name: str, absent: Iterable[str]) -> bool:
    """Whether an unknown key is a typo (`sampel`) rather than a scorer's option (`expected_id`)."""
    return "_" not in name and bool(get_close_matches(name[:100].lower(), absent, n=1, cutoff=0.8))


def _option_name(name: str) -> str:
    if not name.isidentifier():
        raise UnusableError("is neither a key nor an option; between brackets, quote text with commas")
    return name
