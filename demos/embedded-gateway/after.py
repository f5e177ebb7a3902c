"""A small LLM gateway with its own keys and routes. Its one argument is its config file."""

import json
import sys
from pathlib import Path

import yaml
from aiohttp import ClientSession, ClientTimeout, web

import abgate
import abgate_hooks


class Gateway:
    def __init__(self, config):
        self.teams = {key: team for team, key in config["team_keys"].items()}
        self.routes = config["routes"]

    async def connections(self, app):
        async with ClientSession(timeout=ClientTimeout(sock_connect=10)) as self.session:
            yield

    def authenticate(self, request):
        key = request.headers.get("Authorization", "").removeprefix("Bearer ")
        if key not in self.teams:
            raise web.HTTPUnauthorized(text="unknown key")
        return self.teams[key]

    def route(self, alias):
        if alias not in self.routes:
            raise web.HTTPNotFound(text="unknown model")
        return self.routes[alias]

    async def send(self, route, body):
        headers = {"Content-Type": "application/json"}
        return await self.session.post(f"{route['url']}/chat/completions", data=body, headers=headers)

    async def complete(self, alias, body):
        """A call of the gateway's own."""
        route = self.route(alias)
        async with await self.send(route, json.dumps({**body, "model": route["model"]})) as upstream:
            upstream.raise_for_status()
            return await upstream.json()


def make_app(path):
    gateway = Gateway(yaml.safe_load(Path(path).read_bytes()))
    pipeline = abgate_hooks.Pipeline()

    async def chat(request):
        async with pipeline.exchange(request, consumer=gateway.authenticate(request)) as exchange:
            route = gateway.route(exchange.model)
            upstream = await gateway.send(route, exchange.body(route["model"]))
            return await exchange.relay(upstream)

    async def probe(request):
        gateway.authenticate(request)
        ping = {"messages": [{"role": "user", "content": "ping"}]}
        await gateway.complete(request.match_info["alias"], ping)
        return web.Response(text="up")

    app = web.Application()
    app.cleanup_ctx.append(gateway.connections)
    app.add_routes([web.post("/v1/chat/completions", chat), web.get("/probe/{alias}", probe)])
    abgate.setup(app, path, pipeline=pipeline, call_model=lambda ask: gateway.complete(ask.model, ask.body))
    return app


if __name__ == "__main__":
    web.run_app(make_app(sys.argv[1]), host="127.0.0.1", port=8080)
