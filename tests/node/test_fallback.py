import asyncio
import uuid

import pytest

from ringid import Client, ClockError, ConfigError, Layout, Node, Segments, SyncNode, Unavailable, UnknownTag
from ringid.stores.memory import MemoryStore
from tests.harness.clocks import ManualClock
from tests.harness.patience import with_growing_timeout
from tests.harness.servers import NodeServer, RedisServer
from tests.server.wire import until

GENES = "time=41,worker=8,sequence=10,gene=4"
LIMIT = Layout.parse("default").fallback_limit


@pytest.fixture
async def spare(tmp_path):
    settings = {"segments_url": f"sqlite:///{tmp_path}/counters.db", "fallback_tag": "spare"}
    async with Segments(settings["segments_url"]) as segments:
        await segments.create("spare", start=100)
        await segments.create("nearly-out", start=LIMIT - 2)
    return settings


def refusing_node(**settings):
    clock = ManualClock()
    store = MemoryStore(f"memory://{uuid.uuid4()}", "default", clock.true)
    return clock, Node(store=store, **clock.arguments, on_clock_step="refuse", **settings)


async def test_a_refused_clock_falls_back_with_one_alarm_and_returns_by_itself(spare, caplog):
    clock, node = refusing_node(**spare, layout=GENES)
    async with node:
        before = await node.next_id()
        clock.step(-3600)
        clock.advance(5)
        assert [await node.next_id(), node.next_id_nowait(), *await node.next_ids(2000)] == list(
            range(100, 2102)
        )
        with pytest.raises(ClockError, match="cannot carry a gene"):
            await node.next_id(gene=1)
        status = node.status()
        assert (status["fallback_active"], status["fallback_issued"]) == (True, 2002)
        clock.step(3600)
        assert await node.next_id() > before
        await until(lambda: not node.status()["fallback_active"])
    assert caplog.text.count("serving from the fallback") == caplog.text.count("back from the fallback") == 1


async def test_past_the_reserved_range_the_node_raises(spare):
    clock, node = refusing_node(**spare | {"fallback_tag": "nearly-out"})
    async with node:
        clock.step(-3600)
        clock.advance(5)
        assert await node.next_ids(2) == [LIMIT - 2, LIMIT - 1]
        with pytest.raises(ClockError, match="left the reserved range"):
            node.next_id_nowait()
        assert (node.status()["ready"], node.status()["fallback"]["state"]) == (False, "unavailable")


async def test_a_node_that_is_merely_busy_or_closed_does_not_fall_back(spare):
    _, node = refusing_node(**spare, max_borrow=0)
    async with node:
        with pytest.raises(Unavailable, match="max_borrow"):
            [node.next_id_nowait() for _ in range(5000)]
    with pytest.raises(Unavailable, match="closed"):
        await node.next_id()
    assert node.status()["fallback_issued"] == 0


@with_growing_timeout
async def test_with_no_store_at_start_every_face_falls_back_until_it_comes_up(spare, tmp_path, timeout):
    store = RedisServer(tmp_path)
    flags = ("--url", store.url, "--segments-url", spare["segments_url"], "--fallback-tag", "spare")
    settings = spare | {"timeout": timeout}
    with NodeServer(tmp_path, *flags) as server, SyncNode(store.url, **settings) as blocking:
        async with Node(store.url, **settings) as node, Client(server.url, timeout=60) as client:
            ids = [
                await node.next_id(),
                await client.next_id(),
                blocking.next_id(),
                *await client.next_ids(5),
            ]
            assert len(set(ids)) == 8
            assert max(ids) < LIMIT
            assert (await client.status())["ready"]
            with store:
                async with asyncio.timeout(60):
                    while min(await node.next_id(), await client.next_id(), blocking.next_id()) < LIMIT:
                        await asyncio.sleep(0.05)


async def test_the_namespace_keeps_its_fallback_tag_and_the_counter_must_exist(spare, redis_url):
    with pytest.raises(UnknownTag):
        await Node(redis_url, **spare | {"fallback_tag": "typo"}).start()
    async with Node(redis_url, **spare):
        with pytest.raises(ConfigError, match="fallback tag 'spare', not 'nearly-out'"):
            await Node(redis_url, **spare | {"fallback_tag": "nearly-out"}).start()
