"""What a handler can ask for, by naming it as a parameter."""

from collections.abc import Callable
from typing import Any

from abgate.runtime.process import Runtime

# Each is looked up for every request, since a reload or a change replaces the frozen ones.
SERVICES: dict[str, Callable[[Runtime], Any]] = {
    "snapshot": lambda runtime: runtime.snapshot,
    "rollout": lambda runtime: runtime.rollout,
    "catalog": lambda runtime: runtime.catalog,
    "config": lambda runtime: runtime.config,
    "database": lambda runtime: runtime.database,
    "writer": lambda runtime: runtime.writer,
    "inbox": lambda runtime: runtime.inbox,
    "runs": lambda runtime: runtime.runs,
    "playground": lambda runtime: runtime.playground,
}
