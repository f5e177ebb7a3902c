"""From HTTP to a page's handler and back: who may ask, and how a mistake is shown."""

from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any
from urllib.parse import parse_qs, parse_qsl, urlencode

from aiohttp import hdrs, web
from msgspec import Struct
from multidict import MultiDict, MultiMapping

from abgate.admin.auth import Tokens, matches
from abgate.admin.dashboard import (
    ab_tests,
    changes,
    end_test,
    evals,
    new_test,
    playground,
    prompts,
    records,
    requests,
)
from abgate.admin.dashboard.rendering import Renderer
from abgate.admin.dashboard.responses import Redirect, View
from abgate.admin.dashboard.session import COOKIE, LIFETIME, Session, new_cookie, read_cookie
from abgate.admin.dashboard.visit import Form, Visit
from abgate.admin.fields import FieldError, build, fields_of, is_list, parse_fields, refuse_unknown
from abgate.admin.operation import Operation, status_of
from abgate.errors import ForbiddenError, InputError, NotFoundError, StoreError
from abgate.pacing import off_loop
from abgate.runtime.process import Runtime
from abgate.store.sign_outs import add_sign_out, is_signed_out
from abgate_hooks import Rejection
from abgate_hooks.headers import presented_key
from abgate_hooks.limits import Limits

_MODULES = (
    ab_tests,
    changes,
    new_test,
    end_test,
    playground,
    prompts,
    evals,
    records,
    requests,
)
# Names travel in the query, never in the path, where a browser would rewrite a name such as "..".
PAGES = [page for module in _MODULES for page in module.pages.all]
_VIEWS = {page.path: page for page in PAGES if page.method == hdrs.METH_GET}

_MAX_FORM = 4 << 20  # a byte of text takes three in a form, and five when the sign-in page carries that form
_MAX_FIELDS = 500
_SEND_AGAIN = "Your sign-in had ended, so nothing was done. Send the form again."
_VISIT = web.RequestKey("visit", Visit)
_SESSION = web.RequestKey("session", Session)
_FIELDS = web.RequestKey("fields", MultiDict[str])


