"""An application's own URL serves for leases and for counters alike."""

import asyncio
import socket
import sys

import pytest
import trustme

from ringid import ConfigError, Node, Unavailable, admin
from ringid.counters import Segments
from tests.harness.databases import NAME, OWNER, PASSWORD, PgBouncer, PostgresServer
from tests.harness.processes import free_port
from tests.harness.servers import ringid
from tests.sql.support import opened

LOGIN = f"{OWNER}:{PASSWORD}"
FORMS = {
    "postgresql": [
        "postgres://{login}@{host}:{port}/{name}?sslmode=disable",
        "postgresql+psycopg://{login}@{host}:{port}/{name}?connect_timeout=5&application_name=a+b",
        " 'PostgreSQL+asyncpg://{login}@{host}:{port}/{name}?ssl=false' ",
        "postgis://{login}@{host}:{port}/{name}?gssencmode=disable&channel_binding=prefer&sslsni=1",
        "postgresql://{login}@{host}:{port}/{name}?schema=public&pgbouncer=true&connection_limit=1",
        "postgresql://{login}@{host}:{port}/{name}?options=-c%20search_path%3Dpublic",
        "postgresql://{login}@{host}:{dead},{host}:{port}/{name}?target_session_attrs=read-write",
        "postgresql://{login}@{host}:{port},{host}:{dead}/{name}",
        "postgresql://{login}@{host}:{silent},{host}:{port}/{name}",
        "postgresql://{login}@/{name}?host={host}:{port}&host={host}:{dead}",
        "postgresql://{login}@/{name}?host={host},{host}&port={dead},{port}",
        "postgresql://{login}@{host}:{dead}/{name}?port={port}",
    ],
    "mysql": [
        "mariadb://{login}@{host}:{port}/{name}",
        "mysql+pymysql://{login}@{host}:{port}/{name}?charset=utf8",
        "MySQL+aiomysql://{login}@{host}:{port}/{name}?ssl-mode=DISABLED",
        "mysql2://{login}@{host}:{port}/{name}?encoding=utf8mb4&pool=5&reconnect=true",
    ],
}


async def leases(url):
    async with opened(url) as store:
        return list((await store.read()).fields)


async def counters(url):
    async with Segments(url, timeout=20) as segments:
        return [counter.tag for counter in await segments.counters()]


async def test_urls_work_as_people_have_them(server):
    await admin.init(server.owner_url, assume_new=True)
    async with Segments(server.owner_url, timeout=20) as segments:
        await segments.create("order")
    with socket.create_server(("127.0.0.1", 0)) as silent:
        ports = {"port": server.port, "dead": free_port(), "silent": silent.getsockname()[1]}
        for form in FORMS[server.scheme]:
            url = form.format(login=LOGIN, host="127.0.0.1", name=NAME, **ports)
            assert (await leases(url), await counters(url)) == (["header"], ["order"]), form


async def test_when_no_host_serves_the_error_names_each(postgres):
    dead = free_port()
    url = postgres.owner_url.replace("@", f"@127.0.0.1:{dead},")
    for use in (leases, counters):
        with pytest.raises(Unavailable, match=f"{dead} is unavailable.*{postgres.port} .*read-write"):
            await use(url + "?default_transaction_read_only=on")
        with pytest.raises(ConfigError, match="authentication failed"):
            await use(url.replace(PASSWORD, "wrong"))


@pytest.mark.parametrize(
    ("url", "named"),
    [
        ("postgresql://me:hunter2@127.0.0.1/db?gssencmode=require", "gssencmode"),
        ("postgresql://me:hunter2@127.0.0.1/db?channel_binding=maybe", "channel_binding"),
        ("postgresql://me:hunter2@127.0.0.1/db?channel_binding=require&sslmode=disable", "channel_binding"),
        ("postgresql://me:hunter2@127.0.0.1/db?sslrootcert=system&sslcrl=/crl.pem", "sslcrl"),
        ("postgresql://me:hunter2@127.0.0.1/db?hostaddr=127.0.0.1", "hostaddr"),
        ("postgresql://me:hunter2@/db?host=127.0.0.1&port=1,2", "one port"),
        ("postgresql://me:hunter2@127.0.0.1:1,127.0.0.1:x/db", "a port"),
        ("postgresql://me:a@hunter2@127.0.0.1/db", "%40"),
        ("mysql://me:hunter2@127.0.0.1:1,127.0.0.1:2/db", "one host"),
        ("mysql://me:hunter2@127.0.0.1/db?useSSL=false", "useSSL"),
    ],
)
def test_what_cannot_be_honoured_is_refused_by_name(url, named):
    for setting, kind in (("url", Node), ("segments_url", Segments)):
        with pytest.raises(ConfigError, match=f"^{setting} is .*: expected .*{named}") as raised:
            kind(url)
        assert "hunter2" not in str(raised.value)


async def test_what_the_server_refuses_ends_a_start_at_once(server):
    url = server.owner_url
    causes = {url.replace(PASSWORD, "wrong"): "password", url + "2": "ringid2", url + "?no_such=1": "no_such"}
    for bad, cause in causes.items():
        with pytest.raises(ConfigError, match=cause):
            await Node(bad, timeout=60).start()


async def test_system_roots_and_channel_binding_both_verify_the_server(tmp_path, monkeypatch):
    authority, server = trustme.CA(), PostgresServer(tmp_path)
    authority.cert_pem.write_to_path(roots := tmp_path / "roots.pem")
    pem = authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.bytes().decode()
    path = server.write("server.pem", pem)
    server.command += ["--ssl=on", f"--ssl-cert-file={path}", f"--ssl-key-file={path}"]
    urls = [f"{server.url}?sslrootcert=system", f"{server.url}?sslmode=require&channel_binding=require"]
    with server:
        for use in (leases, counters):
            monkeypatch.delenv("SSL_CERT_FILE", raising=False)
            for url in urls:
                with pytest.raises(ConfigError, match="certificate"):
                    await use(url)
            assert await use(f"{urls[1]}&sslrootcert={roots}") == []
            monkeypatch.setenv("SSL_CERT_FILE", str(roots))
            assert [await use(url) for url in urls] == [[], []]


async def test_processes_share_one_connection_behind_pgbouncer(postgres, tmp_path):
    with PgBouncer(tmp_path, postgres) as bouncer:
        await admin.init(bouncer.url, assume_new=True)
        async with Segments(bouncer.url, timeout=20) as segments:
            await segments.create("order")
            ids = [await segments.next_id("order")]
        env = {"RINGID_URL": bouncer.url, "RINGID_SEGMENTS_URL": bouncer.url, "RINGID_TIMEOUT": "60"}
        commands = 2 * [("next",), ("segment", "next", "order")]
        for done in await asyncio.gather(*(asyncio.to_thread(ringid, *each, env=env) for each in commands)):
            assert done.returncode == 0, done.stderr
            ids.append(int(done.stdout))
        assert len(set(ids)) == 5
        with pytest.raises(ConfigError, match="authentication failed"):
            await leases(bouncer.url.replace(PASSWORD, "wrong"))


@pytest.mark.parametrize(("scheme", "driver"), [("postgres", "asyncpg"), ("mysql", "aiomysql")])
def test_a_store_without_its_driver_names_the_extra(scheme, driver, monkeypatch):
    monkeypatch.setitem(sys.modules, driver, None)
    monkeypatch.delitem(sys.modules, "ringid.sql.mysql_login", raising=False)
    with pytest.raises(ConfigError, match=rf"ringid\[{scheme}\]"):
        Node(f"{scheme}://127.0.0.1/ids")
