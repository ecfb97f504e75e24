"""What holds of a server and a table for leases, counters and serial numbers alike."""

from contextlib import AsyncExitStack
from itertools import count

import psycopg
import pytest

from ringid import ConfigError, Segments, Unavailable
from ringid.counters.serial_table import SerialTable
from tests.harness.databases import NAME, OWNER, PASSWORD, MariaDbServer, PgBouncer
from tests.sql.support import opened, put

TABLES = {"leases": "ringid_lease", "counters": "leaf_alloc", "serials": "ringid_serial"}
STORED = {"leases": "max(value)", "counters": "max_id - 1", "serials": "last_number"}


@pytest.fixture(params=TABLES)
def kind(request, monkeypatch):
    monkeypatch.setattr("ringid.sql.database.REUSE_SECONDS", 0)
    return request.param


@pytest.fixture
async def writer(kind):
    """Opens the table at a URL, and gives a function that stores 1, 2, 3 and so on in it."""

    async def open_at(url, creates=True):
        if kind == "leases":
            store, numbers = await stack.enter_async_context(opened(url)), count(1)
            return lambda: put(store, "a", str(next(numbers)))
        if kind == "counters":
            segments = await stack.enter_async_context(Segments(url, timeout=60))
            if creates:
                await segments.create("order", step=1)
            return lambda: segments.reserve("order")
        stack.push_async_callback((table := SerialTable(url, 60)).close)
        if creates:
            await table.create()
        return lambda: table.next_serial("{n}")

    async with AsyncExitStack() as stack:
        yield open_at


def stored(server, kind):
    return int(server.execute(f"SELECT {STORED[kind]} FROM {TABLES[kind]}")[0][0])


@pytest.fixture(scope="module")
def second_mariadb(tmp_path_factory):
    with MariaDbServer(tmp_path_factory.mktemp("replica"), "--server-id=2") as server:
        yield server


async def test_a_replica_that_takes_writes_is_refused(mariadb, second_mariadb, kind, writer):
    replica, (log, position, *_) = second_mariadb, mariadb.execute("SHOW MASTER STATUS")[0]
    replica.execute("STOP SLAVE")
    replica.execute(
        f"""CHANGE MASTER TO master_host = '127.0.0.1', master_port = {mariadb.port},
        master_user = '{NAME}', master_password = '{PASSWORD}',
        master_log_file = '{log}', master_log_pos = {position}"""
    )
    replica.execute("START SLAVE")
    await (await writer(mariadb.owner_url))()
    replica.execute("SELECT MASTER_POS_WAIT(%s, %s, 25)", mariadb.execute("SHOW MASTER STATUS")[0][:2])
    with pytest.raises(Unavailable, match="it is a replica"):
        await (await writer(replica.owner_url, creates=False))()
    assert stored(replica, kind) == 1


@pytest.mark.parametrize("default", ["completion_type = CHAIN", "completion_type = 2", "autocommit = 0"])
async def test_a_write_is_committed_whatever_mysqls_defaults(mariadb, kind, writer, default):
    mariadb.execute(f"SET GLOBAL {default}")
    try:
        write = await writer(mariadb.owner_url)
        for _ in range(3):
            await write()
    finally:
        mariadb.execute("SET GLOBAL completion_type = DEFAULT, GLOBAL autocommit = 1")
    assert stored(mariadb, kind) == 3


async def test_an_open_object_stays_with_its_table_whatever_a_poolers_other_clients_set(
    postgres, tmp_path, kind, writer
):
    postgres.execute(f"DROP SCHEMA IF EXISTS tenant CASCADE; CREATE SCHEMA tenant AUTHORIZATION {OWNER}")
    with PgBouncer(tmp_path, postgres) as bouncer:
        write = await writer(bouncer.url)
        await write()
        with psycopg.connect(bouncer.url, autocommit=True) as other:
            other.execute("SET search_path = tenant")
        await write()
    postgres.execute("DROP SCHEMA tenant")  # which fails unless it is empty
    assert stored(postgres, kind) == 2


async def test_a_table_that_could_lose_a_write_is_refused(server, kind, writer):
    write = await writer(server.owner_url)
    await write()
    server.execute(
        f"ALTER TABLE {TABLES[kind]} {'ENGINE=Aria' if server.scheme == 'mysql' else 'SET UNLOGGED'}"
    )
    with pytest.raises(ConfigError, match=rf"{TABLES[kind]} is (not an InnoDB table|UNLOGGED)"):
        await write()
    assert stored(server, kind) == 1
