"""Ordinary mistakes, and `doctor`'s word on them, against real servers and files."""

import asyncio
import json
import logging
import os
import socket
import sqlite3
import subprocess
import sys
import time
from contextlib import closing

import pytest

from ringid import Node, Settings, Unavailable, admin
from ringid.admin.doctor import examine
from ringid.core import records
from ringid.stores.redis import RedisStore
from tests.harness import posix
from tests.harness.processes import clean_env, data_home, free_port, wait_until
from tests.harness.servers import RedisServer, ringid
from tests.harness.topologies import Twemproxy

RELEASE_ACL = "~ringid:* +eval +time +info +hget +hmget +hgetall +hset"


async def findings(url, beside=(), **settings):
    return {each.check: each for each in await examine(Settings(url, timeout=60, **settings), None, beside)}


async def test_only_a_primary_grants_and_unconfirmed_replicas_are_a_warning(
    redis_server, redis_url, tmp_path, caplog
):
    redis_server.call("CONFIG", "SET", "repl-diskless-sync-delay", 0)
    follows = ("--replicaof", "127.0.0.1", redis_server.port, "--replica-read-only", "no")
    with RedisServer(tmp_path, *follows) as replica:
        wait_until(lambda: replica.call("EXISTS", "ringid:default"))
        for durable in (False, True):
            node = Node(replica.url, durable=durable, timeout=60)
            await node.start(wait=False)
            with pytest.raises(Unavailable, match="is a replica"):
                await node.next_runs(1, fail_fast=True)
            await node.close()
            assert "is a replica" in (await findings(replica.url, durable=durable))["permissions"].message
        assert replica.call("HKEYS", "ringid:default") == ["header"]

        risks = []
        await admin.init(redis_url, on_risk=risks.append, timeout=60)
        async with Node(redis_url, timeout=60):
            assert "IDs can repeat. Set replicas to 1" in risks[0]
            assert risks[0] in caplog.messages


async def test_a_primary_that_is_demoted_renews_nothing(redis_server, redis_url):
    async with Node(redis_url, timeout=60) as node:
        redis_server.call("CONFIG", "SET", "replica-read-only", "no")
        redis_server.call("REPLICAOF", "127.0.0.1", free_port())
        before = redis_server.call("HGETALL", "ringid:default")
        await asyncio.to_thread(wait_until, lambda: "is a replica" in (node.status()["cause"] or ""))
        assert redis_server.call("HGETALL", "ringid:default") == before


async def test_a_replica_that_lags_is_not_taken_for_a_store_that_lost_writes(redis_server, redis_url, caplog):
    async with Node(redis_url, timeout=60, worker=0) as node:
        redis_server.call("CONFIG", "SET", "replica-read-only", "no")
        redis_server.call("REPLICAOF", "127.0.0.1", free_port())
        earlier = records.Record(None, "an earlier holder", 0, 1, None)
        redis_server.call("HSET", "ringid:default", "worker:0:0", records.encode(earlier))
        redis_server.call("CONFIG", "SET", "replica-read-only", "yes")
        await asyncio.to_thread(wait_until, lambda: "is a replica" in (node.status()["cause"] or ""))
        assert node.next_id_nowait()
    assert "lost writes" not in caplog.text
    assert (await admin.inspect(redis_url, timeout=60))["exists"]


@posix.only
async def test_a_running_node_notices_a_sqlite_file_that_went_back_with_its_witness(tmp_path, caplog):
    path = tmp_path / "leases.db"
    await admin.init(url := f"sqlite:///{path}", lease=4)
    (tmp_path / "copy").write_bytes(path.read_bytes())
    async with Node(url, lease=4, max_skew=0.5, timeout=60) as node:
        os.remove(f"{path}-queue")
        os.replace(tmp_path / "copy", path)
        await asyncio.to_thread(wait_until, lambda: node.status()["fence_ms"])
    assert "lost writes without a sign" in caplog.text


async def test_a_slip_in_the_database_number(redis_url):
    slip = f"{redis_url}/1"
    found = (await findings(redis_url))["create"]
    assert found.level == "ok" and "set create to false" in found.advice
    assert (await findings(slip, create=False))["namespace"].level == "error"
    found = (await findings(slip))["create"]
    assert found.level == "error" and "database 0" in found.message
    await admin.init(slip, create=False, assume_new=True, timeout=60)
    assert (await findings(redis_url))["create"].level == "warning"


async def test_doctor_says_when_it_cannot_verify_durable(redis_server, redis_url):
    redis_server.call("CONFIG", "SET", "appendonly", "yes")
    for without, check in (("", "persistence"), ("-info", "server")):
        redis_server.call("ACL", "SETUSER", "ids", "on", ">hunter2", *f"{RELEASE_ACL} {without}".split())
        found = (await findings(redis_url.replace("//", "//ids:hunter2@"), durable=True))[check]
        assert found.level == "warning" and "durable cannot be verified" in found.message


@pytest.mark.parametrize("keys", ["~ringid:*", "~ringid:default"])
async def test_history_needs_no_more_of_the_acl_and_does_without_its_key(redis_server, redis_url, keys):
    redis_server.call("ACL", "SETUSER", "ids", "on", ">hunter2", keys, *RELEASE_ACL.split()[1:])
    url, ids = redis_url.replace("//", "//ids:hunter2@"), []
    for _ in range(2):
        async with Node(url, worker=5, timeout=60) as node:
            ids.append(await node.next_id())
    first, last = [await admin.who_issued(id, url, timeout=60) for id in ids]
    assert last["pid"] == os.getpid()
    assert first["pid"] == os.getpid() if keys == "~ringid:*" else "could not be read" in first["answer"]


