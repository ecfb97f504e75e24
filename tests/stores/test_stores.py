"""One contract, on Redis, fakeredis, PostgreSQL, MariaDB, SQLite and memory."""

import asyncio
import sqlite3
import time
import uuid
from dataclasses import replace

import fakeredis
import pytest

from ringid import ConfigError, Node, Settings, Unavailable, admin
from ringid.stores import open_store, redis_primary
from ringid.stores.base import Outcome
from tests.harness.checks import increasing
from tests.harness.patience import with_growing_timeout
from tests.sql.support import prepare, put


@pytest.fixture(params=["redis", "fakeredis", "postgres", "mariadb", "sqlite", "memory"])
def where(request, tmp_path, monkeypatch):
    """The settings that name an empty store."""
    if request.param == "redis":
        return {"url": request.getfixturevalue("redis_server").url}
    if request.param in ("postgres", "mariadb"):
        return {"url": request.getfixturevalue(request.param).owner_url}
    if request.param == "fakeredis":
        server = fakeredis.FakeServer()
        monkeypatch.setattr(
            redis_primary, "Redis", lambda **_: fakeredis.FakeAsyncRedis(server=server, decode_responses=True)
        )
        return {"url": "redis://127.0.0.1:1", "durable": True}  # it has no INFO
    return {
        "url": f"sqlite:///{tmp_path}/leases.db" if request.param == "sqlite" else f"memory://{uuid.uuid4()}"
    }


@pytest.fixture
async def store(where):
    store = open_store(Settings(**where))
    yield store
    await store.close()


async def test_an_empty_store_tells_the_time(store):
    before = time.time()
    reading = await store.read()
    assert reading.fields == {}
    assert before * 1000 - 1 <= reading.now_ms <= time.time() * 1000 + 1


async def test_text_comes_back_exactly_and_a_read_can_be_narrow(store):
    fields = {"header": "9007199254740993", "a": 'it\'s "订单"\n', "b": "1e3"}
    for field, value in fields.items():
        await put(store, field, value)
    assert (await store.read()).fields == fields
    assert (await store.read(["a", "missing"])).fields == {"a": fields["a"]}


@pytest.mark.parametrize(
    ("meanwhile", "outcome"), [("header", Outcome.CONFLICT), ("a", Outcome.CONFLICT), ("b", Outcome.WRITTEN)]
)
async def test_a_write_depends_on_the_header_and_its_own_field_only(store, meanwhile, outcome):
    write = await prepare(store, "a", "mine")
    await put(store, meanwhile, "theirs")
    assert await store.write(write) is outcome
    assert ((await store.read()).fields.get("a") == "mine") == (outcome is Outcome.WRITTEN)


async def test_a_write_fails_when_repeated_late_or_meant_for_another_incarnation(store):
    write, now_ms = await prepare(store, "header", "x"), (await store.read()).now_ms
    assert await store.write(replace(write, incarnation="earlier")) is Outcome.CONFLICT
    assert await store.write(replace(write, within_ms=(0, now_ms - 1))) is Outcome.LATE
    assert await store.write(replace(write, within_ms=(now_ms + 10**6, now_ms + 10**7))) is Outcome.LATE
    assert (await store.read()).fields == {}
    assert await store.write(replace(write, within_ms=(now_ms, now_ms + 10**6))) is Outcome.WRITTEN
    assert await store.write(write) is Outcome.CONFLICT


async def test_namespaces_are_apart(store, where):
    await put(store, "header", "x")
    other = open_store(Settings(**where, namespace="other"))
    assert (await other.read()).fields == {}
    await other.close()


@pytest.mark.parametrize("worker", ["auto", "hash"])
async def test_32_nodes_with_one_host_name_and_pid_start_together_on_an_empty_store(where, worker):
    nodes = [Node(**where, worker=worker, worker_pool="0-31", timeout=60) for _ in range(32)]
    await asyncio.gather(*(node.start() for node in nodes))
    workers = [node.layout.decode(await node.next_id()).worker for node in nodes]
    await asyncio.gather(*(node.close() for node in nodes))
    assert sorted(workers) == list(range(32))
    assert {row["state"] for row in (await admin.inspect(**where))["workers"]} == {"released"}


