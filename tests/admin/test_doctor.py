"""`ringid doctor`: each finding appears when it should and only then, and nothing is written."""

import json
import os
import signal
import time
from dataclasses import replace

import pytest

from ringid import Layout, Node, Segments, Settings, admin
from ringid.admin.doctor import examine, namespace
from ringid.admin.doctor.servers import ACL
from ringid.core.lease import View
from ringid.core.records import Reading
from tests.harness.processes import free_port, wait_until
from tests.harness.proxy import Proxy
from tests.harness.servers import RedisServer, ringid

DEFAULT = Layout.parse("default")


@pytest.fixture
def sqlite_url(tmp_path):
    return f"sqlite:///{tmp_path}/leases.db"


async def complaints(url, after=None, **settings):
    """The level of each finding that is not ok. A busy machine may make any round trip slow."""
    found = [each for each in await examine(Settings(url, **settings), after) if each.level != "ok"]
    assert all(each.advice and "hunter" not in each.message + each.advice for each in found)
    return {each.check: each.level for each in found if each.check != "round trip"}


def id_at(seconds_from_now):
    return DEFAULT.ids_of(DEFAULT.tick_at((time.time() + seconds_from_now) * 1000), 0, 1023)[-1]


async def test_a_sound_redis_passes_every_check(redis_url):
    checks = [finding.check for finding in await examine(Settings(redis_url))]
    assert ", ".join(checks) == (
        "store, permissions, eviction, persistence, replicas, round trip, clock, "
        "namespace, create, workers, lease, layout, ring"
    )
    assert await complaints(redis_url) == {}


async def test_it_writes_nothing_to_an_empty_redis_or_to_one_that_is_due_a_fence(redis_server):
    assert await complaints(redis_server.url) == {"namespace": "warning"}
    assert redis_server.call("INFO")["rdb_changes_since_last_save"] == redis_server.call("DBSIZE") == 0
    await admin.init(redis_server.url, assume_new=True)
    changes = redis_server.call("INFO")["rdb_changes_since_last_save"]
    assert await complaints(redis_server.url, lease=120) == {"namespace": "warning"}
    assert redis_server.call("INFO")["rdb_changes_since_last_save"] == changes


async def test_it_writes_nothing_to_sqlite(sqlite_url, tmp_path):
    fallback = {"segments_url": f"sqlite:///{tmp_path}/counters.db", "fallback_tag": "spare"}
    assert await complaints(sqlite_url, **fallback) == {"fallback": "error"}
    assert list(tmp_path.iterdir()) == []
    await admin.init(sqlite_url)
    async with Segments(fallback["segments_url"]) as segments:
        await segments.create("spare")
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    assert await complaints(sqlite_url, 0, **fallback) == {}
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


async def test_a_sqlite_file_that_cannot_be_written(sqlite_url, tmp_path, monkeypatch):
    assert await complaints(f"sqlite:///{tmp_path}/missing/leases.db") == {"permissions": "error"}
    await admin.init(sqlite_url)
    monkeypatch.setattr(os, "access", lambda path, mode: path == tmp_path)  # root can write to any file
    assert await complaints(sqlite_url) == {"permissions": "error"}


async def test_a_store_that_is_down_frozen_or_damaged(redis_server):
    assert await complaints(f"redis://:hunter2@127.0.0.1:{free_port()}") == {"store": "error"}
    redis_server.call("HSET", "ringid:default", "header", "{oops")
    assert await complaints(redis_server.url) == {"store": "error"}
    redis_server.send(signal.SIGSTOP)
    assert await complaints(redis_server.url, timeout=1, lease=2) == {"store": "error", "lease": "error"}


