"""An event as the body and headers of a POST, signed as the Standard Webhooks specification says."""

import hmac
import html
import re
from base64 import b64encode
from datetime import UTC, datetime
from time import time

import msgspec

from abgate.config.webhook_checks import signing_key
from abgate.fingerprint import fingerprint
from abgate.store.state import Event

# Where a chat program would see a mention, a channel, an address or a Markdown link.
_LINKABLE = re.compile(r"(?<=[@#])(?=\S)|(?<=:)(?=//)|(?<=\w\.)(?=[^\W\d]{2})|(?<=\])(?=\()")
_ZERO_WIDTH_SPACE = "\u200b"


def body_of(event: Event) -> bytes:
    return msgspec.json.encode(
        {
            **msgspec.to_builtins(event),
            "type": event.kind,
            "timestamp": datetime.fromtimestamp(event.created_at, UTC),
            "text": plain_chat_text(f"abgate: {event}"),
            "mrkdwn": False,
        }
    )


def headers_for(event: Event, body: bytes, secret: str | None) -> dict[str, str]:
    """Every attempt has the same id, and a timestamp of its own."""
    message_id, timestamp = f"msg_{fingerprint(event.id, event.created_at)}", str(int(time()))
    headers = {"Content-Type": "application/json", "webhook-id": message_id, "webhook-timestamp": timestamp}
    if secret:
        signature = hmac.digest(signing_key(secret), f"{message_id}.{timestamp}.".encode() + body, "sha256")
        headers["webhook-signature"] = f"v1,{b64encode(signature).decode()}"
    return headers


def plain_chat_text(text: str) -> str:
    """Slack gives a meaning to &, < and >, and like others it links whatever looks like an address."""
    return html.escape(_LINKABLE.sub(_ZERO_WIDTH_SPACE, text), quote=False)