async def test_a_successor_continues_above_borrowed_ids(where):
    await admin.init(**where, layout="js53", assume_new=True)
    ids = []
    for _ in range(3):
        async with Node(**where, layout="js53", worker=3) as node:
            ids += await node.next_ids(100_000)
    assert increasing(ids)


async def test_a_fifth_node_on_four_worker_ids_is_told_who_holds_them(where):
    await admin.init(**where, assume_new=True)
    nodes = [Node(**where, worker_pool="0-3") for _ in range(4)]
    for node in nodes:
        await node.start()

    @with_growing_timeout
    async def start_a_fifth(timeout):
        with pytest.raises(Unavailable, match=f"no worker ID is free.*3 by {nodes[0].status()['holder']}"):
            await Node(**where, worker_pool="0-3", timeout=timeout).start()

    await start_a_fifth()
    await asyncio.gather(*(node.close() for node in nodes))


@pytest.mark.parametrize(
    ("field", "value", "cause"), [("worker:0:1", "{oops", "damaged"), ("header", '{"format":2}', "format 2")]
)
async def test_what_cannot_be_read_is_not_overwritten(store, where, field, value, cause):
    await put(store, field, value)
    for attempt in (Node(**where).start, lambda: admin.init(**where, assume_new=True)):
        with pytest.raises(ConfigError, match=cause):
            await attempt()
    assert (await store.read()).fields == {field: value}


async def test_a_redis_key_of_the_wrong_type_is_left_alone(redis_server):
    redis_server.call("SET", "ringid:default", "precious")
    with pytest.raises(ConfigError, match="not a hash"):
        await Node(redis_server.url).start()
    assert redis_server.call("GET", "ringid:default") == "precious"


async def test_redis_keeps_one_key_without_a_ttl_and_a_restart_changes_its_incarnation(
    redis_server, redis_url
):
    async with Node(redis_url) as node:
        ttls = {key: redis_server.call("TTL", key) for key in redis_server.call("KEYS", "*")}
        assert ttls == {"ringid:default": -1, "ringid:/namespaces": -1}
        assert node.status()["fence_ms"] == 0
    redis_server.call("SAVE")
    redis_server.kill()
    redis_server.start()
    async with Node(redis_url, durable=True) as node:
        assert node.status()["fence_ms"] == 0
    async with Node(redis_url) as node:
        assert node.status()["fence_ms"] > time.time() * 1000


@pytest.mark.parametrize(
    "url", ["sqlite:///leases.db", "sqlite://", "sqlite:///:memory:", "sqlite:////x.db?mode=ro"]
)
def test_sqlite_needs_an_absolute_path(url):
    with pytest.raises(ConfigError, match=r"such as sqlite:///~/ids\.db"):
        Node(url)


async def test_sqlite_reads_create_nothing_and_foreign_files_are_left_alone(tmp_path):
    path = tmp_path / "leases.db"
    assert not (await admin.inspect(f"sqlite:///{path}"))["exists"]
    assert not path.exists()
    path.write_text("not a database, " * 100)
    for url in (f"sqlite:///{path}", f"sqlite:///{tmp_path}/no/such/folder.db"):
        with pytest.raises(ConfigError, match="database"):
            await Node(url).start()
    assert path.read_text() == "not a database, " * 100


async def test_sqlite_format_1(tmp_path):
    await admin.init(f"sqlite:///{tmp_path}/leases.db")
    db = sqlite3.connect(tmp_path / "leases.db")
    assert db.execute("SELECT namespace, field, value ->> 'fence_ms' FROM ringid").fetchall() == [
        ("default", "header", 0)
    ]
    assert db.execute("PRAGMA journal_mode").fetchone() == ("delete",)
    db.close()


def test_a_sqlite_url_may_name_a_driver_and_the_home_folder_but_holds_no_comment(tmp_path, monkeypatch):
    for name in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(name, str(tmp_path))
    assert open_store(Settings("sqlite+aiosqlite:///~/ids.db")).path == tmp_path / "ids.db"
    with pytest.raises(ConfigError, match="no comment after the path"):
        open_store(Settings("sqlite:///~/ids.db # local"))