@pytest.mark.parametrize(
    ("without", "settings", "expected"),
    [
        ("", {}, {}),
        ("-hset", {}, {"permissions": "error"}),
        ("-hmget", {}, {"permissions": "error"}),
        ("resetkeys %R~*", {}, {"store": "error"}),
        ("-wait", {"replicas": 1}, {"permissions": "error", "replicas": "error"}),
        ("-info", {}, {"store": "error"}),
        ("-info", {"durable": True}, {"server": "warning"}),
    ],
)
async def test_permissions(redis_server, redis_url, without, settings, expected):
    redis_server.call("ACL", "SETUSER", "ids", "on", ">hunter2", "~ringid:*", *ACL.split(), *without.split())
    assert await complaints(redis_url.replace("//", "//ids:hunter2@"), **settings) == expected


@pytest.mark.parametrize(
    ("config", "settings", "expected"),
    [
        ("maxmemory 1gb maxmemory-policy allkeys-lru", {}, {"eviction": "warning"}),
        ("maxmemory 1gb maxmemory-policy volatile-lru", {}, {}),
        ("maxmemory 0 maxmemory-policy allkeys-lru", {}, {}),
        ("maxmemory 1", {}, {"permissions": "error"}),
        ("min-replicas-to-write 1", {}, {"permissions": "error"}),
        ("appendonly no", {"durable": True}, {"persistence": "error"}),
        ("appendonly yes appendfsync everysec", {"durable": True}, {"persistence": "error"}),
        ("appendonly yes appendfsync always", {"durable": True}, {}),
    ],
)
async def test_redis_s_settings(redis_server, redis_url, config, settings, expected):
    redis_server.call("CONFIG", "SET", *config.split())
    assert await complaints(redis_url, **settings) == expected


async def test_replicas(redis_server, tmp_path):
    redis_server.call("CONFIG", "SET", "repl-diskless-sync-delay", 0)
    with RedisServer(tmp_path, "--replicaof", "127.0.0.1", redis_server.port) as replica:
        wait_until(lambda: replica.call("INFO", "replication")["master_link_status"] == "up")
        await admin.init(url := redis_server.url, assume_new=True)
        assert await complaints(url, replicas=1) == {}
        assert await complaints(url) == {"replicas": "warning"}
        assert await complaints(url, replicas=2) == {"replicas": "error"}
        assert (await complaints(url, durable=True))["replicas"] == "error"
        assert (await complaints(replica.url))["permissions"] == "error"


@pytest.mark.parametrize(
    ("ahead_ms", "round_trip_ms", "levels"),
    [
        (0, 1, "ok ok"),
        (-1500, 150, "warning warning"),
        (5100, 1, "error ok"),
        (-5100, 1, "error ok"),
        (1200, 1200, "ok error"),
    ],
)
def test_clock_skew_and_round_trip(ahead_ms, round_trip_ms, levels):
    view = View(Reading(10**12, "", {}), None, {}, 10**12 + ahead_ms, round_trip_ms)
    assert f"{namespace.skew(Settings(), view).level} {namespace.round_trip(view).level}" == levels


async def test_a_distant_store_is_slow_but_not_skewed(redis_server, redis_url):
    async with Proxy(redis_server.port) as proxy:
        proxy.delay_s = 0.06
        found = {each.check: each for each in await examine(Settings(f"redis://127.0.0.1:{proxy.port}"))}
    assert (found["round trip"].level, found["clock"].level) == ("warning", "ok")


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({"lease": 10}, {"lease": "error"}),
        ({"lease": 10, "max_skew": 1}, {}),
        ({"lease": 20, "max_borrow": 20}, {"lease": "warning"}),
        ({"layout": "uidgenerator"}, {"layout": "error"}),
        ({"layout": "time=41,worker=10,sequence=12,epoch=2999-01-01"}, {"layout": "error"}),
        (
            {
                "layout": replace(
                    DEFAULT,
                    fields=(("time", 36), *DEFAULT.fields[1:]),
                    epoch_ms=int(time.time() - 7200) * 1000,
                )
            },
            {"layout": "warning"},
        ),
        ({"layout": "twitter"}, {"workers": "error"}),
        ({"layout": "twitter", "datacenter": 1}, {}),
    ],
)
async def test_settings_on_their_own(sqlite_url, settings, expected):
    assert await complaints(sqlite_url, **settings) == expected


