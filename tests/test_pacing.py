import asyncio
import sys
import threading

import pytest

from abgate import pacing
from abgate.pacing import off_loop, off_loop_batches


@pytest.fixture
def no_other_jobs(monkeypatch):
    """A scorer that an earlier test left hanging would keep the interval short."""
    before = sys.getswitchinterval()
    sys.setswitchinterval(0.005)
    monkeypatch.setattr(pacing, "short_switch_interval", pacing._SwitchInterval().shortened)
    yield
    sys.setswitchinterval(before)


async def test_the_switch_interval_is_short_until_the_last_job_ends(no_other_jobs):
    usual, started, release = sys.getswitchinterval(), threading.Event(), threading.Event()
    long_job = asyncio.create_task(off_loop(lambda: (started.set(), release.wait())))
    await asyncio.to_thread(started.wait)

    with pytest.raises(ZeroDivisionError):
        await off_loop(divmod, 1, 0)
    meanwhile = sys.getswitchinterval()
    release.set()
    await long_job

    assert meanwhile < usual / 10
    assert sys.getswitchinterval() == pytest.approx(usual, rel=1e-6)


async def test_batches_are_made_in_another_thread():
    items = ((number, threading.current_thread()) for number in range(5))

    batches = [batch async for batch in off_loop_batches(items, 2)]

    assert [[number for number, _ in batch] for batch in batches] == [[0, 1], [2, 3], [4]]
    assert threading.current_thread() not in {thread for batch in batches for _, thread in batch}
