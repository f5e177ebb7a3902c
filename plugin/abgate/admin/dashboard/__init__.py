"""The dashboard at /experiments/ui. This file is all of it that a gateway loads until a page is asked for."""

import asyncio
from typing import TYPE_CHECKING

from aiohttp import web

from abgate.admin.auth import Tokens
from abgate.pacing import off_loop
from abgate.runtime.process import Runtime

if TYPE_CHECKING:
    from abgate.admin.dashboard.site import Site


def mount_dashboard(router: web.UrlDispatcher, runtime: Runtime, tokens: Tokens) -> None:
    site: Site | None = None
    loading = asyncio.Lock()

    def load() -> "Site":
        from abgate.admin.dashboard.site import Site

        return Site(runtime, tokens, root=home.canonical)  # by now it has every parent app's prefix

    async def serve(request: web.Request) -> web.StreamResponse:
        nonlocal site
        async with loading:
            site = site or await off_loop(load)  # compiling the templates would hold up traffic
        return await site.serve(request)

    home = router.add_resource("/ui")
    home.add_route("*", serve)
    router.add_route("*", "/ui/{path:.*}", serve)
