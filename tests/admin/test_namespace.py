import pytest

from ringid import ConfigError, Node, Unavailable, admin
from ringid.stores.base import Outcome
from ringid.stores.redis import RedisStore


async def test_assume_new_skips_the_fence(redis_server):
    assert await admin.init(redis_server.url, assume_new=True) == "created the namespace"
    assert (await admin.inspect(redis_server.url))["fence_ms"] == 0


@pytest.mark.parametrize("answer", [Outcome.CONFLICT, Outcome.LATE, Unavailable("lost")], ids=repr)
async def test_assume_new_is_never_retried(redis_server, monkeypatch, answer):
    writes = []

    async def write(_, write):
        writes.append(write)
        if isinstance(answer, Exception):
            raise answer
        return answer

    monkeypatch.setattr(RedisStore, "write", write)
    with pytest.raises(Unavailable):
        await admin.init(redis_server.url, assume_new=True)
    assert [write.within_ms[1] - write.within_ms[0] for write in writes] == [2000]


async def test_assume_new_is_refused_where_records_show_otherwise(redis_server, redis_url):
    async with Node(redis_url):
        redis_server.call("HDEL", "ringid:default", "header")
        with pytest.raises(ConfigError, match="not new"):
            await admin.init(redis_url, assume_new=True)


async def test_init_refuses_another_layout(redis_url):
    with pytest.raises(ConfigError, match="has the layout"):
        await admin.init(redis_url, layout="js53")


async def test_the_lease_is_lowered_only_on_request_and_once_the_nodes_have_stopped(redis_url):
    await admin.init(redis_url, lease=20)
    async with Node(redis_url, lease=20) as node:
        assert node.status()["lease_left_seconds"] > 20
        with pytest.raises(Unavailable, match="stop every node"):
            await admin.init(redis_url, lease=20, reset_lease=True)
    assert await admin.init(redis_url, lease=20, reset_lease=True) == "lowered the lease from 60 s to 20 s"
    assert (await admin.inspect(redis_url))["lease_ms"] == 20_000
