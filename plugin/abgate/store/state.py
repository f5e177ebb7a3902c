"""Runtime state: overrides, promotions, pauses and exposures, with the events that changed them."""

from collections.abc import Sequence
from time import time

import msgspec
from msgspec import Struct, field
from msgspec.structs import astuple

from abgate.config.settings import EventKind
from abgate.store.database import Reader, Transaction, as_json
from abgate.store.pages import Page, Paging, read_page, select


class Ruling(Struct, frozen=True):
    """A promotion, a pause or a drop. It is valid while the variant's hash still equals `basis`."""

    experiment: str
    variant: str
    actor: str
    reason: str
    basis: str
    created_at: float = field(default_factory=time)
    revision: str | None = None  # the test's, at that moment
    rivals: list[str] | None = None  # of a promotion: what each other variant with a weight sent then


class RampProgress(Struct, frozen=True):
    experiment: str
    share: float  # not the step's number, which an edit of the steps would give another meaning
    revision: str  # a new revision has no evidence yet, so it restarts the step
    since: float = field(default_factory=time)


class State(Struct):
    overrides: dict[str, str] = {}
    promotions: list[Ruling] = []
    pauses: list[Ruling] = []
    drops: list[Ruling] = []  # oldest first, of every revision
    exposures: dict[str, float] = {}  # by test, the shares that were set by hand
    ramps: dict[str, RampProgress] = {}  # by what the test sends, so that new text starts at the first step
    rolled_back: set[str] = set()  # the revisions that are never again promoted automatically
    resumed: dict[str, set[str]] = {}  # by revision, the variants that were resumed by hand
    reloads: int = 0  # when it rises, every process reads its config again
    definitions: int = 0  # when it rises, every process reads the stored versions and tests again


class Event(Struct, frozen=True):
    """`actor` is a person's name, or the part of abgate that acted, such as guardrail or config."""

    kind: EventKind
    actor: str
    reason: str
    experiment: str | None = None
    variant: str | None = None
    prompt_name: str | None = None
    version: str | None = None
    revision: str | None = None
    change: str | None = None  # what changed, where the kind does not say it all
    evidence: str | None = None  # how the test stood just before
    created_at: float = field(default_factory=time)
    id: int = 0

    def __str__(self) -> str:
        subject = "/".join(filter(None, (self.experiment, self.variant, self.prompt_name, self.version)))
        said = " ".join(f"{self.reason} {self.change or ''}".split())  # one line of a log
        return f"{self.kind}{f' of {subject}' if subject else ''} by {self.actor}: {said}"


async def read_generation(reader: Reader) -> int:
    return int(await reader.fetch_value("SELECT generation FROM abgate_state"))


async def read_salt(reader: Reader) -> bytes:
    return bytes.fromhex(await reader.fetch_value("SELECT salt FROM abgate_state"))


async def read_state(reader: Reader) -> tuple[int, State]:
    ((generation, state),) = await reader.fetch("SELECT generation, state FROM abgate_state")
    return generation, msgspec.json.decode(state, type=State)


async def write_state(transaction: Transaction, generation: int, state: State) -> None:
    await transaction.execute(
        "UPDATE abgate_state SET generation = $1, state = $2", generation, as_json(state)
    )


async def write_events(transaction: Transaction, events: Sequence[Event]) -> None:
    await transaction.insert(
        "ai_events", Event.__struct_fields__[:-1], [astuple(event)[:-1] for event in events]
    )


async def read_events(reader: Reader, paging: Paging) -> Page[Event]:
    return await read_page(reader, Event, "ai_events", paging)


async def read_event(reader: Reader, event_id: int) -> Event:
    (event,) = await select(reader, Event, "ai_events WHERE id = $1", event_id)
    return event
