"""Many tags, locked rows, and the reuse of connections."""

import asyncio
import gc
from contextlib import closing

import pytest

from ringid.counters import Segments
from ringid.errors import ConfigError, Unavailable
from ringid.sql import database as database_module
from ringid.sql.database import open_database
from tests.counters.support import LEAF_DDL, Proxy, in_a_child, on_virtual_time, until

pytestmark = pytest.mark.filterwarnings("ignore:.*use of fork:DeprecationWarning")


def fill(database, count):
    """Tags t0, t1 and so on, each starting at its own number."""
    database.execute(LEAF_DDL)
    rows = ", ".join(f"('t{n}', {n}, 100)" for n in range(count))
    database.execute(f"INSERT INTO leaf_alloc (biz_tag, max_id, step) VALUES {rows}")
    return [f"t{n}" for n in range(count)]


async def test_2000_tags_first_used_together_share_a_few_transactions(database, segments):
    tags, table, calls = fill(database, 2000), segments._table, []
    allocate = table.allocate
    table.allocate = lambda orders, waits: calls.append(orders) or allocate(orders, waits=waits)
    assert await asyncio.gather(*map(segments.next_id, tags)) == list(range(2000))
    assert sum(row.max_id for row in await segments.counters()) == sum(range(100, 2100))
    assert len(calls) < 2000 / table.most_requests * 3


@on_virtual_time(delay=4)
async def test_when_too_many_tags_wait_the_error_names_the_limit(segments, table):
    table.rows |= {str(n): 1 for n in range(2000)}
    errors = await asyncio.gather(*(segments.next_id(str(n)) for n in range(2000)), return_exceptions=True)
    assert set(map(str, errors)) == {
        "gave up after 5 s: 1,000 counters are waiting their turn: "
        "ringid fetches 1,000 at a time from this database"
    }


async def test_locked_rows_hold_up_only_their_own_counters(server):
    tags = fill(server, 30)
    async with Segments(server.url, timeout=60) as segments:
        with closing(server.connect()) as other:
            other.cursor().execute("BEGIN")
            for tag in tags[:10]:
                other.cursor().execute("SELECT * FROM leaf_alloc WHERE biz_tag = %s FOR UPDATE", (tag,))
            waiting = asyncio.gather(*map(segments.next_id, tags[:10]))
            assert await asyncio.gather(*map(segments.next_id, tags[10:20])) == list(range(10, 20))
            await until(lambda: len(segments.session._allocator._locked) == 10)
            assert [await segments.next_id(tag) for tag in tags[20:]] == list(range(20, 30))
            assert not any(entry["error"] for entry in segments.status() if entry["tag"] in tags[10:])
            segments.timeout = 0.01
            with pytest.raises(Unavailable, match="another transaction holds the row of the counter 't9'"):
                await segments.next_id("t9")
        assert await waiting == list(range(10))


async def test_a_row_that_the_server_refuses_fails_no_other_in_its_transaction(postgres):
    tags = fill(postgres, 8)
    postgres.execute("ALTER TABLE leaf_alloc ADD CHECK (biz_tag <> 't3' OR max_id = 3)")
    async with Segments(postgres.url, timeout=60) as segments:
        results = await asyncio.gather(*map(segments.next_id, tags), return_exceptions=True)
    assert isinstance(results.pop(3), ConfigError)
    assert results == [0, 1, 2, 4, 5, 6, 7]


async def test_an_update_that_is_silently_ignored_gives_no_ids(postgres):
    tags = fill(postgres, 3)
    postgres.execute(
        """CREATE OR REPLACE FUNCTION ignore_it() RETURNS trigger LANGUAGE plpgsql
            AS 'BEGIN RETURN NULL; END';
        CREATE TRIGGER ignores BEFORE UPDATE ON leaf_alloc FOR EACH ROW
            WHEN (OLD.biz_tag = 't1') EXECUTE FUNCTION ignore_it()"""
    )
    async with Segments(postgres.url, timeout=60) as segments:
        results = await asyncio.gather(*map(segments.next_id, tags), return_exceptions=True)
    assert results[::2] == [0, 2]
    assert "'t1' is not one row" in str(results[1])


async def test_a_fetch_and_a_reservation_of_one_tag_in_one_transaction_do_not_overlap(segments):
    await segments.create("order", step=10)
    reserved, id = await asyncio.gather(segments.reserve("order"), segments.next_id("order"))
    assert min(reserved.start, id) == 1  # the next fetch may overtake the other
    assert len({*reserved, id, *await segments.next_ids("order", 30)}) == 41


def which(server):
    return lambda session: session.value(
        "CONNECTION_ID()" if server.scheme == "mysql" else "pg_backend_pid()"
    )


@pytest.fixture
def long_reuse(monkeypatch):
    monkeypatch.setattr(database_module, "REUSE_SECONDS", 600)


async def test_a_connection_is_reused_until_it_is_old_and_then_closed(server, long_reuse):
    async with Proxy(server) as proxy:
        database, loop = open_database(proxy.url, 60), asyncio.get_running_loop()
        first = await database.run(which(server))
        assert await database.run(which(server)) == first
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(loop, "time", lambda real=loop.time: real() + 601)
            await until(lambda: not proxy.open)
        assert await database.run(which(server)) != first
        await database.close()
        await until(lambda: not proxy.open)
        assert proxy.opened == 2


async def test_any_error_drops_every_connection(server, long_reuse):
    async with Proxy(server) as proxy:
        database = open_database(proxy.url, 60)
        await asyncio.gather(*(database.run(which(server)) for _ in range(9)))
        assert proxy.opened == proxy.open == 4
        with pytest.raises(ConfigError):
            await database.run(lambda session: session.value("no_such_column"))
        await until(lambda: not proxy.open)
        await database.close()


async def test_a_connection_that_broke_while_idle_fails_no_call(server, long_reuse):
    database = open_database(server.url, 60)
    first = await database.run(which(server))
    server.execute(
        f"KILL {first}" if server.scheme == "mysql" else f"SELECT pg_terminate_backend({first}, 30000)"
    )
    assert await database.run(which(server)) != first
    await database.close()


async def test_a_forked_child_neither_uses_nor_closes_its_parents_connection(server, long_reuse):
    database = open_database(server.url, 60)
    parents = await database.run(which(server))

    async def child():
        try:
            return await database.run(which(server))
        finally:
            await database.close()
            gc.collect()

    assert int(in_a_child(child)) != parents
    assert await database.run(which(server)) == parents
    await database.close()
