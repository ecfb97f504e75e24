"""A client leaves a server that is at fault, and no other."""

import asyncio
from itertools import pairwise

import pytest

from ringid import Client, ConfigError, Unavailable
from tests.client.test_client import puppet
from tests.harness.patience import ignore_stalls
from tests.server.wire import until

# 128,000 IDs a second. It borrows a fifth of the default, so that the tests wait less.
JS53 = {"layout": "js53", "max_borrow": 1, "timeout": 60}


def in_order(runs):
    return all(before[-1] < after[0] for before, after in pairwise(runs))


def block_loop(seconds):
    """To the loop, its clock has jumped between two turns."""
    loop = asyncio.get_running_loop()
    read = loop.time
    loop.time = lambda: read() + seconds


async def test_a_server_at_work_on_a_large_batch_is_not_left(serve):
    ignore_stalls()
    servers = [await serve(**JS53) for _ in range(3)]
    async with Client(",".join(server.url for server in servers), timeout=1.2) as client:
        runs = await client.next_runs(220_000)
    assert sum(map(len, runs)) == 220_000
    assert in_order(runs)
    assert [server.node.status()["issued"] for server in servers] == [220_000, 0, 0]


async def test_a_server_that_freezes_during_a_batch_is_left_and_the_batch_still_increases(serve):
    ignore_stalls()
    good = await serve(**JS53)
    async with puppet() as frozen, Client(f"tcp://{frozen.address},{good.url}", timeout=1) as client:
        call = asyncio.create_task(client.next_runs(20_000))
        frozen.reply(await frozen.requests.get(), {"node": {"layout": "js53"}})
        request = await frozen.requests.get()
        frozen.reply(request, [[2**60, request[3][0], 1]])
        runs = await call
    assert sum(map(len, runs)) == 20_000
    assert in_order(runs)


async def test_a_batch_beyond_the_layouts_rate_says_so_and_blames_no_server(serve):
    ignore_stalls()
    slow = {"layout": "time=41,worker=5,sequence=7,tick=20ms", "max_borrow": 0, "timeout": 60}
    first, second = await serve(**slow), await serve(**slow)
    async with Client(f"{first.url},{second.url}", timeout=1) as client:
        with pytest.raises(Unavailable, match=r"1,000,000 IDs cannot be issued .* 6,400 a second"):
            await client.next_runs(1_000_000)
        await client.next_id()
    assert second.node.status()["issued"] == 0


@pytest.mark.parametrize("together", [True, False])
async def test_cancelled_batches_leave_a_server_little_to_do(serve, together):
    server = await serve(layout="js53", max_borrow=0, timeout=60)
    async with Client(server.url, timeout=60) as client:
        await client.next_runs(1000)
        for _ in range(1 if together else 60):
            calls = [asyncio.create_task(client.next_runs(500_000)) for _ in range(60 if together else 1)]
            for _ in range(10):
                await asyncio.sleep(0)
            for call in calls:
                call.cancel()
        issued = server.node.status()["issued"]
        await client.next_id()
        await until(lambda: not server.node.status()["waiting"])
    assert server.node.status()["issued"] - issued <= 6400 + 1  # what the layout gives in 50 ms


@pytest.mark.parametrize("turns", range(1, 14))
async def test_a_caller_that_blocks_its_loop_at_any_step_of_a_first_call_is_served(serve, turns):
    first, second = await serve(), await serve()
    async with Client(f"{first.url},{second.url}", timeout=60) as client:
        call = asyncio.create_task(client.next_id())
        for _ in range(turns):
            await asyncio.sleep(0)
        block_loop(100)
        assert client.settings.layout.decode(await call).worker == first.node.status()["worker"]


@pytest.mark.parametrize("kind", [ConfigError, Unavailable])
async def test_a_counters_error_does_not_move_the_client(serve, kind):
    other = await serve()
    async with puppet() as server, Client(f"tcp://{server.address},{other.url}", timeout=60) as client:
        call = asyncio.create_task(client.next_id(tag="order"))
        server.reply(await server.requests.get(), None, [kind.code, "the counter's trouble"])
        (outcome,) = await asyncio.gather(call, return_exceptions=True)
        assert outcome == 1 if kind is Unavailable else type(outcome) is ConfigError
        call = asyncio.create_task(client.next_id())
        server.reply(await asyncio.wait_for(server.requests.get(), 30), 7)
        assert await call == 7


async def test_a_prefetching_client_names_the_cause_also_after_a_stall(serve):
    ignore_stalls()
    server = await serve()
    async with Client(server.url, prefetch=60, timeout=0.5) as client:
        await client.next_id()
        await server.stop()
        call = asyncio.create_task(client.next_ids(100))
        await asyncio.sleep(0.1)
        block_loop(100)
        with pytest.raises(Unavailable, match=f"{server.port}: .*(Connect call failed|refused)"):
            await call
