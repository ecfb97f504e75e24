"""What the contract suite cannot show of the lease table: races, locks, connections and unfit tables."""

import asyncio
import time
from contextlib import AsyncExitStack, ExitStack, closing, contextmanager, suppress
from dataclasses import replace

import pytest

from ringid import ConfigError, Node, Unavailable, admin
from ringid.sql.database import MAX_SPARES
from ringid.sql.session import Busy
from ringid.stores.base import Outcome
from ringid.stores.mysql import MysqlStore
from tests.harness.databases import NAME, OWNER
from tests.harness.proxy import Proxy
from tests.sql.support import opened, prepare, put, until


def sessions(server, waiting=False):
    """How many connections the owner has, or how many of them wait for a lock."""
    if server.scheme == "postgresql":
        query = f"SELECT 1 FROM pg_stat_activity WHERE usename = '{OWNER}'"
        return len(server.execute(query + " AND wait_event_type = 'Lock'" * waiting))
    query = f"SELECT 1 FROM information_schema.processlist WHERE user = '{OWNER}'"
    return len(server.execute(query + " AND info LIKE '%ringid_lease%' AND time_ms > 200" * waiting))


@contextmanager
def limited(server, connections):
    limit = {
        "postgresql": f"ALTER USER {OWNER} CONNECTION LIMIT %d",
        "mysql": f"ALTER USER {OWNER}@'127.0.0.1' WITH MAX_USER_CONNECTIONS %d",
    }[server.scheme]
    server.execute(limit % connections)
    try:
        yield
    finally:
        server.execute(limit % 100)


@pytest.fixture
async def store(server):
    async with opened(server.owner_url) as store:
        yield store


@pytest.mark.parametrize("field", ["header", "a"])
async def test_of_writers_that_race_one_wins_even_before_the_table_exists(store, field):
    for round in range(3):
        write = await prepare(store, field, "")
        writes = [replace(write, value=f"{round}.{index}") for index in range(12)]
        outcomes = await asyncio.gather(*map(store.write, writes))
        assert sorted(outcomes, key=lambda each: each.value) == [Outcome.WRITTEN] + 11 * [Outcome.CONFLICT]
        assert (await store.read()).fields == {field: writes[outcomes.index(Outcome.WRITTEN)].value}


@pytest.mark.parametrize("present", [(), ("header",), ("header", "a")], ids=str)
async def test_a_write_waits_for_a_header_that_is_being_written_and_then_fails(server, store, present):
    async with opened(server.owner_url, namespace="other") as other:
        await put(other, "header", "makes the table")
    for field in present:
        await put(store, field, "old")
    write = await prepare(store, "a", "mine")
    with closing(server.connect()) as rival, rival.cursor() as cursor:
        cursor.execute("BEGIN")
        if present:
            cursor.execute("UPDATE ringid_lease SET value = 'new' WHERE field = 'header'")
        else:
            [(made_in,)] = server.execute("SELECT made_in FROM ringid_lease")
            cursor.execute("INSERT INTO ringid_lease VALUES ('default', 'header', 'new', %s)", [made_in])
        writing = asyncio.create_task(store.write(write))
        await until(lambda: sessions(server, waiting=True) or writing.done())
        cursor.execute("COMMIT")
    assert await writing is Outcome.CONFLICT


async def test_a_header_that_waits_for_a_lock_is_judged_by_the_time_after_it(server, store):
    await put(store, "header", "old")
    write, now_ms = await prepare(store, "header", "new"), (await store.read()).now_ms
    with closing(server.connect()) as rival, rival.cursor() as cursor:
        cursor.execute("BEGIN")
        cursor.execute("SELECT * FROM ringid_lease FOR UPDATE")
        writing = asyncio.create_task(store.write(replace(write, within_ms=(now_ms, now_ms + 700))))
        await until(lambda: time.time() * 1000 > now_ms + 710)
        cursor.execute("ROLLBACK")
    assert await writing is Outcome.LATE


class Stepper(Proxy):
    """Calls `on_pause` before each packet of the client's: wherever a pause of the node could fall."""

    async def _pump(self, reader, writer, carries_replies):
        with suppress(OSError):
            while chunk := await reader.read(65_536):
                if not carries_replies:
                    await asyncio.to_thread(self.on_pause)
                writer.write(chunk)
        writer.close()


async def test_a_paused_node_holds_no_lock(server):
    await admin.init(server.owner_url, assume_new=True)
    lock = {
        "postgresql": "SET lock_timeout = '5s'; LOCK TABLE ringid_lease",
        "mysql": "LOCK TABLES ringid_lease WRITE WAIT 5",
    }[server.scheme]
    refusals = []

    def take_every_lock():
        try:
            refusals.append(server.execute(lock) or None)
        except Exception as error:
            refusals.append(error)

    async with Stepper(server.port) as proxy:
        proxy.on_pause = take_every_lock
        async with opened(server.owner_url.replace(str(server.port), str(proxy.port))) as store:
            await put(store, "a", "new")
    assert set(refusals) == {None}


