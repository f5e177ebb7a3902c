import asyncio
import signal
import socket

import pytest

from tests.harness import V1, V2, abgate, eventually, make_config, write_config
from tests.serve.load import OVERRIDE, TREATMENT, each_worker, living, logged, metric, send, workers_of


def worded(provider, text, **changes):
    config = make_config(provider.url, **changes)
    config["ai"]["experiments"]["prompts"]["greeting"]["versions"]["v1"]["system"] = text
    return config


def routed(provider, provider_model, *, experiments):
    config = make_config(
        provider.url, models={"small": {"provider": "sim", "provider_model": provider_model}}
    )
    if not experiments:
        del config["ai"]["experiments"], config["ai"]["models"]["chat"], config["ai"]["models"]["helper"]
    return config


async def received(provider, workers, model="helper"):
    """What the provider gets through each worker."""
    await asyncio.gather(*(worker.chat(model=model) for worker in workers))
    return provider.received[-len(workers) :]


async def replace_worker(gateway, pid):
    before = workers_of(gateway)
    send([pid], signal.SIGKILL)

    async def replaced():
        now = workers_of(gateway)
        return len(now) == len(before) and pid not in now

    await eventually(replaced, 60)


async def test_an_acknowledged_change_holds_for_the_next_request_on_every_worker(launch, provider, store):
    gateway = await launch(store=store, workers=3)
    async with each_worker(gateway) as pinned:
        workers = list(pinned.values())

        async def systems():
            return {request.system for request in await received(provider, workers)}

        async def variants():
            answers = await asyncio.gather(*(worker.chat() for worker in workers for _ in range(12)))
            return {answer.headers["x-abgate-variant"] for answer in answers}

        assert len(workers) == 3
        for number, worker in enumerate(workers):
            await worker.admin("PUT", "/prompt-overrides", OVERRIDE)
            assert await systems() == {V2}
            await worker.admin("DELETE", "/prompt-overrides", {"prompt_name": "greeting"})
            await worker.reload(worded(provider, f"Wording {number}.", store=store))
            assert await systems() == {f"Wording {number}."}
            await worker.admin("PUT", "/promotions", TREATMENT)
            assert await variants() == {"treatment"}
            await worker.admin("PUT", "/pauses", TREATMENT)
            assert await variants() == {"control"}
            await worker.admin("DELETE", "/pauses", TREATMENT)
            assert await variants() == {"treatment"}
            await worker.admin("DELETE", "/promotions", {"experiment": "tone"})


async def test_the_row_says_which_version_another_worker_served(launch, provider):
    variants = [{"name": name, "model": "small", "prompt": "greeting", "weight": 1} for name in "ab"]
    gateway = await launch(workers=2, test={"variants": variants})
    async with each_worker(gateway) as pinned:
        one, other = pinned.values()
        await one.admin("PUT", "/prompt-overrides", OVERRIDE)
        answer = await other.chat()
        assert provider.received[-1].system == V2
        (row,) = await eventually(lambda: one.assignments(answer))
        assert row["prompt_version"] == "greeting/v2"


async def test_a_repeated_change_also_waits_for_the_workers(launch, provider):
    gateway = await launch(workers=3)
    async with each_worker(gateway) as pinned:
        one, two, three = pinned.values()
        for version, text in [("v2", V2), ("v1", V1)] * 4:
            body = {"prompt_name": "greeting", "version": version}
            puts = [asyncio.create_task(each.admin("PUT", "/prompt-overrides", body)) for each in (one, two)]
            await asyncio.wait(puts, return_when=asyncio.FIRST_COMPLETED)
            assert (await received(provider, [three]))[0].system == text
            await asyncio.gather(*puts)


async def test_metrics_are_the_totals_of_all_workers_past_and_present(launch):
    gateway, selections = await launch(workers=2), "dwara_ai_experiment_variant_selections_total"
    async with each_worker(gateway) as pinned:
        for worker, requests in zip(pinned.values(), (3, 4), strict=True):
            for _ in range(requests):
                await worker.chat()
        await worker.admin("PUT", "/promotions", TREATMENT)
        for worker in pinned.values():
            assert await metric(worker, selections) == 7
            assert await metric(worker, "abgate_variant_promoted") == 1
    await replace_worker(gateway, min(pinned))
    await gateway.chat()
    assert await metric(gateway, selections) == 8


