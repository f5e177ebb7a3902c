"""Pages, files and redirects as HTTP responses, each with the headers that keep it safe."""

from collections.abc import AsyncIterator, Iterator
from contextlib import suppress
from datetime import UTC, datetime
from itertools import islice
from pathlib import Path
from urllib.parse import urlencode

from aiohttp import hdrs, web

from abgate.admin.dashboard import wording
from abgate.admin.dashboard.answers import Download, Redirect, View
from abgate.errors import StoreError
from abgate.fingerprint import fingerprint
from abgate.pacing import paced
from abgate.reports.pages import STATIC, digest, environment
from abgate.scoring.isolation import in_thread

_HERE = Path(__file__).parent
_TYPES = {".css": "text/css", ".js": "text/javascript"}
_PIECES_AT_ONCE = 1000


class Renderer:
    def __init__(self, root: str) -> None:
        self._root = root
        files = [file for folder in (STATIC, _HERE / "static") for file in sorted(folder.iterdir())]
        texts = {file.name: file.read_text(encoding="utf-8") for file in files if file.suffix in _TYPES}
        folder = f"static/{fingerprint(texts)}"  # so that browsers may keep them until they change
        self._files = {f"{folder}/{name}": text for name, text in texts.items()}
        self._static_url = f"{root}/{folder}"
        self._pages = environment([_HERE / "templates"])
        self._pages.globals.update(url=self.url, say=wording)
        self._pages.filters["moment"] = lambda seconds: datetime.fromtimestamp(seconds, UTC)
        for name in self._pages.list_templates():
            self._pages.get_template(name)
        self._headers = {
            "Content-Security-Policy": (
                f"default-src 'none'; style-src 'self' {digest('abgate.css')}; script-src 'self'; "
                "connect-src 'self'; img-src data:; form-action 'self'; base-uri 'none'; "
                "frame-ancestors 'none'"
            ),
            "Cache-Control": "no-store",
            "Referrer-Policy": "same-origin",
            "X-Content-Type-Options": "nosniff",
        }

    def url(self, page: str = "", /, **query: object) -> str:
        given = urlencode({name: value for name, value in query.items() if value is not None})
        return self._root + (page and f"/{page}") + (given and f"?{given}")

    async def respond(
        self, request: web.Request, answer: View | Redirect | Download, csrf: str | None
    ) -> web.StreamResponse:
        if isinstance(answer, Redirect):
            return self.redirect(answer)
        if isinstance(answer, Download):
            saved_as = {"Content-Disposition": f'attachment; filename="{answer.file_name}"'}
            return await self._stream(request, answer.text, "text/csv", saved_as)
        if answer.is_long:
            return await self._stream(request, _in_batches(self._pieces(answer, csrf)), "text/html", {})
        return self._html("".join(self._pieces(answer, csrf)), 200)

    def problem(self, status: int, message: str, csrf: str | None) -> web.Response:
        view = View("problem.html", {"status": status, "message": message})
        return self._html("".join(self._pieces(view, csrf)), status)

    def sign_in(self, next_page: str, *, refused: bool) -> web.Response:
        """It holds its styles inline, so that not even a static file is served without the token."""
        page = self._pages.get_template("sign_in.html").render(next=next_page, refused=refused)
        response = self._html(page, 401)
        response.headers[hdrs.WWW_AUTHENTICATE] = "Bearer"
        return response

    def redirect(self, to: Redirect) -> web.Response:
        return web.Response(status=303, headers={**self._headers, "Location": self.url(to.page, **to.query)})

    def static(self, path: str) -> web.Response | None:
        if path not in self._files:
            return None
        headers = {**self._headers, "Cache-Control": "private, max-age=31536000, immutable"}
        return web.Response(text=self._files[path], content_type=_TYPES[Path(path).suffix], headers=headers)

    def _pieces(self, view: View, csrf: str | None) -> Iterator[str]:
        template = self._pages.get_template(view.template)
        return template.generate(view.context, csrf=csrf, static_url=self._static_url)

    def _html(self, page: str, status: int) -> web.Response:
        return web.Response(
            status=status,
            body=_encoded(page),
            content_type="text/html",
            charset="utf-8",
            headers=self._headers,
        )

    async def _stream(
        self, request: web.Request, text: AsyncIterator[str], content_type: str, headers: dict[str, str]
    ) -> web.StreamResponse:
        response = web.StreamResponse(headers=self._headers | headers)
        response.content_type, response.charset = content_type, "utf-8"
        if request.method == hdrs.METH_HEAD:
            return response
        with suppress(ConnectionError):
            await response.prepare(request)
            try:
                async for piece in text:
                    await response.write(_encoded(piece))
            except StoreError:  # too late for a page, and half a file must not pass for the whole
                if request.transport:
                    request.transport.abort()
        return response


async def _in_batches(pieces: Iterator[str]) -> AsyncIterator[str]:
    while batch := await in_thread(lambda: list(paced(islice(pieces, _PIECES_AT_ONCE)))):
        yield "".join(batch)


def _encoded(text: str) -> bytes:
    return text.encode(errors="replace")  # JSON can carry half of a surrogate pair
