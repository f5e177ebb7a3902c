"""Who asks for a change, why, and what they were looking at."""

from collections.abc import Callable
from dataclasses import dataclass

from abgate.traffic.snapshot import Snapshot


@dataclass(frozen=True)
class Intent:
    """`revision` and `precondition` are checked under the write lock. A stale one raises ConflictError."""

    actor: str
    reason: str = ""
    revision: str | None = None  # of the test that the change is about
    precondition: Callable[[Snapshot], None] | None = None
