"""Checks of the webhooks. No message shows an address or a secret."""

from base64 import b64decode
from collections.abc import Sequence

from yarl import URL

from abgate.config.gateway_checks import check_unique
from abgate.config.problems import Findings
from abgate.config.settings import EXPERIMENTS, Webhook


def check_webhooks(webhooks: Sequence[Webhook], findings: Findings) -> None:
    key = (*EXPERIMENTS, "webhooks")
    check_unique(findings, key, "url", (webhook.url for webhook in webhooks))
    for index, webhook in enumerate(webhooks):
        if not _is_http(webhook.url):
            findings.add((*key, index, "url"), "must be an http:// or https:// address")
        if webhook.secret and not signing_key(webhook.secret):
            message = "must be whsec_ and then base64; make one with: echo whsec_$(openssl rand -base64 32)"
            findings.add((*key, index, "secret"), message)


def signing_key(secret: str) -> bytes:
    """Empty if it is not base64. Standard Webhooks' libraries need neither the prefix nor the padding."""
    encoded = secret.removeprefix("whsec_").rstrip("=")
    try:
        return b64decode(encoded + "=" * (-len(encoded) % 4), validate=True)
    except ValueError:
        return b""


def _is_http(address: str) -> bool:
    try:
        url = URL(address)
    except ValueError:
        return False
    return url.scheme in ("http", "https") and bool(url.host)
