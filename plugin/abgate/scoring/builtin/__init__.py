"""The built-in scorers."""

from types import MappingProxyType

from abgate.scoring.builtin import judge, structured, text
from abgate.scoring.protocol import Scorer

BUILT_IN = MappingProxyType(
    {
        value.name: value
        for module in (text, structured, judge)
        for value in vars(module).values()
        if isinstance(value, Scorer)
    }
)
