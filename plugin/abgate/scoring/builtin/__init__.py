"""The built-in scorers."""

from types import MappingProxyType

from abgate.scoring.builtin import judge, schema, structured, text, tools
from abgate.scoring.protocol import Scorer

BUILT_IN = MappingProxyType(
    {
        value.name: value
        for module in (text, structured, schema, tools, judge)
        for value in vars(module).values()
        if isinstance(value, Scorer)
    }
)
