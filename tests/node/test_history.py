"""Who issued an ID: the answer is the right holder or "not known", and never another holder."""

import asyncio
import os
import socket

import pytest

from ringid import InvalidId, admin
from ringid.core import history
from ringid.core.clock import Clock
from ringid.stores.timed import TimedStore
from tests.harness.stories import story

TINY = "time=41,worker=2,sequence=2"


@pytest.fixture
def on(monkeypatch):
    def node_on(world, host, **settings):
        monkeypatch.setattr(socket, "gethostname", lambda: host)
        return world.node(**{"worker": 1, "layout": TINY} | settings)

    return node_on


async def issuer(world, id):
    node = world.node()  # with the default layout: the namespace's own must be used
    timed = TimedStore(node.store, Clock(world.loop.wall, world.loop.time, 5, False), 5)
    return await admin.find_issuer(timed, node.settings, id)


async def hosts(world, ids):
    return [(await issuer(world, id))["host"] for id in ids]


async def first_and_last(node):
    ids = await node.next_ids(10_000)
    return [ids[0], ids[-1]]


@story
async def test_holders_that_closed_were_killed_or_still_run(world, on):
    async with on(world, "closed") as node:
        ids = await first_and_last(node)
    await (node := on(world, "killed")).start()
    ids += await first_and_last(node)
    await asyncio.sleep(0.1)
    world.kill(node)
    node = on(world, "running")
    await node.start()
    ids += await first_and_last(node)
    await asyncio.sleep(0.1)
    assert await hosts(world, ids) == ["closed"] * 2 + ["killed"] * 2 + ["running"] * 2
    found = await issuer(world, ids[0])
    assert (found["id"], found["worker"], found["pid"]) == (str(ids[0]), 1, os.getpid())
    assert found["answer"].startswith(f"process {os.getpid()} on host closed held worker ID 1 at 20")


@story
async def test_it_is_bounded_and_says_when_it_does_not_reach_back(world, on):
    ids = []
    for number in range(history.MAX_CLAIMS + 3):
        async with on(world, f"web-{number}") as node:
            ids.append(await node.next_id())
        await asyncio.sleep(10)
    assert await hosts(world, ids) == [None] * 2 + [f"web-{number}" for number in range(2, len(ids))]
    assert "does not reach back" in (await issuer(world, ids[0]))["answer"]
    assert [text.count("\n") + 1 for text in node.store.history.values()] == [history.MAX_CLAIMS]


@story
async def test_holders_that_note_nothing_leave_a_gap(world, on):
    ids = []
    for host in ("first", "old-1", "old-2", "last"):
        node = on(world, host)
        if host.startswith("old"):
            node.store.write_history = lambda *_: asyncio.sleep(0)
        async with node:
            ids.append(await node.next_id())
        await asyncio.sleep(10)
    assert await hosts(world, ids) == [None, None, "old-2", "last"]


@story
async def test_an_id_from_before_a_wipe_is_not_put_down_to_a_later_holder(world, on):
    async with on(world, "before") as node:
        id = await node.next_id()
    world.fields.clear()
    async with on(world, "after", is_local=False) as node:
        assert await hosts(world, [id, await node.next_id()]) == [None, "after"]


@story
async def test_a_claim_whose_reply_was_lost_still_notes_its_predecessor(world, on):
    async with on(world, "first") as node:
        id = await node.next_id()
    node = on(world, "second")
    node.store.loses_replies = True
    world.loop.call_later(1, setattr, node.store, "loses_replies", False)
    async with node:
        pass
    assert await hosts(world, [id]) == ["first"]


@pytest.mark.parametrize(
    "junk", ["{", "null", "7", '["a",1]', '["a",1,1,1,"b",0,1e400]', "[" * 100_000], ids=lambda junk: junk[:9]
)
@story
async def test_a_damaged_history_is_a_gap(world, on, junk):
    node = on(world, "web")
    node.store.history["worker:0:1"] = junk
    async with node:
        id = await node.next_id()
    assert await hosts(world, [id]) == ["web"]


@story
async def test_ids_that_no_lease_covers(world):
    assert "too small" in (await issuer(world, 1000))["answer"]
    with pytest.raises(InvalidId, match="UUID"):
        await issuer(world, "018f3c5e-7b2a-7c3d-8e4f-0123456789ab")
