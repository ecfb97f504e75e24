import asyncio

import pytest

from tests.harness import virtual
from tests.harness.virtual import Stuck, Timeline, VirtualLoop, run_virtual


def test_a_timeout_fires_at_its_time_without_a_wait():
    async def main():
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(asyncio.sleep(10**6), 86_400)
        return asyncio.get_running_loop().time()

    assert run_virtual(main()) == 86_400


def test_a_deadlock_is_an_error():
    with pytest.raises(Stuck, match="every task waits"):
        run_virtual(asyncio.Event().wait())


def test_a_spin_is_an_error(monkeypatch):
    async def spin():
        while True:
            await asyncio.sleep(0)

    monkeypatch.setattr(virtual, "MAX_TURNS_PER_INSTANT", 100)
    with pytest.raises(Stuck, match="no time passed"):
        run_virtual(spin())


def test_a_paused_loop_runs_its_timers_late_while_others_go_on():
    timeline, woken = Timeline(), []
    paused, fast = VirtualLoop(timeline), VirtualLoop(timeline, origin=100, rate=2)
    paused.call_later(1, lambda: woken.append((paused.time(), paused.time_awake(), fast.time())))
    paused.pause()
    fast.call_later(10, paused.resume)
    timeline.run_until(lambda: woken)
    assert woken == [(5, 0, 110)]
