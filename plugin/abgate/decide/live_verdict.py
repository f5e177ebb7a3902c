"""What a live verdict is made of."""

from typing import Literal

from msgspec import Struct

LiveStatus = Literal["collecting", "winner", "no_difference", "control_stays", "untrusted"]


class Savings(Struct, frozen=True):
    """What `variant` saves against the control: US dollars, or milliseconds of a unit's mean latency.

    `per_month` is for all of the test's present traffic, and is given for cost only.
    """

    variant: str
    saves: Literal["cost", "latency"]
    share: float | None
    per_unit: float
    interval: tuple[float, float] | None
    per_month: float | None


class LiveVerdict(Struct, frozen=True):
    """`growth` is the factor by which the units must grow to settle it: 1 once it is settled.

    With a winner, `fewest_units` is the smallest arm that it met, `lead` is its lead over the runner-up
    (None under a goal), and `hold` is a reason why it should not be promoted automatically yet.
    """

    status: LiveStatus
    reason: str
    winner: str | None = None
    growth: float | None = None
    savings: Savings | None = None
    lead: float | None = None
    fewest_units: int = 0
    hold: str | None = None

    @property
    def sample_ratio_ok(self) -> bool:
        return self.status != "untrusted"
