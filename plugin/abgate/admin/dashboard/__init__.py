"""The dashboard at /experiments/ui. This file is all of it that a gateway loads until a page is asked for."""

import asyncio
from typing import TYPE_CHECKING

from aiohttp import web

from abgate.admin.auth import AdminToken
from abgate.rollout.runtime import Runtime
from abgate_hooks.limits import Limits

if TYPE_CHECKING:
    from abgate.admin.dashboard.site import Site


def mount_dashboard(router: web.UrlDispatcher, runtime: Runtime, token: AdminToken, limits: Limits) -> None:
    site: Site | None = None
    loading = asyncio.Lock()

    def load() -> "Site":
        from abgate.admin.dashboard.site import Site

        return Site(runtime, token, limits, root=home.canonical)  # by now it has every parent app's prefix

    async def serve(request: web.Request) -> web.StreamResponse:
        nonlocal site
        async with loading:
            site = site or await asyncio.to_thread(load)  # compiling the templates would hold up traffic
        return await site.serve(request)

    home = router.add_resource("/ui")
    home.add_route("*", serve)
    router.add_route("*", "/ui/{path:.*}", serve)
