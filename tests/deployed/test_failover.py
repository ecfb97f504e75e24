"""Sentinel and Cluster, with passwords and TLS, failing over while nodes are busy."""

import asyncio
import signal
from contextlib import asynccontextmanager
from functools import partial

import pytest

from ringid import ConfigError, Node, Settings, Unavailable, admin
from ringid.admin.doctor import examine
from ringid.admin.doctor.servers import ACL
from ringid.core.records import Write
from ringid.stores import open_store
from tests.harness.checks import increasing
from tests.harness.processes import free_port, wait_until
from tests.harness.proxy import Proxy
from tests.harness.topologies import PASSWORD, SERVICE, WithCluster, WithSentinel, url_of

# 4,000 IDs a second, so that a node soon borrows far ahead and any overlap repeats IDs.
SETTINGS = {"layout": "time=41,worker=2,sequence=2", "max_borrow": 30, "timeout": 60}
both = pytest.mark.parametrize(
    "topology", [partial(WithSentinel, sentinels=1), WithCluster], ids=["sentinel", "cluster"]
)


def eventually(condition, what):
    return asyncio.to_thread(wait_until, condition, what, 60)


@asynccontextmanager
async def busy_node(url, taken, **settings):
    """A node with a caller who never stops. One refused call fails the test."""

    async def take():
        while True:
            ids.extend(await node.next_ids(30))
            await asyncio.sleep(0.01)

    ids = []
    async with Node(url, **SETTINGS, **settings) as node, asyncio.TaskGroup() as tasks:
        taker = tasks.create_task(take())
        yield node
        taker.cancel()
    assert ids and increasing(ids)
    taken += ids


@both
async def test_the_primary_dies_and_its_replica_has_missed_writes(topology, tmp_path, tls):
    with topology(tmp_path, tls) as redis:
        await admin.init(redis.url, assume_new=True, **SETTINGS)
        taken = []
        async with busy_node(redis.url, taken, worker=0) as survivor:
            redis.await_replica()
            redis.cut_off_replica()
            async with Node(redis.url, worker=1, **SETTINGS) as forgotten:
                taken += (early := await forgotten.next_ids(120_000))  # 30 s ahead of the clock
            redis.primary.kill()
            await asyncio.to_thread(redis.await_promotion)
            await eventually(lambda: survivor.status()["fences"], "a renewal on the new primary")
            assert [row["worker"] for row in (await admin.inspect(redis.url))["workers"]] == [0]
            async with Node(redis.url, worker=1, **SETTINGS) as successor:
                taken += (late := await successor.next_ids(2000))
        assert early[-1] < late[0]
        assert len(set(taken)) == len(taken)


async def test_with_replicas_set_a_deposed_primary_grants_nothing(tmp_path, tls):
    with WithSentinel(tmp_path, tls) as redis:
        await admin.init(redis.url, assume_new=True, **SETTINGS)
        taken = []
        async with busy_node(redis.url, taken, worker=0, replicas=1) as node:
            redis.guides[0].call("SENTINEL", "FAILOVER", SERVICE)
            await asyncio.to_thread(redis.await_promotion)
            # The old primary still takes writes, and a node on its side of a partition would use it.
            stranded = Node(f"{redis.primary.url}&db=2", worker=1, replicas=1, **SETTINGS)
            await stranded.start(wait=False)
            await eventually(lambda: stranded.status()["renewal_failures"], "its first attempt")
            with pytest.raises(Unavailable, match="only 0 of 1 replicas confirmed"):
                stranded.next_id_nowait()
            await stranded.close()
            redis.primary.call("REPLICAOF", "127.0.0.1", redis.replica.port)  # as Sentinel does, but later
            await eventually(lambda: node.status()["fences"], "a renewal on the new primary")
            async with Node(redis.url, worker=1, replicas=1, **SETTINGS) as other:
                taken += await other.next_ids(2000)
        assert len(set(taken)) == len(taken)


async def test_a_cluster_hands_over_to_a_replica_under_load_with_replicas_set(tmp_path):
    with WithCluster(tmp_path) as redis:
        url = url_of("+cluster", [free_port(), redis.replica.port], None)
        for server in (*redis.guides, redis.replica):
            server.call("ACL", "SETUSER", "ids", "on", f">{PASSWORD}", "~ringid:*", *ACL.split())
        url = url.replace("//:", "//ids:")
        await admin.init(url, assume_new=True, **SETTINGS)
        found = await examine(Settings(url, replicas=1, **SETTINGS))
        assert [finding for finding in found if finding.level == "error"] == []
        with pytest.raises(ConfigError, match=r"use redis\+cluster://"):
            await admin.inspect(redis.replica.url)
        taken = []
        async with busy_node(url, taken, replicas=1) as one, busy_node(url, taken, replicas=1) as two:
            redis.replica.call("CLUSTER", "FAILOVER")
            await eventually(lambda: one.status()["fences"] and two.status()["fences"], "both to renew")
            assert redis.replica.call("HLEN", "ringid:default") == 3
            assert one.status()["leases_lost"] == two.status()["leases_lost"] == 0
        assert len(set(taken)) == len(taken)


async def test_sentinel_is_asked_at_each_operation_and_any_one_will_do(tmp_path):
    with WithSentinel(tmp_path, sentinels=2) as redis:
        for old, new, cause in [
            ("hunter3", "hunter4", "Sentinel refused the login"),
            ("hunter2", "hunter4", "refused the login: check the user"),
            (f"/{SERVICE}/", "/other/", "no service named 'other'"),
        ]:
            with pytest.raises(ConfigError, match=cause) as refusal:
                await admin.inspect(redis.url.replace(old, new).replace("@", f"@127.0.0.1:{free_port()},"))
            assert "hunter" not in str(refusal.value)

        frozen, sound = redis.guides
        frozen.send(signal.SIGSTOP)
        async with Proxy(sound.port) as far_away:
            far_away.delay_s = 0.15
            assert not (
                await admin.inspect(url_of("+sentinel", [far_away.port, frozen.port], None), timeout=30)
            )["exists"]

        store = open_store(Settings(redis.url))
        await store.write(Write("field", "old", None, None, (before := await store.read()).incarnation))
        sound.call("SENTINEL", "FAILOVER", SERVICE)
        address = ("SENTINEL", "GET-MASTER-ADDR-BY-NAME", SERVICE)
        await eventually(lambda: sound.call(*address)[1] == str(redis.replica.port), "the failover")
        assert redis.primary.replication()["role"] == "master"
        assert (await store.read()).incarnation != before.incarnation
        await store.close()


async def test_a_sentinel_that_is_out_of_date_is_not_asked_first_again(tmp_path):
    with WithSentinel(tmp_path, sentinels=2) as redis:
        stale = redis.guides[0]
        stale.call("SENTINEL", "REMOVE", SERVICE)
        stale.call("SENTINEL", "MONITOR", SERVICE, "127.0.0.1", free_port(), 2)
        for guide in redis.guides:
            guide.call("ACL", "SETUSER", "asker", "on", "nopass", "+sentinel|get-master-addr-by-name")
        assert "created" in await admin.init(f"{redis.url}&sentinel_username=asker", assume_new=True)
