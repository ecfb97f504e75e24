"""Sentinel goes back to a primary that it had deposed, before that one has learnt of it."""

import signal

from ringid import Node, admin
from tests.deployed.test_failover import SETTINGS, eventually
from tests.harness.topologies import SERVICE, WithSentinel


async def test_a_deposed_primary_that_is_elected_again_is_fenced(tmp_path):
    with WithSentinel(tmp_path, sentinels=1) as redis:
        (guide,), old, new = redis.guides, redis.primary, redis.replica
        await admin.init(redis.url, assume_new=True, **SETTINGS)
        redis.await_replica()
        run = old.replication()["master_replid"]
        old.send(signal.SIGSTOP)
        await eventually(lambda: guide.named_port() == new.port, "the failover")
        async with Node(redis.url, worker=0, **SETTINGS) as forgotten:
            early = await forgotten.next_ids(1000)  # above a fence, and so far ahead of the clock
        new.kill()  # Sentinel makes no server a replica while the primary is down
        await eventually(lambda: "s_down" in str(guide.call("SENTINEL", "MASTER", SERVICE)), "its absence")
        old.send(signal.SIGCONT)
        await eventually(lambda: guide.named_port() == old.port, "the way back")
        assert old.replication()["master_replid"] == run
        async with Node(redis.url, worker=0, **SETTINGS) as successor:
            assert await successor.next_id() > early[-1]
            fence_ms = successor.status()["fence_ms"]
        async with Node(redis.url, worker=1, **SETTINGS) as later:
            assert later.status()["fence_ms"] == fence_ms
