"""Runtime state: overrides, promotions and pauses, with the events that changed them."""

from collections.abc import Sequence
from time import time
from typing import Literal

import msgspec
from msgspec import Struct, field
from msgspec.structs import astuple

from abgate.store.database import Reader, Transaction, as_json
from abgate.store.pages import Page, Paging, read_page

EventKind = Literal[
    "override_set",
    "override_cleared",
    "promotion",
    "rollback",
    "promotion_ended",
    "pause",
    "resume",
    "pause_ended",
    "reload",
]


class Ruling(Struct, frozen=True):
    """A promotion or a pause. It holds only while the config still gives the same `basis`."""

    experiment: str
    variant: str
    actor: str
    reason: str
    basis: str
    created_at: float = field(default_factory=time)


class State(Struct):
    overrides: dict[str, str] = {}
    promotions: list[Ruling] = []
    pauses: list[Ruling] = []
    rolled_back: set[str] = set()  # the revisions that are never again promoted automatically
    resumed: dict[str, set[str]] = {}  # by revision, the variants that were resumed by hand
    reloads: int = 0  # when it rises, every process reads its config again


class Event(Struct, frozen=True):
    """`actor` is admin, auto_promotion, guardrail, config or signal."""

    kind: EventKind
    actor: str
    reason: str
    experiment: str | None = None
    variant: str | None = None
    prompt_name: str | None = None
    version: str | None = None
    created_at: float = field(default_factory=time)
    id: int = 0

    def __str__(self) -> str:
        subject = "/".join(filter(None, (self.experiment, self.variant, self.prompt_name, self.version)))
        return f"{self.kind}{f' of {subject}' if subject else ''} by {self.actor}: {self.reason}"


async def read_generation(reader: Reader) -> int:
    return int(await reader.fetch_value("SELECT generation FROM abgate_state"))


async def read_salt(reader: Reader) -> bytes:
    return bytes.fromhex(await reader.fetch_value("SELECT salt FROM abgate_state"))


async def read_state(reader: Reader) -> tuple[int, State]:
    ((generation, state),) = await reader.fetch("SELECT generation, state FROM abgate_state")
    return generation, msgspec.json.decode(state, type=State)


async def write_state(
    transaction: Transaction, generation: int, state: State, events: Sequence[Event]
) -> None:
    await transaction.execute(
        "UPDATE abgate_state SET generation = $1, state = $2", generation, as_json(state)
    )
    await transaction.insert(
        "ai_events", Event.__struct_fields__[:-1], [astuple(event)[:-1] for event in events]
    )


async def read_events(reader: Reader, paging: Paging) -> Page[Event]:
    return await read_page(reader, Event, "ai_events", paging)