def test_history_lies_in_its_namespace_s_cluster_slot():
    from redis.crc import key_slot

    store = RedisStore("redis://127.0.0.1", "shop:é")
    assert key_slot(store.history_key.encode()) == key_slot(store.key.encode())


async def test_inspect_names_the_issuer_of_an_id(tmp_path):
    url, ids = f"sqlite:///{tmp_path}/leases.db", []
    for _ in range(2):
        async with Node(url, worker=5, layout="js53", timeout=60) as node:
            ids.append(await node.next_id())
    said = ringid("inspect", "--url", url, "--id", f" {ids[0]:,} ").stdout
    assert said.startswith(f"{ids[0]}: process {os.getpid()} on host {socket.gethostname()} held worker ID 5")
    found = json.loads(ringid("inspect", "--url", url, "--id", ids[0] // 2, "--json").stdout)
    assert (found["id"], found["holder"]) == (str(ids[0] // 2), None)
    assert "does not reach back" in found["answer"]
    assert ringid("inspect", "--url", url, "--id", "1.2e18").returncode == 2


async def test_a_fence_from_a_fast_clock_is_an_error_until_it_is_reset(tmp_path):
    url = f"sqlite:///{tmp_path}/leases.db"
    await admin.init(url, lease=30)
    async with Node(url, wall_clock=lambda: time.time() + 8 * 3600, worker=0, timeout=60) as fast:
        await fast.next_id()
    found = (await findings(url))["namespace"]
    assert found.level == "error" and "--reset-fence" in found.advice
    (record,) = (await admin.inspect(url))["workers"]

    async with asyncio.timeout(120):
        blocked = Node(url, timeout=100, worker_pool="0-1")
        await blocked.start(wait=False)
        done = await asyncio.to_thread(ringid, "init", "--url", url, "--reset-fence", "--lease", "20")
        assert "moved the fence" in done.stderr
        assert "warning: the lease of 20 s is shorter" in done.stderr
        assert blocked.layout.decode(await blocked.next_id()).worker == 1
        await blocked.close()
    report = await admin.inspect(url)
    assert report["workers"][0] == record
    assert (report["lease_ms"], report["fence_ms"] <= report["now_ms"] + 62_000) == (60_000, True)
    assert (await findings(url))["namespace"].level != "error"
    assert (await findings(url, worker=0))["workers"].level == "error"


def test_init_and_doctor_warn_when_no_url_is_set(tmp_path):
    env = data_home(tmp_path)
    assert "warning: no url is set" in ringid("init", env=env).stderr
    first = json.loads(ringid("doctor", "--json", env=env).stdout)["findings"][0]
    assert first["level"] == "warning" and "repeat one another's IDs" in first["message"]


async def test_a_locked_sqlite_file_is_waited_for_within_timeout(tmp_path):
    url = f"sqlite:///{tmp_path}/leases.db"
    with closing(sqlite3.connect(tmp_path / "leases.db", isolation_level=None)) as db:
        db.execute("BEGIN EXCLUSIVE")
        with pytest.raises(Unavailable, match=r"database is locked|no answer"):
            await admin.inspect(url, timeout=1)
        asyncio.get_running_loop().call_later(1.5, db.execute, "COMMIT")
        assert not (await admin.inspect(url, timeout=60))["exists"]


CROWD = """
import asyncio, os, sys
import ringid.stores.sqlite
from ringid import Node

async def main():
    node = Node(sys.argv[1], timeout=600, lease=2400, ring_size=2)
    await node.start()
    os.write(1, f"{node.status()['worker']} {node.status()['renewal_failures']}\\n".encode())

gate, opener = os.pipe()
for _ in range(int(sys.argv[2])):
    if not os.fork():
        os.close(opener)
        os.read(gate, 1)
        asyncio.run(main())
        os._exit(0)
"""


@posix.only
def test_200_processes_start_together_on_sqlite(tmp_path):
    url = f"sqlite:///{tmp_path}/leases.db"
    asyncio.run(admin.init(url, lease=2400))
    command = [sys.executable, "-c", CROWD, url, "200"]
    lines = subprocess.check_output(command, env=clean_env(), text=True, timeout=700).splitlines()
    workers, failures = zip(*map(str.split, lines), strict=True)
    assert (len(set(workers)), set(failures)) == (200, {"0"})


async def test_redis_behind_twemproxy(redis_server, tmp_path, caplog):
    with Twemproxy(tmp_path, redis_server) as proxy:
        await admin.init(proxy.url, assume_new=True, timeout=60)
        ids = []
        for _ in range(2):
            async with Node(proxy.url, worker=1, timeout=60) as node:
                ids.append(await node.next_id())
        assert (await admin.who_issued(ids[0], proxy.url))["pid"] == os.getpid()
        found = await findings(proxy.url)
        assert (found["permissions"].level, found["eviction"].level) == ("ok", "ok")
        redis_server.call("CONFIG", "SET", "appendonly", "yes")
        assert "cannot be verified" in (await findings(proxy.url, durable=True))["persistence"].message
    assert not [record for record in caplog.records if record.levelno >= logging.WARNING]
