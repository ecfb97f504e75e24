"""When a node asks its store, how long it waits, and what it logs meanwhile. On virtual time."""

import asyncio
import logging
from itertools import pairwise

import pytest

from tests.harness.stories import story
from tests.node.test_node import warnings


def gaps(times):
    return [later - earlier for earlier, later in pairwise(times)]


@pytest.mark.parametrize(
    ("is_costly", "lease", "pause_s"),
    [(False, 60, 3), (False, 600, 3), (True, 60, 9), (True, 600, 15), (True, 30, 3), (True, 8, 2)],
)
@story
async def test_a_costly_store_is_asked_only_as_often_as_the_promise_needs(world, is_costly, lease, pause_s):
    node = await world.start(is_costly=is_costly, lease=lease)
    await asyncio.sleep(120)
    steady = gaps(node.store.writes[2:])
    assert 0.94 * pause_s < min(steady) <= max(steady) < pause_s + 0.01


@story
async def test_nodes_that_start_together_on_a_costly_store_do_not_renew_together(world):
    nodes = [await world.start(is_costly=True) for _ in range(50)]
    await asyncio.sleep(30)
    assert len({int(node.store.writes[-1]) for node in nodes}) >= 8


@story
async def test_retries_back_off_to_about_one_a_second(world):
    node = await world.start()
    node.store.is_cut = True
    await asyncio.sleep(10)
    node.store.calls.clear()
    await asyncio.sleep(30)
    assert 30 <= len(node.store.calls) <= 40


@story
async def test_a_store_that_is_slower_than_timeout_renews_before_the_window_ends(world):
    node = await world.start()
    node.store.delay_s = 8
    for _ in range(200):
        await asyncio.sleep(1)
        assert node.next_id_nowait()


@pytest.mark.parametrize("stall_s", [6, 3600])
@story
async def test_a_freeze_in_the_middle_of_a_renewal_is_not_the_stores_silence(world, caplog, stall_s):
    node = await world.start()

    async def in_two_legs(call):
        await asyncio.sleep(0.3)
        await asyncio.sleep(0.3)

    node.store._travel = in_two_legs
    await asyncio.sleep(3.2)
    world.loop.block(stall_s)
    assert await node.next_id()
    await asyncio.sleep(5)
    assert (warnings(caplog), node.status()["renewal_failures"]) == ([], 0)


@story
async def test_a_loop_that_is_blocked_at_every_turn_still_renews(world, caplog):
    node = await world.start()

    async def in_many_turns(call):
        for _ in range(20):
            await asyncio.sleep(0)

    node.store._travel = in_many_turns
    while world.loop.time() < 200:
        world.loop.block(0.5)
        await asyncio.sleep(1e-9)
        assert node.next_id_nowait()
    assert warnings(caplog) == []


@story
async def test_the_log_tells_the_course_of_an_outage(world, caplog):
    node = await world.start()
    node.store.is_cut = True
    await asyncio.sleep(59)
    (warning,) = warnings(caplog)
    assert "for 57 s more" in warning
    assert "A restart would not help" in warning
    await asyncio.sleep(2.5)
    assert [record.levelno for record in caplog.records[-2:]] == [logging.WARNING, logging.ERROR]
    await asyncio.sleep(31)
    node.store.is_cut = False
    await asyncio.sleep(2)
    _, stopped, resumed = warnings(caplog)
    assert stopped == "the node has no lease, and has stopped issuing IDs: the line is cut"
    assert resumed == "the store has granted a lease after 90 s, and the node issues IDs again"


@story
async def test_a_release_reads_its_own_record_once(world):
    node, *_ = [await world.start() for _ in range(5)]
    node.store.widest_read = 0
    node.store.calls.clear()
    await node.close()
    assert (node.store.calls, node.store.widest_read) == (["read", "write", "close"], 2)


@story
async def test_a_release_that_is_cancelled_ends_soon_though_the_store_hangs(world):
    node = await world.start()
    world.kill(node)
    node.store.delay_s, node.store.close = 1000, asyncio.Event().wait
    began = world.loop.time()
    with pytest.raises(TimeoutError):
        await asyncio.wait_for(node.session.keeper.release(0), 0.9)
    assert world.loop.time() - began < 1.2
