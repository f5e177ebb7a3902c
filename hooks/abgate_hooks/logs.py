"""Keeping callers' bytes out of aiohttp's own log."""

import logging

from aiohttp import web
from aiohttp.http import HttpProcessingError
from aiohttp.log import server_logger


def hide_malformed_requests() -> None:
    """aiohttp's parser quotes the bytes that it cannot read, which may be a key or a user's prompt."""
    server_logger.addFilter(_without_the_bytes)


def _without_the_bytes(record: logging.LogRecord) -> bool:
    error = record.exc_info[1] if record.exc_info else None
    if isinstance(error, HttpProcessingError | web.RequestPayloadError):
        record.msg, record.args = "A request was not valid HTTP (%s)", (type(error).__name__,)
        record.exc_info = record.exc_text = None
    return True
