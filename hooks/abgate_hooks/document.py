"""The JSON body of a request, as hooks read and change it."""

from collections.abc import Mapping
from typing import Any

from abgate_hooks import rawjson
from abgate_hooks.dialects import Dialect
from abgate_hooks.dialects.base import Headers
from abgate_hooks.dialects.content import Json
from abgate_hooks.rawjson import Fields


class Document:
    """Fields are decoded on demand; those that nobody changes are forwarded byte for byte.

    Methods raise ValueError where the body has the wrong shape.
    """

    __slots__ = ("_prompt", "_replace", "changed", "dialect", "fields")

    def __init__(self, dialect: Dialect, fields: Fields) -> None:
        self.dialect = dialect
        self.fields = fields
        self.changed = False
        self._prompt = ""
        self._replace = False

    def get(self, name: str) -> Any:
        """The value of a top-level field, or None."""
        return rawjson.value(self.fields.get(name))

    def set(self, name: str, value: object) -> None:
        """Set a top-level field. None removes it."""
        self.changed = True
        if value is None:
            self.fields.pop(name, None)
        else:
            self.fields[name] = rawjson.raw(value)

    def set_params(self, params: Json, headers: Headers) -> None:
        """Set params under this dialect's names, for the API version that `headers` name."""
        self.changed = True
        self.dialect.set_params(self.fields, params, headers)

    def reword_tools(self, wording: Mapping[str, Json]) -> bool:
        """Give tools, by name, another `description` or `parameters`. True if the request has one of them."""
        found = self.dialect.reword_tools(self.fields, wording)
        self.changed |= found
        return found

    def prepend_system(self, text: str, *, replace: bool = False) -> None:
        """Put `text` before the caller's system text, or with `replace` in its place."""
        self.changed = True
        self._prompt = f"{text}\n\n{self._prompt}" if self._prompt else text
        self._replace |= replace

    def copy(self) -> "Document":
        twin = Document(self.dialect, self.fields.copy())
        twin.changed, twin._prompt, twin._replace = self.changed, self._prompt, self._replace
        return twin

    def render(self, model: str, *, joined: bool = False) -> Fields:
        """The fields to send to `model`. With `joined`, there is one leading system message."""
        fields = self.fields.copy()
        fields["model"] = rawjson.raw(model)
        if self._prompt:
            self.dialect.inject(fields, self._prompt, replace=self._replace, joined=joined)
        return fields
