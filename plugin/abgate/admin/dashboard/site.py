"""From HTTP to a page's handler and back: who may ask, and how a mistake is shown."""

from collections.abc import Mapping
from contextlib import suppress
from urllib.parse import parse_qsl

import msgspec
from aiohttp import hdrs, web

from abgate.admin.auth import AdminToken, matches
from abgate.admin.dashboard import ab_tests, evals, prompts, records, session
from abgate.admin.dashboard.answers import Download, Redirect, View
from abgate.admin.dashboard.rendering import Renderer
from abgate.admin.operation import FAILURES
from abgate.errors import ForbiddenError, InputError, NotFoundError, StoreError
from abgate.rollout.runtime import Runtime
from abgate_hooks import Rejection
from abgate_hooks.headers import presented_key
from abgate_hooks.limits import Limits

# Names travel in the query, never in the path, where a browser would rewrite a name such as "..".
PAGES = {
    (each.method, each.path): each
    for module in (ab_tests, prompts, evals, records)
    for each in module.pages.all
}
_MOST_FIELDS = 20


class Site:
    def __init__(self, runtime: Runtime, token: AdminToken, limits: Limits, *, root: str) -> None:
        self._runtime = runtime
        self._token = token
        self._limits = limits
        self._root = root
        self._renderer = Renderer(root)

    async def serve(self, request: web.Request) -> web.StreamResponse:
        path, token = request.match_info.get("path", ""), self._token.of(self._runtime.config)
        cookie = request.cookies.get(session.COOKIE, "")
        csrf = session.csrf_token(cookie, token) if session.is_valid(cookie, token) else None
        has_token = matches(presented_key(request.headers), token)
        if (request.method, path) == (hdrs.METH_POST, "sign-in"):
            return await self._sign_in(request, token)
        if not (csrf or has_token):
            wanted = f"{path}?{request.rel_url.raw_query_string}" if request.method == hdrs.METH_GET else ""
            return self._renderer.sign_in(wanted, refused=False)
        try:
            if request.method != hdrs.METH_POST:
                return await self._answer(request, path, request.query, csrf)
            form = await self._form(request)
            # A proxy that adds the token to every request makes it as easy to borrow as a cookie.
            is_foreign = request.headers.get("Sec-Fetch-Site") in ("cross-site", "same-site")
            if is_foreign or not (has_token or matches(form.get("csrf", ""), csrf)):
                raise ForbiddenError("this form is not from your present sign-in; open its page again")
            return self._sign_out() if path == "sign-out" else await self._answer(request, path, form, csrf)
        except Rejection as rejection:
            return self._renderer.problem(rejection.status, str(rejection), csrf)
        except (InputError, StoreError) as error:
            status = next(status for kind, status, _ in FAILURES if isinstance(error, kind))
            return self._renderer.problem(status, str(error), csrf)

    async def _answer(
        self, request: web.Request, path: str, fields: Mapping[str, str], csrf: str | None
    ) -> web.StreamResponse:
        method = hdrs.METH_GET if request.method == hdrs.METH_HEAD else request.method
        if method == hdrs.METH_GET and (file := self._renderer.static(path)) is not None:
            return file
        if not (page := PAGES.get((method, path))):
            raise NotFoundError("there is no page at this address")
        filled = {name: value for name, value in fields.items() if value}
        try:
            given = [msgspec.convert(filled, page.takes, strict=False)] if page.takes else []
        except msgspec.ValidationError as error:
            raise InputError(f"the address or the form is not right: {error}") from None
        answer: View | Redirect | Download = await page.handler(self._runtime, *given)
        return await self._renderer.respond(request, answer, csrf)

    async def _form(self, request: web.Request) -> dict[str, str]:
        body = await self._limits.read_body(request)
        try:
            return dict(parse_qsl(body.decode(), max_num_fields=_MOST_FIELDS))
        except ValueError:
            raise Rejection(400, "The request's body is not a form.") from None

    async def _sign_in(self, request: web.Request, token: str) -> web.Response:
        form: dict[str, str] = {}
        with suppress(Rejection):
            form = await self._form(request)
        if not matches(form.get("token", "").strip(), token):
            return self._renderer.sign_in(form.get("next", ""), refused=True)
        # The address is built anew from a page of our own, so it cannot lead elsewhere.
        page, _, query = form.get("next", "").partition("?")
        is_page = (hdrs.METH_GET, page) in PAGES
        response = self._renderer.redirect(
            Redirect(page, dict(parse_qsl(query))) if is_page else Redirect("")
        )
        response.set_cookie(
            session.COOKIE,
            session.new_session(token),
            max_age=session.LIFETIME,
            path=self._root,
            secure=_is_https(request),
            httponly=True,
            samesite="Lax",  # so that a link in a chat opens; no GET changes anything
        )
        return response

    def _sign_out(self) -> web.Response:
        response = self._renderer.redirect(Redirect(""))
        response.del_cookie(session.COOKIE, path=self._root)
        return response


def _is_https(request: web.Request) -> bool:
    """Any of these may be believed, since a false claim only makes the claimant's own cookie stricter."""
    claims = [request.scheme, request.headers.get(hdrs.ORIGIN, "")]
    claims += [request.headers.get(hdrs.X_FORWARDED_PROTO, "")]
    claims += [hop.get("proto", "") for hop in request.forwarded]
    return any(claim.lower().startswith("https") for claim in claims)
