"""Sentinel and Cluster, with passwords and TLS, failing over while nodes are busy."""

import asyncio
import re
import signal
from contextlib import asynccontextmanager
from functools import partial

import pytest

from ringid import ConfigError, Node, Settings, Unavailable, admin
from ringid.admin.doctor import examine
from ringid.admin.doctor.servers import ACL
from ringid.core import records
from ringid.core.records import Write
from ringid.stores import open_store
from ringid.stores.redis_primary import SENTINEL_ACL
from tests.harness.checks import increasing
from tests.harness.processes import free_port, wait_until
from tests.harness.proxy import Proxy
from tests.harness.topologies import PASSWORD, SERVICE, WithCluster, WithSentinel, stranded, url_of
from tests.stores.support import refused_start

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
            cut_off = Node(f"{redis.primary.url}&db=2", worker=1, replicas=1, **SETTINGS)
            await cut_off.start(wait=False)
            await eventually(lambda: cut_off.status()["renewal_failures"], "its first attempt")
            with pytest.raises(Unavailable, match="only 0 of 1 replicas confirmed"):
                cut_off.next_id_nowait()
            await cut_off.close()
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


async def test_sentinel_is_asked_at_each_operation_and_a_majority_will_do(tmp_path):
    with WithSentinel(tmp_path) as redis:
        for old, new, cause in [
            ("hunter3", "hunter4", "Sentinel refused the login"),
            ("hunter2", "hunter4", "refused the login: check the user"),
            (f"/{SERVICE}/", "/other/", "no service of that name"),
        ]:
            with pytest.raises(ConfigError, match=cause) as refusal:
                await admin.inspect(redis.url.replace(old, new).replace("@", f"@127.0.0.1:{free_port()},"))
            assert "hunter" not in str(refusal.value)

        frozen, sound, other = redis.guides
        frozen.send(signal.SIGSTOP)
        async with Proxy(sound.port) as far_away:
            far_away.delay_s = 0.15
            assert not (
                await admin.inspect(url_of("+sentinel", [far_away.port, frozen.port], None), timeout=30)
            )["exists"]

        store = open_store(Settings(redis.url))
        await store.write(Write("field", "old", None, None, (before := await store.read()).incarnation))
        sound.call("SENTINEL", "FAILOVER", SERVICE)
        await eventually(lambda: sound.named_port() == other.named_port() == redis.replica.port, "a failover")
        assert redis.primary.replication()["role"] == "master"
        assert (await store.read()).incarnation != before.incarnation
        await store.close()


async def test_each_sentinel_has_one_vote_and_one_that_is_out_of_date_is_outvoted(tmp_path):
    with WithSentinel(tmp_path) as redis:
        stale, sound, other = redis.guides
        stale.call("SENTINEL", "REMOVE", SERVICE)
        stale.call("SENTINEL", "MONITOR", SERVICE, "127.0.0.1", free_port(), 2)
        url = f"{redis.url}&sentinel_username=asker"
        for guide in redis.guides:
            guide.call("ACL", "SETUSER", "asker", "on", "nopass", SENTINEL_ACL.split()[0])
        with pytest.raises(ConfigError, match=re.escape(SENTINEL_ACL)):
            await admin.inspect(url, timeout=60)
        for guide in redis.guides:
            guide.call("ACL", "SETUSER", "asker", *SENTINEL_ACL.split())
        assert "created" in await admin.init(url, assume_new=True, timeout=60)

        other.kill()
        async with Proxy(sound.port) as alias:
            for each in (url, url_of("+sentinel", [sound.port, alias.port], None)):
                with pytest.raises(Unavailable, match=r"only 1 of the 3 Sentinels.*SENTINEL RESET"):
                    await admin.inspect(each, timeout=60)


@pytest.mark.parametrize("mode", ["+sentinel", "+cluster"])
async def test_a_primary_that_is_cut_off_takes_writes_but_grants_nothing(tmp_path, mode):
    """The stranded node's URL lists only a host on its own side."""
    with (WithSentinel if mode == "+sentinel" else WithCluster)(tmp_path, can_split=True) as redis:
        await admin.init(redis.url, assume_new=True, **SETTINGS)
        guide = redis.guides[0] if mode == "+sentinel" else redis.primary
        url = stranded(url_of(mode, [guide.public_port], None))
        store, taken = open_store(Settings(url)), []
        async with (
            busy_node(redis.url, taken, worker=0) as survivor,
            busy_node(url, taken, worker=1) as left_behind,
        ):
            assert survivor.store.risks == []
            reading = await store.read()
            write = Write("worker:0:2", "a claim", None, reading.fields["header"], reading.incarnation)
            if mode == "+cluster":  # when it wakes, it takes writes until it notices that it is alone
                redis.primary.call("CONFIG", "SET", "cluster-node-timeout", 600_000)
                redis.primary.send(signal.SIGSTOP)
            redis.strand(redis.primary, guide)
            await asyncio.to_thread(redis.await_promotion)
            redis.primary.send(signal.SIGCONT)
            await eventually(lambda: survivor.status()["fences"], "a renewal on the new primary")
            assert redis.primary.call("SET", "{ringid:default}probe", 1)
            with pytest.raises(Unavailable, match=r"only 1 of the 3 \w+ name.*let this host reach"):
                await store.write(write)
            await eventually(lambda: "majority" in (left_behind.status()["cause"] or ""), "its error")
            with redis.primary.client(db=2 if mode == "+sentinel" else 0) as deposed:
                _, granted = records.decode(deposed.hgetall("ringid:default"))
            assert max(each.checkpoint_ms for each in granted.values()) < survivor.status()["fence_ms"]
            redis.strand()
            await eventually(lambda: left_behind.status()["fences"], "it to find the new primary")
        await store.close()
        assert len(set(taken)) == len(taken)


async def test_a_node_renews_while_its_slot_is_moved(tmp_path):
    with WithCluster(tmp_path) as redis:
        for server in redis.guides:
            server.call("ACL", "SETUSER", "ids", "on", f">{PASSWORD}", "~ringid:*", *ACL.split())
        await admin.init(url := redis.url.replace("//:", "//ids:"), assume_new=True, **SETTINGS)
        with pytest.raises(Unavailable, match=r"holds another \('default'"):
            await refused_start(url, namespace="defualt")
        source, target = redis.primary, next(each for each in redis.guides if each is not redis.primary)
        slot, taken = source.call("CLUSTER", "KEYSLOT", "ringid:default"), []
        async with busy_node(url, taken, worker=0) as node:
            target.call("CLUSTER", "SETSLOT", slot, "IMPORTING", source.call("CLUSTER", "MYID"))
            source.call("CLUSTER", "SETSLOT", slot, "MIGRATING", target.call("CLUSTER", "MYID"))
            source.call("MIGRATE", "127.0.0.1", target.port, "ringid:default", 0, 60_000, "AUTH", PASSWORD)
            await eventually(lambda: node.status()["fences"], "a renewal on the other server")
            assert node.status()["leases_lost"] == 0
            assert [row["worker"] for row in (await admin.inspect(url, timeout=60))["workers"]] == [0]
