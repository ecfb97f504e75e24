"""One Redis: URLs, sockets, TLS, logins and ACLs, and a server that stops answering."""

import asyncio
import re
import signal
import tempfile
from contextlib import suppress
from datetime import UTC, datetime

import pytest

from ringid import ConfigError, Node, Settings, Unavailable, admin
from ringid.admin.doctor.servers import ACL
from ringid.stores.redis_url import parse
from tests.harness.patience import with_growing_timeout
from tests.harness.processes import ROOT, wait_until
from tests.harness.servers import RedisServer, ringid
from tests.harness.topologies import PASSWORD, Certificates, SecuredRedis

MINIMAL_ACL = ["+eval", "+time", "+info", "+hget", "+hmget", "+hgetall", "+hset"]


async def lease_and_renew(url, **settings):
    """Uses every command that a node does."""
    await admin.init(url, assume_new=True, **settings)
    async with Node(url, **settings) as node:
        await node.store.read(["header"])
        return await node.next_id()


async def refusal(url, **settings):
    with pytest.raises(ConfigError) as caught:
        await lease_and_renew(url, **settings)
    assert "hunter" not in str(caught.value) and "\n" not in str(caught.value)
    return str(caught.value)


def user_url(server, *rules):
    server.call("ACL", "SETUSER", "ids", "reset", "on", ">hunter5", *rules)
    return f"redis://ids:hunter5@127.0.0.1:{server.port}"


@pytest.mark.parametrize(
    ("url", "seeds", "expected"),
    [
        ("redis://db", [("db", 6379)], {"db": 0, "username": None, "password": None}),
        (' "REDIS://db:7000/" ', [("db", 7000)], {"db": 0}),
        ("redis://[::1]:7000/3?", [("::1", 7000)], {"db": 3}),
        ("redis://db?DB=3&password=a+b%26@c", [("db", 6379)], {"db": 3, "password": "a+b&@c"}),
        ("redis://secret@db", [("db", 6379)], {"username": None, "password": "secret"}),
        ("redis://me:p@s/s#w?o=r:d@db/1", [("db", 6379)], {"username": "me", "password": "p@s/s#w?o=r:d"}),
        ("redis://me:p%40ss@db?db=2", [("db", 6379)], {"password": "p@ss", "db": 2}),
        ("redis://db/0?decode_responses=True&socket_timeout=5", [("db", 6379)], {"db": 0}),
        ("rediss://db?ssl_cert_reqs=CERT_NONE", [("db", 6379)], {"ssl": True, "ssl_check_hostname": False}),
        ("rediss://db", [("db", 6379)], {"ssl_cert_reqs": "required", "ssl_check_hostname": True}),
        ("redis+sentinel://a, b:1,/ids/4", [("a", 26379), ("b", 1)], {"db": 4}),
        ("valkey://db?family=0", [("db", 6379)], {"db": 0}),
        ("VALKEYS://valkey:valkey@valkey", [("valkey", 6379)], {"ssl": True, "password": "valkey"}),
        ("valkey+sentinel://a/ids", [("a", 26379)], {"db": 0}),
        ("redis+cluster://:pw@a:1,b/0", [("a", 1), ("b", 6379)], {"password": "pw"}),
    ],
)
def test_urls_as_people_type_them(url, seeds, expected):
    parsed = parse(Settings(url).url)
    assert (parsed.seeds, {name: parsed.options[name] for name in expected}) == (seeds, expected)


@pytest.mark.parametrize(
    ("url", "allowed"),
    [
        ("redis://", "HOST:PORT"),
        ("redis://:hunter2", "HOST:PORT"),
        ("redis://me:hunter2@db:99999", "up to 65535"),
        ("redis://:hunter2@a,b", "one host"),
        ("redis://:hunter2@db/zero", "database number"),
        ("redis://db?colour=red&password=@hunter2", "only the options"),
        ("redis://db?password=a&hunter2=b", "only the options"),
        ("redis://:hunter2@db?ssl_cert_reqs=none", "begins with rediss"),
        ("rediss://:hunter2@db?ssl_cert_reqs=maybe", "required, optional or none"),
        ("rediss://:hunter2@db?ssl_check_hostname=maybe", "ssl_check_hostname to be true or false"),
        ("rediss://:hunter2@db?ssl_ca_certs=/no/such.pem", "ssl_ca_certs to name"),
        (f"rediss://:hunter2@db?ssl_certfile={__file__}", "PEM certificate"),
        ("redis+sentinel://a?sentinel_password=hunter2", "service's name"),
        ("redis+cluster://:hunter2@a/1", "only 0"),
        ("redis://:hunter2@db?password_file=/run/secret", "not both"),
        ("unix://redis.sock?password=hunter2", "unix:///path"),
    ],
)
def test_a_bad_url_is_refused_before_connecting_and_without_its_password(url, allowed):
    with pytest.raises(ConfigError, match=allowed) as caught:
        Node(url)
    assert "hunter" not in str(caught.value)


