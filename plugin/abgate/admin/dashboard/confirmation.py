"""The fields of every confirmation form, which keep a stale page from acting on a changed test."""

from dataclasses import replace
from functools import partial

from abgate.admin.operation import Name
from abgate.admin.roles import Person
from abgate.admin.writes import WriteAtRevision
from abgate.errors import ConflictError
from abgate.rollout.intent import Intent
from abgate.traffic.snapshot import Snapshot


class ConfirmationForm(WriteAtRevision, frozen=True, kw_only=True):
    """`revision` and `promoted` are the test's, as the page showed them."""

    promoted: Name | None = None

    def intent_about(self, experiment: str, person: Person) -> Intent:
        check = partial(self.check_promotion, experiment) if self.revision else None
        return replace(self.intent(person), precondition=check)

    def check_promotion(self, experiment: str, snapshot: Snapshot) -> None:
        now = snapshot.promotions.get(experiment)
        if now and now.variant != self.promoted:
            raise stale_page_error(f"{now.actor} promoted {now.variant}")
        if not now and self.promoted:
            raise stale_page_error(f"the promotion of {self.promoted} ended")


def stale_page_error(change: str) -> ConflictError:
    return ConflictError(
        f"nothing was changed, because {change} after this page was opened; look at it again"
    )


def promoted_in(snapshot: Snapshot, experiment: str) -> str | None:
    promotion = snapshot.promotions.get(experiment)
    return promotion.variant if promotion else None
