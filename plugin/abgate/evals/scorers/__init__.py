"""The built-in scorers."""

from types import MappingProxyType

from abgate.evals.scorers import judge, structured, text
from abgate.evals.scoring import Scorer

BUILT_IN = MappingProxyType(
    {
        value.name: value
        for module in (text, structured, judge)
        for value in vars(module).values()
        if isinstance(value, Scorer)
    }
)
