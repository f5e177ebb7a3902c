"""Posting stored events to the config's webhooks, each from a task of its own."""

import asyncio
import logging
from collections.abc import Sequence
from time import time
from typing import get_args

from aiohttp import ClientError, ClientSession, ClientTimeout, DummyCookieJar
from prometheus_client import CollectorRegistry, Counter

from abgate.config.settings import EventKind, Webhook
from abgate.evidence.metrics import DAY
from abgate.fingerprint import fingerprint
from abgate.rollout.core import Rollout
from abgate.store import webhooks
from abgate.store.state import Event, read_event
from abgate.tasks import Tasks, repeat
from abgate.traffic.snapshot import Snapshot
from abgate.webhooks.announcements import announce
from abgate.webhooks.message import body_of, headers_for

GIVE_UP_SECONDS = DAY
_ATTEMPT_SECONDS = 15
_LONGEST_WAIT_SECONDS = 300
_POLL_SECONDS = 0.5
_LOOK_SECONDS = 1.0

log = logging.getLogger("abgate.webhooks")


class Webhooks:
    """It follows the config's list of webhooks, and does nothing while that is empty."""

    def __init__(self, rollout: Rollout, registry: CollectorRegistry) -> None:
        self._rollout = rollout
        self._attempts = Counter(
            "abgate_webhook_deliveries_total",
            "Attempts to deliver an event.",
            ("webhook", "result"),
            registry=registry,
        )
        self._webhooks = rollout.config.experiments.webhooks
        self._since = time()
        self._changed = asyncio.Event()
        rollout.on_snapshot.append(self._on_snapshot)

    def _on_snapshot(self, snapshot: Snapshot) -> None:
        if (configured := snapshot.catalog.config.experiments.webhooks) != self._webhooks:
            self._webhooks, self._since = configured, time()
            self._changed.set()

    async def run(self) -> None:
        while True:
            self._changed.clear()
            tasks = Tasks()
            try:
                self._start(self._webhooks, tasks)
                await self._changed.wait()
            finally:
                await tasks.close()

    def _start(self, configured: Sequence[Webhook], tasks: Tasks) -> None:
        rollout = self._rollout
        senders = [
            _Sender(rollout, webhook, str(place), self._attempts, self._since)
            for place, webhook in enumerate(configured)
        ]
        tasks.spawn(webhooks.keep_only(rollout.database, [sender.receiver for sender in senders]))
        for sender in senders:
            tasks.spawn(repeat(_POLL_SECONDS, sender.send_due))
        if kinds := {kind for webhook in configured for kind in webhook.events or get_args(EventKind)}:
            tasks.spawn(repeat(_LOOK_SECONDS, lambda: announce(rollout.database, rollout.snapshot, kinds)))


class _Sender:
    """An address is a secret, so logs and metrics use the webhook's `place` in the config."""

    def __init__(
        self, rollout: Rollout, webhook: Webhook, place: str, attempts: Counter, since: float
    ) -> None:
        self.receiver = fingerprint(webhook.url)
        self._database, self._process = rollout.database, rollout.writer.process
        self._webhook, self._place, self._since = webhook, place, since
        self._attempts = {result: attempts.labels(place, result) for result in ("sent", "failed", "given_up")}

    async def send_due(self) -> None:
        if not await webhooks.has_work(self._database, self.receiver, self._process):
            return
        async with self._database.write() as transaction:
            due = await webhooks.take_due(
                transaction, self.receiver, self._process, since=self._since, kinds=self._webhook.events
            )
        for delivery in due:
            event = await read_event(self._database, delivery.event_id)
            retry_at = await self._attempt(event, delivery.failures)
            async with self._database.write() as transaction:
                await webhooks.record_attempt(transaction, self.receiver, event.id, retry_at=retry_at)

    async def _attempt(self, event: Event, failures: int) -> float | None:
        """Returns when to try again, if at all."""
        if (failure := await self._post(event)) is None:
            self._attempts["sent"].inc()
            return None
        if time() - event.created_at > GIVE_UP_SECONDS:
            self._attempts["given_up"].inc()
            log.error("Gave up on sending event %d to webhook %s: %s", event.id, self._place, failure)
            return None
        self._attempts["failed"].inc()
        if not failures:
            log.warning("Event %d will be sent to webhook %s again: %s", event.id, self._place, failure)
        return time() + min(1 << failures, _LONGEST_WAIT_SECONDS)

    async def _post(self, event: Event) -> str | None:
        """Returns what went wrong. An error's own message would hold the address."""
        body = body_of(event)
        headers = headers_for(event, body, self._webhook.secret)
        timeout = ClientTimeout(total=_ATTEMPT_SECONDS)
        try:
            async with (
                ClientSession(timeout=timeout, cookie_jar=DummyCookieJar(), trust_env=True) as session,
                session.post(
                    self._webhook.url, data=body, headers=headers, allow_redirects=False
                ) as response,
            ):
                return None if 200 <= response.status < 300 else f"status {response.status}"
        except (ClientError, OSError, ValueError) as error:
            return type(error).__name__
