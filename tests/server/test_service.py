"""Whose fault a `ConfigError` is."""

import time

import pytest

from ringid import Client, ConfigError, Node, Unavailable
from ringid.node.health import EmptyRing
from ringid.server.service import Service
from tests.harness.processes import wait_until
from tests.harness.servers import init
from tests.server.wire import until


class HurriedClock:
    """The real time, which a real store agrees with, until the lease is made to run out."""

    def __init__(self):
        self.ahead_s = 0
        self.arguments = {
            "wall_clock": lambda: time.time() + self.ahead_s,
            "monotonic_clock": lambda: time.monotonic() + self.ahead_s,
        }


def rotate_password(redis_server):
    with redis_server.client() as admin:
        admin.config_set("requirepass", "new")
        admin.client_kill_filter(_type="normal")


async def test_a_client_leaves_a_server_whose_stores_password_was_rotated(serve, redis_server, redis_url):
    clock, cut_off, healthy = HurriedClock(), await serve(), await serve()
    async with Node(redis_url, **clock.arguments, timeout=60) as node:
        cut_off.service.node = node
        async with Client(f"{cut_off.url},{healthy.url}", timeout=120) as client:
            await client.next_id()
            rotate_password(redis_server)
            clock.ahead_s = 120
            await until(lambda: node.health().if_empty is EmptyRing.REFUSED)
            assert len({await client.next_id() for _ in range(100)}) == 100
    assert healthy.node.status()["issued"] == 100
    assert cut_off.service.errors == {"Unavailable": 1}


def test_over_http_that_is_a_503_and_leafs_status_stays(start, redis_server, redis_url):
    clock = HurriedClock()
    site = start(url=redis_url, layout="default", **clock.arguments)
    rotate_password(redis_server)
    clock.ahead_s = 120
    wait_until(lambda: site.service.node.health().if_empty is EmptyRing.REFUSED)
    reply = site.get("/v1/id")
    assert (reply.status_code, reply.json()["error"], reply.headers["retry-after"]) == (
        503,
        "Unavailable",
        "1",
    )
    assert "password" in reply.json()["message"]
    assert site.get("/api/snowflake/get/any").status_code == 500


async def test_a_server_that_never_served_keeps_its_config_error(redis_server, redis_url):
    rotate_password(redis_server)
    node = Node(redis_url, timeout=60)
    await node.start(wait=False)
    await until(node.fatal_error)
    with pytest.raises(ConfigError, match="password"):
        await Service(node.settings, node).runs(1, None, None)
    await node.close()


async def test_a_namespace_that_is_made_again_with_another_layout_is_one_servers_trouble(
    redis_server, redis_url
):
    async with Node(redis_url, timeout=60) as node:
        await node.next_id()
        redis_server.call("FLUSHALL")
        init(redis_url, layout="js53")
        await until(lambda: "has the layout" in str(node.health().cause))
        node.session.filler.forget_windows()  # as when its lease has run out
        with pytest.raises(Unavailable, match="the namespace has the layout"):
            await Service(node.settings, node).runs(1, None, None)


def test_a_counters_config_error_stays_one(start):
    site = start(tags={"order": 1})
    site.sql("UPDATE leaf_alloc SET step = 0")
    reply = site.get("/v1/id?tag=order")
    assert (reply.status_code, reply.json()["error"]) == (500, "ConfigError")
