import asyncio
import ssl
import subprocess
import sys

import pytest
import trustme

from ringid.counters import Segments
from ringid.errors import ConfigError
from tests.counters.support import SqliteFile
from tests.harness.databases import OWNER, PASSWORD, MariaDbServer, PostgresServer
from tests.sql.support import opened


async def counters(url):
    async with Segments(url, timeout=20) as segments:
        return await segments.counters()


async def test_a_relative_sqlite_path_stays_put_when_the_working_folder_changes(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    async with Segments("sqlite+pysqlite:///my ids.db") as segments:
        monkeypatch.chdir(tmp_path.parent)
        await segments.create("order")
    assert (tmp_path / "my ids.db").exists()


@pytest.mark.parametrize(
    "url",
    [
        "ids.db",
        "sqlite://",
        "sqlite:///:memory:",
        "sqlite://ids.db",
        "redis://:hunter2@127.0.0.1",
        "jdbc:mysql://127.0.0.1/leaf?password=hunter2",
        "postgresql://me:hunter2@127.0.0.1:port/db",
        "postgresql://me:hunter2@127.0.0.1:99999/db",
        "postgresql://me:a@hunter2@127.0.0.1/db",
        "postgresql://me:a@hunter2/b@127.0.0.1/db",
        "mysql://me:hunter2@127.0.0.1",
        "mysql://me:hunter2@127.0.0.1/db?useSSL=false",
        "mysql://me:hunter2@127.0.0.1/db?sslmode=maybe",
        "mysql://me:hunter2@127.0.0.1/db?ssl_ca=/missing.pem",
    ],
)
def test_a_bad_url_is_refused_at_once_without_its_password(url):
    with pytest.raises(ConfigError, match=r"^segments_url is .*: expected ") as raised:
        Segments(url)
    assert "hunter2" not in str(raised.value)


async def test_what_retrying_cannot_mend_is_a_one_line_config_error(server):
    wrong_password = server.url.replace(PASSWORD, PASSWORD + "2")
    for url in (wrong_password, server.url + "2", server.url + "?sslmode=require"):
        async with Segments(url, timeout=20) as segments:
            with pytest.raises(ConfigError) as raised:
                await segments.next_id("order")
        assert PASSWORD not in str(raised.value)
        assert "\n" not in str(raised.value)


async def test_a_file_that_is_no_database_or_has_no_folder_is_a_config_error(tmp_path):
    sqlite = SqliteFile(tmp_path)
    sqlite.path.write_text("not a database " * 20)
    for url in (sqlite.url, f"{sqlite.url}-folder/ids.db"):
        async with Segments(url) as segments:
            with pytest.raises(ConfigError, match="cannot be used"):
                await segments.create("order")


async def test_a_sqlite_file_that_cannot_be_opened_prints_no_traceback(tmp_path, monkeypatch):
    escaped = []
    monkeypatch.setattr("threading.excepthook", escaped.append)
    async with Segments(f"sqlite:///{tmp_path}") as segments:
        for _ in range(50):
            with pytest.raises(ConfigError, match="unable to open"):
                await segments.create("order")
    assert escaped == []


@pytest.mark.parametrize("kind", [PostgresServer, MariaDbServer])
async def test_tls_is_verified_when_the_url_asks(kind, tmp_path):
    authority, server = trustme.CA(), kind(tmp_path)
    authority.cert_pem.write_to_path(tmp_path / "right.pem")
    trustme.CA().cert_pem.write_to_path(tmp_path / "wrong.pem")
    pem = authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.bytes().decode()
    path = server.write("server.pem", pem)
    if kind is PostgresServer:
        server.command += ["--ssl=on", f"--ssl-cert-file={path}", f"--ssl-key-file={path}"]
        verifying = f"{server.url}?sslmode=verify-full&sslrootcert={tmp_path}"
    else:
        server.command += [f"--ssl-cert={path}", f"--ssl-key={path}"]
        verifying = f"{server.url}?ssl_ca={tmp_path}"
    with server:
        for url in (server.url, f"{server.url}?sslmode=require", f"{verifying}/right.pem"):
            assert await counters(url) == []
        with pytest.raises(ConfigError, match="certificate"):
            await counters(f"{verifying}/wrong.pem")
        if kind is MariaDbServer:
            with pytest.raises(ConfigError, match="certificate verify failed"):
                await counters(f"{server.url}?ssl_verify_cert=true")
            assert await counters(f"{verifying}/right.pem&ssl_verify_identity=1") == []
            assert await counters(f"{verifying}/wrong.pem&ssl_verify_cert=false") == []


def test_mysqls_own_authority_is_not_held_to_pythons_strictest_checks(monkeypatch):
    """Python 3.13 sets the flag."""
    (strict := ssl.create_default_context()).verify_flags |= ssl.VERIFY_X509_STRICT
    monkeypatch.setattr(ssl, "create_default_context", lambda cafile: strict)
    Segments("mysql://127.0.0.1/ids?ssl_mode=verify_ca")
    assert (strict.verify_flags & ssl.VERIFY_X509_STRICT, strict.verify_mode) == (0, ssl.CERT_REQUIRED)


async def test_a_mysql_that_offers_no_tls_is_sent_nothing_if_the_url_demands_it(mariadb):
    heard = asyncio.get_running_loop().create_future()
    greeter, leaving = await asyncio.open_connection("127.0.0.1", mariadb.port)
    greeting = await greeter.read(1000)
    leaving.close()

    async def greet(reader, writer):
        writer.write(greeting)
        heard.set_result(await reader.read(1000))
        writer.close()

    async with await asyncio.start_server(greet, "127.0.0.1", 0) as listener:
        url = mariadb.url.replace(str(mariadb.port), str(listener.sockets[0].getsockname()[1]))
        with pytest.raises(ConfigError, match="asks for TLS"):
            await counters(f"{url}?ssl_mode=required")
        assert await heard == b""


def test_the_mysql_driver_loads_under_a_user_id_with_no_name():
    """As Python 3.13 reports it."""
    code = """
import getpass, os
def getuser():
    if "LOGNAME" not in os.environ:
        raise OSError("No username set in the environment")
os.environ.pop("LOGNAME", None)
getpass.getuser = getuser
import ringid
ringid.Segments("mysql://127.0.0.1/ids")
assert "LOGNAME" not in os.environ
"""
    subprocess.run([sys.executable, "-c", code], check=True)


async def test_a_password_file_is_read_at_each_new_connection_and_may_hold_any_text(server, tmp_path):
    change = f"ALTER USER {OWNER}" + (
        "@'127.0.0.1' IDENTIFIED BY" if server.scheme == "mysql" else " PASSWORD"
    )
    url = f"{server.owner_url.replace(f':{PASSWORD}', '')}?password_file={tmp_path}/password"
    async with opened(url) as store:
        with pytest.raises(ConfigError, match="password_file cannot be read"):
            await store.read()
        for password in ("pä密码 @%", PASSWORD):
            server.execute(f"{change} '{password}'")
            (tmp_path / "password").write_text(f"{password}\n", "utf-8")
            await store.close()
            assert (await store.read()).fields == {}


@pytest.mark.parametrize(
    ("url", "driver", "extra"),
    [
        ("postgres://127.0.0.1/ids", "asyncpg", "postgres"),
        ("mysql://127.0.0.1/ids", "aiomysql", "mysql"),
    ],
)
def test_a_missing_driver_names_its_extra(url, driver, extra, monkeypatch):
    monkeypatch.setitem(sys.modules, driver, None)
    monkeypatch.delitem(sys.modules, "ringid.sql.mysql_login", raising=False)
    with pytest.raises(ConfigError, match=rf"ringid\[{extra}\]"):
        Segments(url)
