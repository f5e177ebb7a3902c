"""From stored evidence to a verdict, and from a verdict to a promotion."""

from abgate.control.core import Control
from abgate.decide.promotion import Decision
from abgate.traffic.plan import PlannedTest


async def current_revisions(control: Control, test: PlannedTest) -> list[str]:
    return [test.revision]


async def evaluate(control: Control, name: str) -> Decision:
    raise NotImplementedError


async def promote_if_due(control: Control, name: str) -> Decision:
    raise NotImplementedError
