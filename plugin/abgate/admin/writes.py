"""What every write takes besides its own fields."""

from typing import Annotated

from msgspec import Meta, Struct

from abgate.admin.operation import Name
from abgate.admin.roles import Person
from abgate.rollout.intent import Intent

MAX_REASON = 2000
Reason = Annotated[str, Meta(max_length=MAX_REASON)]


class Write(Struct, frozen=True, kw_only=True):
    """The event keeps the `reason`."""

    reason: Reason | None = None

    def intent(self, person: Person) -> Intent:
        return Intent(person.name, self.reason or "")


class WriteAtRevision(Write, frozen=True, kw_only=True):
    """If `revision` is no longer the test's, the answer is 409 and nothing changes."""

    revision: Name | None = None

    def intent(self, person: Person) -> Intent:
        return Intent(person.name, self.reason or "", self.revision)
