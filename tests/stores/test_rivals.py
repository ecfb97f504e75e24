"""A node creates its namespace only on a server that holds no other: Redis and SQLite."""

import asyncio

import pytest

from ringid import ConfigError, Node, Settings, Unavailable, admin
from ringid.stores import open_store
from ringid.stores.redis import LIST_KEY
from tests.harness.processes import wait_until
from tests.stores.support import refused_start

QUICK = {"lease": 4, "max_skew": 0.5, "timeout": 60}
DOCUMENTED_ACL = "~ringid:* +eval +time +info +hget +hmget +hgetall +hset"


@pytest.fixture(params=["redis", "sqlite"])
def url(request, sqlite_url):
    return request.getfixturevalue("redis_server").url if request.param == "redis" else sqlite_url


async def rivals(url, reserve=False, **settings):
    store = open_store(Settings(url, **settings))
    try:
        return await store.rivals(reserve=reserve)
    finally:
        await store.close()


async def test_a_misspelt_namespace_is_refused_until_it_is_meant(url):
    async with Node(url, namespace="orders", **QUICK) as first:
        assert await first.next_id()
    with pytest.raises(Unavailable, match=r"holds another \('orders'.*check the URL.*`ringid init`"):
        await refused_start(url, namespace="ordres")
    assert not (await admin.inspect(url, namespace="ordres", timeout=60))["exists"]
    assert await rivals(url, namespace="orders") == []

    await admin.init(url, namespace="invoices", assume_new=True, **QUICK)
    for settings in ({"namespace": "invoices"}, {"namespace": "orders"}, {"namespace": "x", "create": True}):
        async with Node(url, **settings, **QUICK) as node:
            assert await node.next_id()
    assert len(await rivals(url, namespace="ordres")) == 3


async def test_of_those_that_arrive_together_only_one_namespace_is_let_in(url):
    names = ["a", "b", "c", "d"] * 2
    answers = await asyncio.gather(*(rivals(url, True, namespace=name) for name in names))
    admitted = [name for name, found in zip(names, answers, strict=True) if not found]
    assert len(admitted) == 2 and len(set(admitted)) == 1


@pytest.mark.parametrize(("right", "slip"), [(0, 1), (1, 0), (3, 5)])
async def test_another_database_number_is_refused_under_the_documented_acl(redis_server, right, slip):
    def login(database):
        rules = [*DOCUMENTED_ACL.split(), *(["+select"] if database else [])]
        redis_server.call("ACL", "SETUSER", f"user{database}", "on", ">secret", *rules)
        return f"{redis_server.url}/{database}".replace("//", f"//user{database}:secret@")

    await admin.init(login(right), assume_new=True, timeout=60)
    with pytest.raises(Unavailable, match=f"'default' in database {right}"):
        await refused_start(login(slip))


async def test_a_namespace_that_is_deleted_is_no_rival_and_one_that_is_not_listed_is(redis_server, redis_url):
    redis_server.call("DEL", LIST_KEY)
    assert await rivals(f"{redis_url}/1") == await rivals(redis_url, namespace="x") != []
    await admin.init(f"{redis_url}/2", namespace="orders", assume_new=True, timeout=60)
    redis_server.call("FLUSHDB")
    assert await rivals(redis_url) == []
    async with Node(f"{redis_url}/2", namespace="orders", timeout=60):  # a node lists it again
        assert await rivals(redis_url) == ["'orders' in database 2"]
    with redis_server.client(db=2) as client:
        client.flushdb()
    assert await rivals(redis_url) == []


async def test_a_running_node_mends_a_wipe_beside_another_namespace(redis_server, redis_url):
    await admin.init(redis_url, namespace="orders", assume_new=True, **QUICK)
    async with Node(redis_url, namespace="orders", **QUICK) as node:
        redis_server.call("DEL", "ringid:orders")
        await asyncio.to_thread(wait_until, lambda: node.status()["fences"])


async def test_a_user_who_cannot_see_the_list_needs_init(redis_server):
    redis_server.call(
        "ACL", "SETUSER", "ids", "on", ">secret", "~ringid:default", *DOCUMENTED_ACL.split()[1:]
    )
    url = redis_server.url.replace("//", "//ids:secret@")
    with pytest.raises(ConfigError, match="only `ringid init` creates this one"):
        await Node(url, timeout=60).start()
    await admin.init(url, assume_new=True, timeout=60)
    async with Node(url, timeout=60) as node:
        assert await node.next_id()