async def test_workers_share_metrics_although_a_scorer_imports_prometheus_client(launch, tmp_path):
    (tmp_path / "scorers.py").write_text("import prometheus_client\n\nfine = lambda case, output: True\n")
    gateway = await launch(workers=2, test={"online_scores": {"fine": {"scorer": "scorers:fine"}}})

    await gateway.chat()

    async with each_worker(gateway) as pinned:
        for worker in pinned.values():
            assert await metric(worker, "dwara_ai_experiment_variant_selections_total") == 1


async def test_a_dead_worker_is_replaced_and_starts_from_the_newest_good_config(launch, provider, store):
    gateway, long = await launch(store=store, workers=2), "More than a pipe holds. " * 20_000
    await gateway.reload(worded(provider, long, store=store))
    await gateway.admin("PUT", "/promotions", TREATMENT)
    await gateway.reload("ai: [", status=400)
    for pid in workers_of(gateway):
        await replace_worker(gateway, pid)
    async with each_worker(gateway) as pinned:
        assert [request.system for request in await received(provider, pinned.values())] == [long] * 2
        for worker in pinned.values():
            assert (await worker.admin("GET", "/ab-tests/tone"))["promoted"] == "treatment"
    await logged(gateway, "has died", times=2)


@pytest.mark.parametrize(
    "number", [signal.SIGKILL, signal.SIGTERM, signal.SIGINT], ids=lambda each: each.name
)
async def test_no_worker_outlives_its_parent(launch, number):
    gateway = await launch(workers=2)
    await replace_worker(gateway, min(workers_of(gateway)))
    pids = workers_of(gateway)
    gateway.process.send_signal(number)

    async def all_ended():
        return not pids & living().keys()

    await eventually(all_ended, 60)
    assert await gateway.process.wait() == (-number if number == signal.SIGKILL else 0)
    assert "Traceback" not in "".join(gateway.log)


@pytest.mark.parametrize("workers", [1, 2])
@pytest.mark.parametrize("experiments", [True, False], ids=["experiments", "plain"])
async def test_sighup_reloads_and_a_bad_config_changes_nothing(launch, provider, workers, experiments):
    gateway = await launch(routed(provider, "old", experiments=experiments), workers=workers)

    async def all_serve_the_new():
        async with each_worker(gateway) as pinned:
            requests = await received(provider, pinned.values() or [gateway], "small")
        return [request.model for request in requests] == ["new"] * workers

    write_config(gateway.path, routed(provider, "new", experiments=experiments))
    gateway.process.send_signal(signal.SIGHUP)
    await eventually(all_serve_the_new, 60)
    write_config(gateway.path, "ai: [")
    gateway.process.send_signal(signal.SIGHUP)
    await logged(gateway, "The old config keeps running")
    if workers > 1:
        await replace_worker(gateway, min(workers_of(gateway)))
    assert await all_serve_the_new()
    if experiments:
        write_config(gateway.path, routed(provider, "new", experiments=True))
        events = await gateway.query("SELECT kind, actor FROM ai_events ORDER BY id")
        assert events == [("reload", "signal"), ("reload_refused", "signal")]
    else:
        assert not (gateway.path.parent / "abgate.db").exists()


@pytest.mark.parametrize("workers", [1, 2])
async def test_a_store_that_cannot_be_opened_is_one_message(provider, tmp_path, workers):
    (tmp_path / "abgate.db").write_text("Not a database. " * 100)
    path = write_config(tmp_path / "abgate.yaml", make_config(provider.url))
    status, _, err = await abgate("serve", "-c", path, "--listen", "127.0.0.1:0", "--workers", workers)
    assert (status, len(err.splitlines()), "not a database" in err) == (2, 1, True), err


async def test_a_port_in_use_is_one_message(provider, tmp_path):
    path = write_config(tmp_path / "abgate.yaml", make_config(provider.url))
    with socket.create_server(("127.0.0.1", 0)) as taken:
        status, _, err = await abgate("serve", "-c", path, "--listen", f"127.0.0.1:{taken.getsockname()[1]}")
    assert (status, len(err.splitlines()), "--listen" in err) == (2, 1, True), err
