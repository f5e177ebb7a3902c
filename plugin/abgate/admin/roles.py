"""What each role may do. The API and the pages both ask here."""

from dataclasses import dataclass
from typing import Literal, get_args

from abgate.config.settings import AdminRole
from abgate.errors import ForbiddenError

Permission = Literal["read", "write_prompts", "run_evals", "move_traffic", "send_feedback"]

_ROLES: tuple[AdminRole, ...] = get_args(AdminRole)  # each may do all that those before it may
REQUIRED_ROLE: dict[Permission, AdminRole] = {
    "read": "viewer",
    "write_prompts": "editor",  # and try them
    "run_evals": "editor",
    "move_traffic": "operator",
    "send_feedback": "operator",  # and outcomes: both are evidence that can promote a variant
}


@dataclass(frozen=True)
class Person:
    """Whoever holds a token. The name is the actor of their events."""

    name: str
    role: AdminRole

    def may(self, permission: Permission) -> bool:
        return _ROLES.index(self.role) >= _ROLES.index(REQUIRED_ROLE[permission])

    def require(self, permission: Permission) -> None:
        if not self.may(permission):
            raise ForbiddenError(
                f"this needs the role {REQUIRED_ROLE[permission]}, and {self.name!r} has the role {self.role}"
            )