class Site:
    """A form is posted to the address that shows it, so that it can come back with what was typed."""

    def __init__(self, runtime: Runtime, tokens: Tokens, *, root: str) -> None:
        self._runtime = runtime
        self._tokens = tokens
        self._root = root
        self._limits = Limits(_MAX_FORM)
        self._renderer = Renderer(root)
        self._router = web.UrlDispatcher()
        for page in PAGES:
            for path in {self._renderer.url(page.path), f"{root}/{page.path}"}:
                if page.method == hdrs.METH_GET:
                    self._router.add_get(path, partial(self._show, page))
                else:
                    self._router.add_post(path, partial(self._submit, page))
        for address in self._renderer.static_addresses():
            self._router.add_get(address, partial(self._renderer.static, address))
        self._router.add_post(f"{root}/sign-out", self._sign_out)

    async def serve(self, request: web.Request) -> web.StreamResponse:
        path = request.match_info.get("path", "")
        try:
            request[_FIELDS] = await self._fields(request)
            if (request.method, path) == (hdrs.METH_POST, "sign-in"):
                return await self._sign_in(request)
            if not await self._admit(request):
                return await self._ask_to_sign_in(request, path)
            route = await self._router.resolve(request)
            if route.http_exception:
                raise NotFoundError("there is no page at this address")
            return await route.handler(request)
        except Rejection as rejection:
            return self._renderer.problem(rejection.status, str(rejection), request.get(_VISIT))
        except (InputError, StoreError) as error:
            return self._renderer.problem(status_of(error)[0], str(error), request.get(_VISIT))

    async def _fields(self, request: web.Request) -> MultiDict[str]:
        fields = MultiDict(request.query)
        if request.method == hdrs.METH_POST:
            fields.update(await off_loop(_parse_form, await self._limits.read_body(request)))
        return fields

    async def _admit(self, request: web.Request) -> bool:
        config = self._runtime.config
        session = read_cookie(request.cookies.get(COOKIE, ""), self._tokens.people(config))
        if session and not await is_signed_out(self._runtime.database, session.id):
            request[_SESSION], request[_VISIT] = session, Visit(session.person, session.csrf)
        elif person := self._tokens.holder(presented_key(request.headers), config):
            request[_VISIT] = Visit(person, None)
        return _VISIT in request

    async def _show(self, page: Operation, request: web.Request) -> web.StreamResponse:
        visit = request[_VISIT]
        if page.request_type:
            refuse_unknown(request[_FIELDS], page.request_type)
        return await self._renderer.respond(request, await self._call(page, visit, request[_FIELDS]), visit)

    async def _submit(self, page: Operation, request: web.Request) -> web.StreamResponse:
        visit, fields = request[_VISIT], request[_FIELDS]
        _refuse_other_sites(request)
        try:
            _require_csrf(request)
            answer = await self._call(page, visit, fields)
        except (InputError, StoreError) as error:
            if isinstance(error, FieldError):
                form = Form(fields, problems=error.problems)
            else:
                form = Form(fields, notice=str(error))
            with suppress(InputError, StoreError):
                return await self._form_again(page.path, replace(visit, form=form), status_of(error)[0])
            raise
        return await self._renderer.respond(request, answer, replace(visit, form=Form(fields)))

    async def _call(self, page: Operation, visit: Visit, fields: MultiMapping[str]) -> Any:
        visit.person.require(page.needs)
        given = _given(fields, page.request_type) if page.request_type else None
        return await page.call(self._runtime, visit.person, given)

    async def _form_again(self, path: str, visit: Visit, status: int) -> web.Response:
        view = await self._call(_VIEWS[path], visit, visit.form.typed) if path in _VIEWS else None
        if not isinstance(view, View):
            raise NotFoundError("there is no form at this address")
        return self._renderer.page(view, visit, status)

    async def _ask_to_sign_in(self, request: web.Request, path: str) -> web.Response:
        if request.method == hdrs.METH_POST and path in _VIEWS and not _is_from_another_site(request):
            typed = await off_loop(urlencode, list(request[_FIELDS].items()))
            return self._renderer.sign_in(path, typed=typed)
        return self._renderer.sign_in(f"{path}?{request.rel_url.raw_query_string}")

    async def _sign_in(self, request: web.Request) -> web.Response:
        """A form that was sent while signed out is shown again, to be sent by whoever has now signed in."""
        fields, config = request[_FIELDS], self._runtime.config
        token, wanted, typed = (fields.get(name, "").strip() for name in ("token", "next", "typed"))
        cookie = new_cookie(token)
        if not (session := read_cookie(cookie, self._tokens.people(config))):
            return self._renderer.sign_in(wanted, typed=typed, refused=True)
        # The address is built anew from a page of our own, so it cannot lead elsewhere.
        path, _, query = wanted.partition("?")
        is_page = path in _VIEWS and not typed
        response = self._renderer.redirect(Redirect(path, parse_qs(query)) if is_page else Redirect(""))
        if typed:
            with suppress(InputError, StoreError):
                form = Form(await off_loop(_parse_form, typed.encode()), notice=_SEND_AGAIN)
                response = await self._form_again(path, Visit(session.person, session.csrf, form), 200)
        response.set_cookie(
            COOKIE,
            cookie,
            max_age=LIFETIME,
            path=self._root,
            secure=_is_https(request),
            httponly=True,
            samesite="Lax",  # so that a link in a chat opens; no GET changes anything
        )
        return response

    async def _sign_out(self, request: web.Request) -> web.Response:
        _refuse_other_sites(request)
        _require_csrf(request)
        if session := request.get(_SESSION):
            await add_sign_out(self._runtime.database, session.id, session.expires_at)
        response = self._renderer.redirect(Redirect(""))
        response.del_cookie(COOKIE, path=self._root)
        return response


def _parse_form(body: bytes) -> MultiDict[str]:
    try:
        pairs = parse_qsl(body.decode(), keep_blank_values=True, max_num_fields=_MAX_FIELDS)
    except ValueError:
        raise InputError("the request's body is not a form") from None
    return MultiDict((name, value.replace("\r\n", "\n")) for name, value in pairs)  # as it was typed


def _given(fields: MultiMapping[str], kind: type[Struct]) -> Struct:
    """A field that was left empty counts as not given, unless it holds a place in a list."""
    lists = {name for name, field in fields_of(kind).items() if is_list(field.type)}
    filled = MultiDict((name, value) for name, value in fields.items() if value or name in lists)
    required = [name for name, field in fields_of(kind).items() if field.required]
    problems = {name: "this is needed" for name in required if name not in filled}
    try:
        values = parse_fields(filled, kind)
    except FieldError as error:
        problems |= error.problems
    if problems:
        raise FieldError(problems)
    return build(values, kind)


def _is_from_another_site(request: web.Request) -> bool:
    return request.headers.get("Sec-Fetch-Site") in ("cross-site", "same-site")


def _refuse_other_sites(request: web.Request) -> None:
    """Refuse cross-site posts even with a Bearer token, which a proxy in front may add to every request."""
    if _is_from_another_site(request):
        raise ForbiddenError("this form was sent from another site")


def _require_csrf(request: web.Request) -> None:
    if (csrf := request[_VISIT].csrf) and not matches(request[_FIELDS].get("csrf", ""), csrf):
        raise ForbiddenError("this form is from an earlier sign-in; send it again")


def _is_https(request: web.Request) -> bool:
    """These headers need no trust: a false one only makes the sender's own cookie stricter."""
    claims = [request.scheme, request.headers.get(hdrs.ORIGIN, "")]
    claims += [request.headers.get(hdrs.X_FORWARDED_PROTO, "")]
    claims += [hop.get("proto", "") for hop in request.forwarded]
    return any(claim.lower().startswith("https") for claim in claims)