async def test_calls_that_give_up_on_a_locked_table_leave_no_connection_behind(server, store):
    await put(store, "header", "x")
    lock = "LOCK TABLE ringid_lease" + " WRITE" * (server.scheme == "mysql")
    with closing(server.connect()) as restorer, restorer.cursor() as cursor:
        cursor.execute("BEGIN")
        cursor.execute(lock)
        reading = asyncio.create_task(store.read())
        await until(lambda: sessions(server, waiting=True))
        reading.cancel()
        await until(lambda: not sessions(server))


async def test_200_nodes_run_on_a_server_that_allows_100_connections(server, monkeypatch):
    monkeypatch.setattr("ringid.node.keeper.MAX_RENEWAL_S", 150)  # a busy machine would do nothing but renew
    limit = "SHOW max_connections" if server.scheme == "postgresql" else "SELECT @@max_connections"
    assert int(server.execute(limit)[0][0]) == 100
    await admin.init(server.owner_url, lease=600, assume_new=True)
    nodes = [Node(server.owner_url, lease=600, timeout=60, ring_size=2) for _ in range(200)]
    tens = [nodes[first : first + 10] for first in range(0, 200, 10)]
    for ten in tens:
        await asyncio.gather(*(node.start() for node in ten))
    await until(lambda: sessions(server) == MAX_SPARES)
    assert len({node.layout.decode(await node.next_id()).worker for node in nodes}) == 200
    for ten in tens:
        await asyncio.gather(*(node.close() for node in ten))


async def test_a_call_waits_for_a_full_server(server, store):
    await until(lambda: not sessions(server))
    with limited(server, 1):
        with closing(server.connect(user=OWNER)):
            with pytest.raises(Busy, match=r"too many connections|max_user_connections"):
                await store.read()
            looking = asyncio.create_task(admin.inspect(server.owner_url, timeout=60))
            await asyncio.wait([looking], timeout=0.3)
        assert not (await looking)["exists"]


async def test_a_running_node_renews_while_the_application_has_every_free_connection(server):
    await until(lambda: not sessions(server))
    with limited(server, 10), ExitStack() as pool:
        async with opened(server.owner_url) as first, opened(server.owner_url) as second:
            for store in (first, second):
                await put(store, "a", "claimed")
            await until(lambda: sessions(server) == 1)  # the spares take a tenth at most
            for _ in range(9):
                pool.enter_context(closing(server.connect(user=OWNER)))
            for value in ("renewed", "again"):
                await put(first, "a", value)
            with pytest.raises(Busy):
                await second.read()


async def test_a_connection_that_becomes_no_spare_serves_the_next_call(server, store, monkeypatch):
    """Or each node of a starting fleet would connect again to note its claim."""
    monkeypatch.setattr("ringid.sql.database.REUSE_SECONDS", 600)
    await until(lambda: not sessions(server))
    with limited(server, 9):  # too few for a spare
        await put(store, "a", "claimed")
        monkeypatch.setattr(store.database._server, "connect", None)
        assert (await store.read()).fields == {"a": "claimed"}


async def test_a_node_creates_no_second_namespace_unless_it_is_told_to(server):
    async with opened(server.owner_url) as store, opened(server.owner_url, namespace="misspelt") as other:
        assert await other.rivals() == await store.rivals(reserve=True) == []
        assert await other.rivals(reserve=True) == ["'default'"]
        assert (await store.rivals(), (await store.read()).fields) == ([], {})
    with pytest.raises(Unavailable, match=r"holds another \('default'\).*ringid init"):
        await Node(server.owner_url, namespace="misspelt", timeout=2).start()
    assert "created" in await admin.init(server.owner_url, namespace="misspelt", assume_new=True)


async def test_of_namespaces_that_reserve_together_at_most_one_hears_of_no_other(server):
    async def reserve(name):
        async with opened(server.owner_url, namespace=name) as store:
            return await store.rivals(reserve=True)

    assert (await asyncio.gather(*map(reserve, "abcdef"))).count([]) <= 1


@pytest.mark.parametrize(("user", "named"), [(OWNER, "'default' in"), (NAME, "may not read in")])
async def test_a_namespace_in_another_schema_is_a_rival(postgres, store_in_schema, user, named):
    await put(await store_in_schema(user), "header", "x")
    async with opened(postgres.owner_url) as store:
        [rival] = await store.rivals(reserve=True)
    assert rival.endswith(f"""{named} '"My tenant".ringid_lease'""")
    assert postgres.execute("SELECT to_regclass('public.ringid_lease')") == [(None,)]


