"""An error that the gateway itself gives to a caller."""

from collections.abc import Mapping

from aiohttp import web


class Rejection(Exception):
    """Raise it in a pre-route hook, or in an exchange, to answer with an error in the caller's dialect."""

    def __init__(
        self, status: int, message: str, *, code: str = "invalid_request", headers: Mapping[str, str] = {}
    ) -> None:
        super().__init__(message)
        self.status = status
        self.code = code
        self.headers = headers


class JsonError(web.HTTPException):
    """An error of any status that aiohttp sends as it is raised."""

    def __init__(self, status: int, body: bytes, headers: Mapping[str, str]) -> None:
        self.status_code = status
        super().__init__(headers=headers, text=body.decode(), content_type="application/json")
