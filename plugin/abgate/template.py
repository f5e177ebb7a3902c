"""`{{name}}` variables, in prompts, eval inputs and expected values.

A name that is one word, in any script, must have a value. Anything else between double braces, such as
`{{user-name}}`, is filled if it has one and is otherwise plain text, as an example of a template would be.
"""

import re
from collections import Counter
from collections.abc import Mapping

from abgate.errors import InputError

_PLACEHOLDER = re.compile(r"\{\{([^{}\n]{1,200})\}\}")
_WORD = re.compile(r"[^\W\d]\w*")


def placeholders(text: str) -> list[str]:
    """All that `text` has between double braces, each once, in order."""
    return list(uses(text))


def uses(text: str) -> Counter[str]:
    """How often `text` has each of its placeholders."""
    return Counter(name.strip(" ") for name in _PLACEHOLDER.findall(text))


def braced(name: str) -> str:
    return "{{" + name + "}}"


def variables(text: str) -> list[str]:
    """The names that `text` cannot do without, each once, in order."""
    return [name for name in placeholders(text) if _is_word(name)]


def fill(text: str, values: Mapping[str, str]) -> str:
    """Fill every variable in one pass, so that a value is never itself read as a template."""

    def value(found: re.Match[str]) -> str:
        name = found[1].strip(" ")
        if name not in values and _is_word(name):
            raise InputError(f"the variable {name!r} has no value")
        return values.get(name, found[0])

    return _PLACEHOLDER.sub(value, text)


def is_name(placeholder: str) -> bool:
    """Whether it reads as a name, like `user-name` or `Ticket text`, and not as a piece of JSON or code."""
    return all(part and _is_word(f"_{part}") for part in re.split("[-. ]", placeholder))


def _is_word(name: str) -> bool:
    """An identifier may hold the vowel signs of scripts such as Hindi and Thai, which are not in `\\w`."""
    return name.isidentifier() or bool(_WORD.fullmatch(name))
