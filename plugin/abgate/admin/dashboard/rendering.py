"""Pages, files and redirects as HTTP responses, each with the headers that keep it safe."""

from collections.abc import AsyncIterator, Iterator
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from urllib.parse import urlencode

from aiohttp import hdrs, web

from abgate import numbers
from abgate.admin.dashboard import labels
from abgate.admin.dashboard.responses import Download, Redirect, View
from abgate.admin.dashboard.visit import Form, Visit
from abgate.errors import StoreError
from abgate.fingerprint import fingerprint
from abgate.pacing import off_loop_batches
from abgate.reports.pages import STATIC, digest, environment

_HERE = Path(__file__).parent
_TYPES = {".css": "text/css", ".js": "text/javascript"}
_PIECES_AT_ONCE = 1000


class Renderer:
    def __init__(self, root: str) -> None:
        self._root = root
        files = [file for folder in (STATIC, _HERE / "static") for file in sorted(folder.iterdir())]
        texts = {file.name: file.read_text(encoding="utf-8") for file in files if file.suffix in _TYPES}
        folder = f"static/{fingerprint(texts)}"  # so that browsers may keep them until they change
        self._static_url = f"{root}/{folder}"
        self._files = {f"{self._static_url}/{name}": text for name, text in texts.items()}
        self._pages = environment([_HERE / "templates"])
        self._pages.globals.update(url=self.url, say=labels)
        self._pages.filters["moment"] = lambda seconds: datetime.fromtimestamp(seconds, UTC)
        self._pages.filters["share"] = numbers.share
        self._pages.filters["sentence"] = lambda text: text[:1].upper() + text[1:]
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
        given = urlencode({name: value for name, value in query.items() if value is not None}, doseq=True)
        return self._root + (page and f"/{page}") + (given and f"?{given}")

    async def respond(
        self, request: web.Request, answer: View | Redirect | Download, visit: Visit
    ) -> web.StreamResponse:
        if isinstance(answer, Redirect):
            return self.redirect(answer)
        if isinstance(answer, Download):
            saved_as = {"Content-Disposition": f'attachment; filename="{answer.file_name}"'}
            return await self._stream(request, answer.text, answer.content_type, saved_as)
        if answer.is_long:
            return await self._stream(request, _in_batches(self._pieces(answer, visit)), "text/html", {})
        return self.page(answer, visit)

    def page(self, view: View, visit: Visit | None, status: int = 200) -> web.Response:
        return self._html("".join(self._pieces(view, visit)), status)

    def problem(self, status: int, message: str, visit: Visit | None) -> web.Response:
        return self.page(View("problem.html", {"status": status, "message": message}), visit, status)

    def sign_in(self, next_page: str, *, typed: str = "", refused: bool = False) -> web.Response:
        """It holds its styles inline, so that not even a static file is served without a token."""
        page = self._pages.get_template("sign_in.html").render(next=next_page, typed=typed, refused=refused)
        response = self._html(page, 401)
        response.headers[hdrs.WWW_AUTHENTICATE] = "Bearer"
        return response

    def redirect(self, to: Redirect) -> web.Response:
        return web.Response(status=303, headers={**self._headers, "Location": self.url(to.page, **to.query)})

    def static_addresses(self) -> list[str]:
        return list(self._files)

    async def static(self, address: str, request: web.Request) -> web.Response:
        headers = {**self._headers, "Cache-Control": "private, max-age=31536000, immutable"}
        content_type = _TYPES[Path(address).suffix]
        return web.Response(text=self._files[address], content_type=content_type, headers=headers)

    def _pieces(self, view: View, visit: Visit | None) -> Iterator[str]:
        about = visit.context() if visit else {"person": None, "form": Form()}
        return self._pages.get_template(view.template).generate(
            view.context, **about, static_url=self._static_url
        )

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
            except StoreError:  # the headers are sent, so abort: a partial file must not look complete
                if request.transport:
                    request.transport.abort()
        return response


async def _in_batches(pieces: Iterator[str]) -> AsyncIterator[str]:
    async for batch in off_loop_batches(pieces, _PIECES_AT_ONCE):
        yield "".join(batch)


def _encoded(text: str) -> bytes:
    return text.encode(errors="replace")  # JSON can carry half of a surrogate pair
