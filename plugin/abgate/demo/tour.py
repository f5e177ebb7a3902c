"""The steps of the demo. Each one is a few HTTP calls to the gateway."""

import asyncio
from collections import Counter
from itertools import count
from typing import Any

from aiohttp import ClientSession

from abgate.demo.shop import SimulatedModel, order
from abgate.errors import InputError
from abgate.reports.terminal import printable
from abgate.testing import SimulatedProvider

_USERS_A_LOOK = 100
_TEST = {"experiment": "careful-prompt"}


class Tour:
    """`provider` is None where the model is a real one, which then gets only a few requests."""

    def __init__(self, session: ClientSession, token: str, provider: SimulatedProvider | None) -> None:
        self._session = session
        self._token = token
        self._provider = provider
        self._orders = count()
        self._users = count()
        self._steps = count(1)

    async def run(self) -> None:
        await self._override()
        await self._live_test()
        await self._eval_and_promotion()
        if self._provider:
            await self._guardrail(self._provider)
            await self._cheaper_model()

    async def _override(self) -> None:
        self._step("An override switches a prompt for the very next request")
        for version in ("v1", "v2"):
            await self._admin("PUT", "/prompt-overrides", {"prompt_name": "support", "version": version})
            _, _, answer = await self._ask("helper", order(0).question, max_tokens=60)
            if self._provider:
                _say(f"{version}: the provider received {self._provider.received[-1].system!r}")
            elif answer is None:
                raise InputError("the provider gave no answer; check --base-url, --model and OPENAI_API_KEY")
            else:
                _say(f"{version}: the model answered {answer!r}")
        await self._admin("DELETE", "/prompt-overrides", {"prompt_name": "support"})

    async def _live_test(self) -> None:
        self._step("Customers ask `chat`, and rate what they get")
        for requests in (80, 920) if self._provider else (10,):
            await self._traffic("chat", requests)
            results = await self._admin("GET", "/ab-tests/careful-prompt")
            total = sum(variant["requests"] for variant in results["variants"])
            _say(f"After {total:,} requests: {results['reason']}")

    async def _eval_and_promotion(self) -> None:
        self._step("An eval runs on both variants, and its winner is promoted")
        run = await self._admin("POST", "/evals/runs", {"eval": "totals", **_TEST, "wait": True})
        _say(f"Verdict: {(await self._admin('POST', '/verdict', _TEST))['reason']}")
        if not run["promotion"] or not run["promotion"]["promote"]:
            _say(f"Nothing is promoted: {run['promotion']['reason'] if run['promotion'] else run['error']}")
            return
        _say(f"Promoted {run['promotion']['promote']}. Served by: {await self._traffic('chat', 20)}")
        await self._admin("DELETE", "/promotions", _TEST)
        _say(f"Rolled back with one call. Served by: {await self._traffic('chat', 20)}")

    async def _guardrail(self, provider: SimulatedProvider) -> None:
        self._step("A new provider starts to fail, and a guardrail pauses it")
        assert isinstance(provider.respond, SimulatedModel)
        await self._traffic("search", 300)
        provider.respond.reseller_is_failing = True
        while not (pauses := (await self._admin("GET", "/pauses"))["pauses"]):
            await self._traffic("search", 20)
            await asyncio.sleep(0.15)
        _say(f"Paused: {pauses[0]['reason']}")
        _say(f"Served by: {await self._traffic('search', 20)}")

    async def _cheaper_model(self) -> None:
        self._step("A cheaper model only has to be no worse at resolving customers' questions")
        for look in range(1, 100):
            await self._report_outcomes(_USERS_A_LOOK)
            results = await self._admin("GET", "/ab-tests/cheaper-model")
            if results["status"] != "collecting":
                break
            if look % 4 == 0 and results["forecast"]:
                more = results["forecast"]["units"]
                _say(
                    f"After {look * _USERS_A_LOOK:,} users there is no verdict. It needs about {more:,} more."
                )
        if results["winner"]:
            promotion = {
                "experiment": "cheaper-model",
                "variant": results["winner"],
                "reason": "It is cheaper.",
            }
            await self._admin("PUT", "/promotions", promotion)
        _say(f"{results['reason']}{' Promoted.' if results['winner'] else ''}")

    async def _report_outcomes(self, users: int) -> None:
        """Nobody rates. The shop learns later whose question was resolved, and reports that by user."""
        turns = asyncio.Semaphore(40)

        async def outcome(number: int) -> dict[str, object]:
            asked, user = order(number), f"customer-{number}"
            metadata = {"plan": "free" if number % 3 else "plus"}
            async with turns:
                _, _, answer = await self._ask("checkout", asked.question, user=user, metadata=metadata)
            return {"unit": user, "metric": "resolved", "value": asked.total in (answer or "")}

        outcomes = await asyncio.gather(*(outcome(next(self._users)) for _ in range(users)))
        await self._admin("POST", "/outcomes", {"outcomes": outcomes})

    async def _traffic(self, alias: str, requests: int) -> str:
        turns = asyncio.Semaphore(40 if self._provider else 2)

        async def customer(number: int) -> str:
            asked = order(number)
            async with turns:
                request_id, variant, answer = await self._ask(alias, asked.question)
                if answer is not None:
                    feedback = {"request_id": request_id, "label": "thumbs_up"}
                    if asked.total not in answer:
                        complaint = {"comment": f"It should be {asked.total}.", "expected": asked.total}
                        feedback |= {"label": "thumbs_down", **complaint}
                    await self._admin("POST", "/feedback", feedback)
            return variant

        served = Counter(await asyncio.gather(*(customer(next(self._orders)) for _ in range(requests))))
        return ", ".join(f"{variant} {times}" for variant, times in sorted(served.items()))

    async def _ask(self, alias: str, question: str, **params: object) -> tuple[str, str, str | None]:
        """The request's id, its variant, and the answer if there was one."""
        body = {"model": alias, "messages": [{"role": "user", "content": question}], **params}
        async with self._session.post("/v1/chat/completions", json=body) as response:
            answer = (await response.json())["choices"][0]["message"]["content"] if response.ok else None
            return response.headers["x-request-id"], response.headers.get("x-abgate-variant", ""), answer

    async def _admin(self, method: str, path: str, body: object = None) -> Any:
        headers = {"Authorization": f"Bearer {self._token}"}
        async with self._session.request(
            method, f"/experiments{path}", json=body, headers=headers
        ) as response:
            answer = await response.json()
            if not response.ok:
                raise InputError(f"{method} /experiments{path}: {answer['error']['message']}")
            return answer

    def _step(self, title: str) -> None:
        print(f"\n{next(self._steps)}. {title}", flush=True)


def _say(line: str) -> None:
    print(f"   {printable(line)}", flush=True)
