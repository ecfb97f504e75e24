"""With the default settings, a running node refuses no call through a 45 s outage of the store."""

import asyncio
from random import Random

import pytest

from ringid import Node, Unavailable
from ringid.stores.memory import MemoryStore
from tests.harness.virtual import run_virtual

OUTAGE_S = 45
FULL_RATE = 4_096_000  # IDs a second, in the default layout


class FailingStore(MemoryStore):
    def __init__(self, name, wall):
        super().__init__(f"memory://{name}", "default", wall)
        self.fields = {}
        self.failure = None
        self._is_asked = asyncio.Event()

    async def next_read(self):
        self._is_asked.clear()
        await self._is_asked.wait()

    async def read(self, fields=None):
        self._is_asked.set()
        await self._travel()
        return await super().read(fields)

    async def write(self, write):
        await self._travel()
        return await super().write(write)

    async def _travel(self):
        await asyncio.sleep(0.001)
        if self.failure == "refuses":
            raise Unavailable("connection refused")
        if self.failure == "hangs":
            await asyncio.Event().wait()


async def break_store(store, failure, comes_back, outage_s):
    await asyncio.sleep(10)
    await store.next_read()  # a renewal, so the window is at its shortest
    store.failure = failure
    await asyncio.sleep(outage_s)
    store.failure = None
    if comes_back != "as it was":
        store.incarnation = "restarted"
    if comes_back == "empty":
        store.fields.clear()


async def take_without_waiting(node):
    await asyncio.sleep(0.05)
    id = node.next_id_nowait()
    return [range(id, id + 1)]


async def take_at_full_rate(node):
    """Use up all that may be borrowed, which brings the end of the window nearer, and then ask for more."""
    await asyncio.sleep(0.05)
    runs = []
    while more := node.next_runs_nowait(FULL_RATE):
        runs += more
    return runs + await node.next_runs(1)


async def serve_through(take, failure, comes_back, outage_s=OUTAGE_S, is_costly=False):
    """Take increasing IDs until the window from before the outage is long gone. A refusal raises."""
    loop = asyncio.get_running_loop()
    store = FailingStore("outage", loop.wall)
    store.is_costly = is_costly
    async with Node(store=store, wall_clock=loop.wall, monotonic_clock=loop.time, rng=Random(1)) as node:
        outage, last = asyncio.create_task(break_store(store, failure, comes_back, outage_s)), 0
        while loop.time() < 85:
            for run in await take(node):
                assert run[0] > last
                last = run[-1]
        await outage
        return node.status()


@pytest.mark.parametrize("comes_back", ["as it was", "restarted", "empty"])
@pytest.mark.parametrize("failure", ["refuses", "hangs"])
@pytest.mark.parametrize("take", [take_without_waiting, take_at_full_rate])
def test_no_call_is_refused_through_a_45_s_outage(take, failure, comes_back):
    status = run_virtual(serve_through(take, failure, comes_back))
    assert status["renewal_failures"] > 0
    assert status["fences"] == (comes_back != "as it was")
    assert status["ready"]


@pytest.mark.parametrize("comes_back", ["as it was", "restarted"])
@pytest.mark.parametrize("failure", ["refuses", "hangs"])
@pytest.mark.parametrize("take", [take_without_waiting, take_at_full_rate])
def test_a_store_that_is_renewed_less_often_keeps_the_promise(take, failure, comes_back):
    assert run_virtual(serve_through(take, failure, comes_back, is_costly=True))["renewal_failures"] > 0


def test_an_outage_longer_than_the_lease_is_an_error_that_names_the_cause():
    with pytest.raises(Unavailable, match="no lease: connection refused"):
        run_virtual(serve_through(take_without_waiting, "refuses", "as it was", outage_s=65))
