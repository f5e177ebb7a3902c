"""`{{name}}` variables, in prompts, eval inputs and expected values."""

import re
from collections.abc import Mapping

from abgate.errors import InputError

_VARIABLE = re.compile(r"\{\{ *([^\W\d]\w*) *\}\}")


def variables(text: str) -> list[str]:
    """The names that `text` asks for, each once, in order."""
    return list(dict.fromkeys(_VARIABLE.findall(text)))


def fill(text: str, values: Mapping[str, str]) -> str:
    """Fill every variable in one pass, so that a value is never itself read as a template."""
    try:
        return _VARIABLE.sub(lambda found: values[found[1]], text)
    except KeyError as missing:
        raise InputError(f"the variable {missing} has no value") from None