@pytest.mark.parametrize(("is_costly", "outage"), [(False, "57 s, or 52 s"), (True, "51 s, or 46 s")])
def test_the_outage_that_a_lease_rides_out_depends_on_how_often_it_is_renewed(is_costly, outage):
    assert outage in namespace.lease(Settings(), None, is_costly).message


async def test_settings_against_the_namespace(sqlite_url):
    async with Node(sqlite_url, worker=3):
        assert await complaints(sqlite_url, layout="js53") == {"namespace": "error"}
        assert await complaints(sqlite_url, lease=30) == {"lease": "error"}
        assert await complaints(sqlite_url, worker_pool="3") == {"workers": "error"}
        assert await complaints(sqlite_url, worker_pool="3-4") == {}
        assert await complaints(sqlite_url, worker=3) == {"workers": "warning"}
    assert await complaints(sqlite_url, worker_pool="3") == {}


async def test_after(sqlite_url):
    apart = {"worker_pool": "0-1022"}
    assert await complaints(sqlite_url, id_at(-60), **apart) == {}
    assert await complaints(sqlite_url, id_at(-60), max_skew=100, lease=300, **apart) == {"after": "warning"}
    assert await complaints(sqlite_url, id_at(600), **apart) == {"after": "error"}
    assert await complaints(sqlite_url, 2**53, layout="js53") == {"after": "error"}


async def test_after_finds_another_generator_on_a_worker_id_of_the_pool(sqlite_url):
    for pool in ({}, {"worker_pool": "1023"}, {"worker": 1023}):
        assert await complaints(sqlite_url, id_at(-60), **pool) == {"generator": "error"}
    assert await complaints(sqlite_url, id_at(-3600)) == {"generator": "warning"}
    assert await complaints(sqlite_url, id_at(-90_000)) == {}
    async with Node(sqlite_url, worker=1023, timeout=60) as node:
        own = await node.next_id()
    assert "generator" not in await complaints(sqlite_url, own)
    assert await complaints(sqlite_url, id_at(-60)) == {"generator": "error"}


@pytest.mark.parametrize(
    ("start", "after", "level"),
    [
        (1001, 1000, None),
        (1000, 1000, "error"),
        (1, None, None),
        (DEFAULT.fallback_limit - 1, 1000, "warning"),
        (DEFAULT.fallback_limit, None, "error"),
        (1, DEFAULT.fallback_limit, "error"),
    ],
)
async def test_the_fallback_counter(sqlite_url, tmp_path, start, after, level):
    counters = f"sqlite:///{tmp_path}/counters.db"
    async with Segments(counters) as segments:
        await segments.create("spare", start)
    found = await complaints(sqlite_url, after, segments_url=counters, fallback_tag="spare")
    assert found == ({"fallback": level} if level else {})


def test_the_command_exits_with_1_on_an_error_and_2_on_wrong_usage(redis_server):
    warned = ringid("doctor", "--after", " 1,000 ", env={"RINGID_URL": redis_server.url})
    assert (warned.returncode, warned.stderr) == (0, "")
    assert "to do: run `ringid init`" in warned.stdout and "will exceed 1000\n" in warned.stdout

    failed = ringid("doctor", "--url", redis_server.url, "--lease", "2s", "--json")
    report = json.loads(failed.stdout)
    (finding,) = (each for each in report["findings"] if each["level"] == "error")
    assert (failed.returncode, report["ok"], finding["check"]) == (1, False, "lease")
    assert finding["advice"] == "raise lease to 15 s, or lower max_skew"

    for arguments in (["--url", "tcp://127.0.0.1:1"], ["--url", redis_server.url, "--after", "1.2e18"]):
        misused = ringid("doctor", *arguments)
        assert (misused.returncode, misused.stdout, misused.stderr.count("\n")) == (2, "", 1)