@pytest.fixture
async def store_in_schema(postgres):
    async def make(user):
        postgres.execute(f'CREATE SCHEMA "My tenant" AUTHORIZATION {user}')
        url = postgres.owner_url.replace(f"//{OWNER}:", f"//{user}:") + "?schema=%22My+tenant%22"
        return await stores.enter_async_context(opened(url))

    async with AsyncExitStack() as stores:
        yield make
    postgres.execute('DROP SCHEMA "My tenant" CASCADE')


async def test_a_server_that_reports_no_uptime_is_refused_unless_durable(mariadb, monkeypatch):
    monkeypatch.setattr(MysqlStore, "SERVER_RUN", MysqlStore.SERVER_RUN.replace("'Uptime'", "'Absent'"))
    with pytest.raises(ConfigError, match="reports no uptime"):
        await Node(mariadb.owner_url, timeout=60).start()
    await admin.init(mariadb.owner_url, durable=True, assume_new=True, timeout=60)
    async with Node(mariadb.owner_url, durable=True, timeout=60) as node:
        assert await node.next_id()


async def test_init_makes_both_tables(server):
    for _ in range(2):
        await admin.init(server.owner_url, assume_new=True, timeout=60)
        server.execute("DROP TABLE ringid_history")
        assert server.execute("SELECT field FROM ringid_lease") == [("header",)]


async def test_a_read_creates_nothing(server):
    assert not (await admin.inspect(server.owner_url))["exists"]
    assert not server.execute("SELECT 1 FROM information_schema.tables WHERE table_name LIKE 'ringid%'")


async def test_history_is_replaced_and_kept_apart_from_the_namespace(store):
    assert await store.read_history("a") == ""
    await put(store, "header", "x")
    for text in ("it's first", 50_000 * "h"):
        await store.write_history("a", text)
        assert (await store.read_history("a"), await store.read_history("b")) == (text, "")
    assert (await store.read()).fields == {"header": "x"}


async def test_text_stays_text(server):
    text = "'); DROP TABLE ringid_lease; -- \\' %s :a $1 \"\r\n\\.\n😀"
    async with opened(server.owner_url, namespace="订单") as store:
        await put(store, "a'\\", text)
        await put(store, "a'\\", text)
        assert (await store.read(["a'\\"])).fields == {"a'\\": text}


@pytest.mark.parametrize(
    ("kind", "change", "error", "cause"),
    [
        ("postgres", "SET UNLOGGED", ConfigError, "UNLOGGED"),
        ("postgres", "DROP CONSTRAINT ringid_lease_pkey", Unavailable, "middle of a restore"),
        ("mariadb", "ENGINE=MyISAM", ConfigError, "not an InnoDB"),
    ],
)
async def test_a_table_that_could_lose_a_lease_is_refused(request, kind, change, error, cause):
    server = request.getfixturevalue(kind)
    async with opened(server.owner_url) as store:
        await put(store, "header", "old")
        write = await prepare(store, "header", "new")
        server.execute(f"ALTER TABLE ringid_lease {change}")
        for call in (store.read, lambda: store.write(write)):
            with pytest.raises(error, match=cause):
                await call()
    assert server.execute("SELECT value FROM ringid_lease") == [("old",)]


async def test_a_write_outlives_a_crash_although_the_user_has_asked_for_unsynced_commits(postgres):
    async with opened(postgres.owner_url + "?synchronous_commit=off") as store:
        await put(store, "header", "old")
        postgres.execute(
            """CREATE OR REPLACE FUNCTION note() RETURNS trigger LANGUAGE plpgsql AS
            $$ BEGIN NEW.value = current_setting('synchronous_commit'); RETURN NEW; END $$;
            CREATE TRIGGER note BEFORE UPDATE ON ringid_lease FOR EACH ROW EXECUTE FUNCTION note()"""
        )
        await put(store, "header", "new")
        postgres.kill()
        postgres.start()
        assert (await store.read()).fields == {"header": "on"}


async def test_the_servers_time_zone_does_not_move_the_clock_or_the_incarnation(mariadb):
    async with opened(mariadb.owner_url) as store:
        await put(store, "header", "x")
        before = await store.read()
        mariadb.execute("SET GLOBAL time_zone = '+09:00'")
        after = await store.read()
        mariadb.execute("SET GLOBAL time_zone = DEFAULT")
    assert before.incarnation == after.incarnation
    assert before.now_ms <= after.now_ms <= time.time() * 1000 + 1
