"""A test's recent activity: the guardrails' sliding window, and the traffic rate."""

from typing import NamedTuple, Protocol

from msgspec import Struct, field

from abgate.evidence.metrics import COST, DAY, ERRORS, LATENCY, UNANSWERED
from abgate.evidence.moments import Moments

BLOCK_UNITS = 20  # of each variant, after which a block is closed
MAX_BLOCK_UNITS = 400  # of all variants, so that a rare one does not keep it open
MAX_BLOCKS = 11  # ten closed blocks, and the open one
_TRAFFIC_DAYS = 7

REQUEST_MEASURES = (ERRORS, UNANSWERED, LATENCY, COST)
RequestValues = tuple[float | None, float | None, float | None, float | None]


class EndedRequest(Protocol):
    @property
    def outcome(self) -> str: ...
    @property
    def latency_ms(self) -> float: ...
    @property
    def cost(self) -> float | None: ...


def request_values(row: EndedRequest) -> RequestValues:
    """A request's value in each of REQUEST_MEASURES, or None where it has none."""
    if row.outcome == "ok":
        return 0.0, 0.0, row.latency_ms, row.cost
    if row.outcome == "aborted":  # its latency counts, or a variant that hangs would not look slow
        return None, 1.0, row.latency_ms, row.cost
    return 1.0, 1.0, None, row.cost


class Reading(Struct, frozen=True, array_like=True, gc=False):
    """What a unit added to a block of the window for this role, and the costs of its requests so far."""

    role: str
    block: int
    variant: str
    values: RequestValues
    costs: Moments


class Block(Struct, array_like=True):
    number: int
    added: int = 0
    sums: dict[str, list[Moments]] = {}  # by variant, in the order of REQUEST_MEASURES

    def units(self, variant: str) -> int:
        return self.sums[variant][REQUEST_MEASURES.index(UNANSWERED)].n if variant in self.sums else 0


class Window(Struct):
    """The latest request of each recent unit, summed in blocks so that its size does not grow.

    A block covers the same span of time for every variant. They stand oldest first.
    """

    blocks: list[Block] = []
    first_block: int = 0  # those before it were cleared

    def add(self, variant: str, values: RequestValues) -> int:
        """Returns the number of the block that took them."""
        if not self.blocks:
            self.blocks.append(Block(self.first_block))
        elif self.blocks[-1].added % BLOCK_UNITS == 0 and self._is_full(self.blocks[-1]):
            self.blocks = [*self.blocks[1 - MAX_BLOCKS :], Block(self.blocks[-1].number + 1)]
        block = self.blocks[-1]
        block.added += 1
        if variant not in block.sums:
            block.sums[variant] = [Moments() for _ in REQUEST_MEASURES]
        for sums, value in zip(block.sums[variant], values, strict=True):
            if value is not None:
                sums.add(value)
        return block.number

    def remove(self, reading: Reading) -> None:
        """Take out a unit's earlier request, if its block is still there."""
        if self.blocks and (place := reading.block - self.blocks[0].number) >= 0:
            for sums, value in zip(self.blocks[place].sums[reading.variant], reading.values, strict=True):
                sums.replace(Moments.one(value), Moments())

    def clear(self) -> None:
        if self.blocks:
            self.first_block, self.blocks = self.blocks[-1].number + 1, []

    def latest(self, wanted: dict[str, int]) -> dict[str, dict[str, Moments]]:
        """By variant and measure, the sums of the fewest latest blocks that hold the `wanted` units."""
        blocks, missing = [], dict(wanted)
        for block in reversed(self.blocks):
            if max(missing.values()) <= 0:
                break
            blocks.append(block)
            missing = {variant: units - block.units(variant) for variant, units in missing.items()}
        return {
            variant: {
                measure: sum(
                    (each.sums[variant][place] for each in blocks if variant in each.sums), Moments()
                )
                for place, measure in enumerate(REQUEST_MEASURES)
            }
            for variant in wanted
        }

    def _is_full(self, block: Block) -> bool:
        units = [block.units(variant) for variant in {name for each in self.blocks for name in each.sums}]
        return min(units) >= BLOCK_UNITS or sum(units) >= MAX_BLOCK_UNITS


class Period(Struct, array_like=True):
    """The traffic of up to a day. `new_units` came with the `assigned` requests."""

    started_at: float
    requests: int = 0
    assigned: int = 0
    unexposed: int = 0
    new_units: int = 0


class TrafficRate(NamedTuple):
    days: float  # over which it was measured
    requests_per_day: float
    units_per_day: float  # the new units that a test would get at an exposure of 1


class Recent(Struct, omit_defaults=True):
    """`first_at` is when the split got under way, and `last_at` the time of the latest request."""

    first_at: float | None = None
    last_at: float = 0.0
    arrivals: Moments = field(default_factory=Moments)  # the times of the recorded units' first requests
    last_arrival: float = 0.0
    periods: list[Period] = []
    windows: dict[str, Window] = {}  # by role, where the test has guardrails
    resumed_at: float | None = None  # when a variant was last resumed
    at_resume: dict[str, dict[str, Moments]] = {}  # each variant's measures at that time

    def window(self, role: str) -> Window:
        if role not in self.windows:
            self.windows[role] = Window()
        return self.windows[role]

    def period(self, earliest: float, latest: float) -> Period:
        """The one in which to count requests that began between these times."""
        self.last_at = max(latest, self.last_at)
        if not self.periods or earliest >= self.periods[-1].started_at + DAY:
            kept = [each for each in self.periods if each.started_at >= earliest - _TRAFFIC_DAYS * DAY]
            self.periods = [*kept, Period(earliest)]
        return self.periods[-1]

    def note_arrival(self, at: float) -> None:
        self.arrivals.add(at)
        self.last_arrival = max(at, self.last_arrival)

    @property
    def cost_horizon(self) -> float:
        """For how long a unit's cost adds up after a promotion: half the mean age of the split's units.

        Without an end, the totals of returning units would outgrow the control's, which stand still.
        """
        return max(0, self.last_arrival - (self.arrivals.mean or 0)) / 2

    def traffic_rate(self) -> TrafficRate | None:
        """Over the week before the latest request."""
        if not self.periods or (days := (self.last_at - self.periods[0].started_at) / DAY) <= 0:
            return None
        requests = sum(each.requests for each in self.periods)
        assigned = sum(each.assigned for each in self.periods)
        unexposed = sum(each.unexposed for each in self.periods)
        new_units = sum(each.new_units for each in self.periods)
        return TrafficRate(days, requests / days, new_units * (1 + unexposed / max(assigned, 1)) / days)