async def test_a_unix_socket(tmp_path):
    with tempfile.TemporaryDirectory() as short:  # a socket's path has about 100 bytes at most
        path = f"{short}/redis.sock"
        with SecuredRedis(tmp_path, None, "--unixsocket", path) as server:
            await lease_and_renew(f"unix://:{PASSWORD}@{path}?db=3")
            assert sorted(server.client(db=3).keys()) == ["ringid:default", "ringid:{ringid:default}/history"]


async def test_tls_checks_the_server_and_presents_a_certificate(tmp_path, tls):
    with SecuredRedis(tmp_path, tls) as server:
        await lease_and_renew(server.url)
        stranger = Certificates(tmp_path)
        untrusted = server.url.replace(str(tls.ca), str(stranger.ca))
        assert re.search(r"not trusted \(.*certificate.*\): check ssl_ca_certs", await refusal(untrusted))
        await lease_and_renew(f"{untrusted}&ssl_cert_reqs=none")
        misnamed = server.url.replace("127.0.0.1", "localhost")
        assert "for another host" in await refusal(misnamed)
        await lease_and_renew(f"{misnamed}&ssl_check_hostname=no")
        for url in (
            f"{server.url.partition('?')[0]}?ssl_ca_certs={tls.ca}",
            f"redis://127.0.0.1:{server.port}",
        ):
            with pytest.raises(Unavailable, match=r"does it want TLS|(?i:certificate.required)"):
                await admin.inspect(url, timeout=60)


async def test_a_wrong_missing_or_needless_password(tmp_path, redis_server):
    with SecuredRedis(tmp_path, None) as server:
        for login in (":hunter9@", "", f"nobody:{PASSWORD}@"):
            assert "refused the login" in await refusal(f"redis://{login}127.0.0.1:{server.port}")
        result = ringid("next", "--url", f"redis://127.0.0.1:{server.port}?password=hunter9")
    assert (result.returncode, result.stdout, result.stderr.count("\n")) == (1, "", 1)
    assert "refused the login" in result.stderr and "hunter" not in result.stderr
    assert "refused the login" in await refusal(redis_server.url.replace("//", "//:hunter9@"))


async def test_a_password_file_is_read_at_each_new_connection(redis_server, tmp_path):
    secret = tmp_path / "secret"
    url = f"{user_url(redis_server, '~*', '+@all').replace(':hunter5', ':')}?password_file={secret}"
    assert "password_file cannot be read" in await refusal(url)
    secret.write_text("hunter5\n")
    store = Node(url).store
    await store.read()
    secret.write_text("hunter6 é\r\n", encoding="utf-8")
    redis_server.call("ACL", "SETUSER", "ids", "resetpass", ">hunter6 é")
    assert redis_server.call("CLIENT", "KILL", "USER", "ids") == 1
    with suppress(Unavailable):  # it may not have noticed yet
        await store.read()
    assert await store.send(("ACL", "WHOAMI")) == ["ids"]
    await store.close()


async def test_a_redis_that_forbids_scripts_is_told_to_allow_them(redis_server, tmp_path):
    with RedisServer(tmp_path, "--rename-command", "EVAL", "") as without:
        for url in (without.url, user_url(redis_server, "~*", "+@all", "-@scripting")):
            assert "allow EVAL" in await refusal(url)


async def test_a_tls_failure_shows_its_own_reason(tmp_path):
    expired = Certificates(tmp_path, not_after=datetime(2001, 1, 1, tzinfo=UTC))
    with SecuredRedis(tmp_path, expired) as server:
        assert "certificate has expired" in await refusal(server.url)


async def test_the_documented_acl_is_enough_and_none_of_it_is_spare(redis_server):
    assert f"~ringid:* {' '.join(MINIMAL_ACL)}\n" in (ROOT / "docs/operate/stores.md").read_text("utf-8")
    await lease_and_renew(user_url(redis_server, "~ringid:*", *MINIMAL_ACL))
    for needed in MINIMAL_ACL:
        url = user_url(redis_server, "~ringid:*", *(rule for rule in MINIMAL_ACL if rule != needed))
        assert "ACL" in await refusal(url), needed
    assert "ACL" in await refusal(user_url(redis_server, "~other:*", *MINIMAL_ACL))
    url = user_url(redis_server, "~ringid:*", *MINIMAL_ACL)
    assert re.search("ACL.*select", await refusal(f"{url}/1"))
    assert re.search("ACL.*wait", await refusal(url, replicas=1))
    await lease_and_renew(user_url(redis_server, "~ringid:default", *ACL.split()) + "/1")


@pytest.mark.parametrize("mishap", [ConfigError, TimeoutError])
async def test_a_call_that_fails_leaves_one_that_is_under_way_alone(redis_server, mishap):
    store = Node(redis_server.url).store
    redis_server.call("SET", store.history_key, "no hash")
    under_way = asyncio.create_task(store.send(("CLIENT", "ID"), ("BLPOP", "gate", 0)))
    await asyncio.to_thread(wait_until, lambda: redis_server.call("INFO")["blocked_clients"])
    with pytest.raises(mishap):
        if mishap is ConfigError:
            await store.read_history("0:0")
        await asyncio.wait_for(store.send(("BLPOP", "never", 0)), 0.05)
    redis_server.call("RPUSH", "gate", "open")
    its_id, popped = await under_way
    assert popped[1] == "open"
    assert await store.send(("CLIENT", "ID")) != [its_id]  # nothing from before a failure is used again
    await store.close()


async def test_a_user_without_info_needs_durable(redis_server):
    url = user_url(redis_server, "~*", "+@all", "-@dangerous")
    assert re.search(r"\+info.*durable", await refusal(url))
    assert redis_server.call("DBSIZE") == 0
    await lease_and_renew(url, durable=True)


async def test_a_server_of_another_kind_than_the_url_says(redis_server):
    host = redis_server.url.removeprefix("redis://")
    assert "no cluster" in await refusal(f"redis+cluster://{host}")
    assert "check the scheme" in await refusal(f"redis+sentinel://{host}/ids")
    assert "out of range" in await refusal(f"{redis_server.url}/99")
    redis_server.call("RPUSH", "ringid:default", "precious")
    assert "not a hash" in await refusal(redis_server.url)
    assert redis_server.call("LRANGE", "ringid:default", 0, -1) == ["precious"]


async def test_a_replica_takes_no_write(redis_server, tmp_path):
    replica = RedisServer(tmp_path, "--replicaof", "127.0.0.1", redis_server.port)
    with replica, pytest.raises(Unavailable, match=r"(?i)read only|loading"):
        await admin.init(replica.url, assume_new=True)


@pytest.mark.parametrize("with_tls", [False, True])
@with_growing_timeout
async def test_a_frozen_server_holds_up_no_call_and_no_close(tmp_path, tls, with_tls, timeout):
    with SecuredRedis(tmp_path, tls if with_tls else None) as server:
        await admin.init(server.url, assume_new=True)
        async with Node(server.url) as node, Node(server.url, timeout=timeout) as leaving:
            idle = Node(server.url).store
            await idle.read()
            server.send(signal.SIGSTOP)
            async with asyncio.timeout(28):  # TLS alone would wait 30 s to close a connection
                starting = asyncio.create_task(Node(server.url, timeout=timeout + 0.5).start())
                await asyncio.gather(idle.close(), leaving.close())
                with pytest.raises(Unavailable, match="answer"):
                    await starting
                assert await node.next_id()
            server.send(signal.SIGCONT)
        assert "released" in {row["state"] for row in (await admin.inspect(server.url))["workers"]}
