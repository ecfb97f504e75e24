"""Crashes, lost replies, forks, and tables that could not keep a promise."""

import asyncio
import os
import signal
import sys
import threading
import time
from contextlib import ExitStack
from itertools import pairwise

import pytest

from ringid.counters import Segments
from ringid.errors import ConfigError, InvalidRequest, Unavailable, UnknownTag
from ringid.sql import database as database_module
from tests.counters.support import Proxy, fill_as_leaf, in_a_child, max_id, until
from tests.harness import posix
from tests.harness.processes import ROOT, Process, wait_until

pytestmark = pytest.mark.filterwarnings("ignore:.*use of fork:DeprecationWarning")


class Takers(Process):
    """See takers.py. It leads a process group, so that no taker outlives the test."""

    def __init__(self, url, folder):
        command = [sys.executable, "-m", "tests.counters.takers", url, folder]
        super().__init__(command, folder / "takers.log", cwd=ROOT, process_group=0)

    def __exit__(self, *_):
        os.killpg(self.popen.pid, signal.SIGKILL)
        self.popen.wait()


@posix.only
def test_eight_processes_through_kill_9_and_a_database_crash_repeat_nothing(database, tmp_path):
    fill_as_leaf(database, "order", 1, 5)
    killed = set()

    def taken():
        return {
            int(path.stem): list(map(int, path.read_text().split("\n")[:-1]))
            for path in tmp_path.glob("*.ids")
        }

    def eight_living_take_new_segments():
        mark = max_id(database)

        def past_the_mark():
            pids = [pid for pid, ids in taken().items() if pid not in killed and ids and ids[-1] >= mark]
            return pids if len(pids) == 8 else None

        return wait_until(past_the_mark, "eight takers to fetch", 90)

    with Takers(database.url, tmp_path) as takers:
        for pid in eight_living_take_new_segments()[:3]:
            os.kill(pid, signal.SIGKILL)
            killed.add(pid)
        database.kill()
        time.sleep(0.3)
        database.start()
        eight_living_take_new_segments()
    assert "Traceback" not in takers.output()
    lists = taken().values()
    everything = [value for ids in lists for value in ids]
    assert len(lists) == 11
    assert len(everything) == len(set(everything))
    assert all(a < b for ids in lists for a, b in pairwise(ids))
    assert max(everything) < max_id(database)


@pytest.mark.parametrize("fault", ["cut", "hang"])
async def test_a_segment_whose_commit_is_not_acknowledged_is_dropped(server, fault, monkeypatch):
    monkeypatch.setattr(database_module, "MIN_DEADLINE_SECONDS", 0.7)
    async with Proxy(server) as proxy, Segments(proxy.url, timeout=0.7) as segments:
        segments.timeout = 20
        fill_as_leaf(server, "order", 1, 100)
        assert await segments.reserve("order") == range(1, 101)
        proxy.at_commit = fault
        assert await segments.next_id("order") >= 201
        assert proxy.withheld.is_set()
        assert segments.status()[0]["fetch_failures"] >= 1


async def test_cancelling_and_closing_during_a_commit_hang_nothing(server):
    fill_as_leaf(server, "order", 1, 100)
    async with Proxy(server) as proxy, Segments(proxy.url, timeout=60) as segments:
        await segments.reserve("order")
        proxy.at_commit = "hang"
        reserving = asyncio.create_task(segments.reserve("order"))
        await proxy.withheld.wait()
        reserving.cancel()
        assert await segments.reserve("order") == range(201, 301)

        proxy.withheld.clear()
        proxy.at_commit = "hang"
        waiting = asyncio.create_task(segments.next_id("order"))
        await proxy.withheld.wait()
        await segments.close()
        with pytest.raises(Unavailable, match="closed"):
            await waiting


async def test_mysql_never_cuts_a_value_to_fit_and_explains_its_collation(mariadb):
    fill_as_leaf(mariadb, "order", 2**31 - 5, 10, "CHARSET=latin1")
    mariadb.execute("ALTER TABLE leaf_alloc MODIFY max_id int NOT NULL")
    with ExitStack() as undo:
        mariadb.execute("SET GLOBAL sql_mode = ''")
        undo.callback(mariadb.execute, "SET GLOBAL sql_mode = DEFAULT")
        async with Segments(mariadb.url, timeout=60) as segments:
            with pytest.raises(ConfigError, match="Out of range"):
                await segments.next_id("order")
            with pytest.raises(ConfigError, match="Incorrect string"):
                await segments.create("订单")
            with pytest.raises(InvalidRequest, match="does not tell from 'ORDER'"):
                await segments.create("ORDER")
    assert max_id(mariadb) == 2**31 - 5


async def test_mysql_ends_a_connection_that_stalls(mariadb):
    async with Segments(mariadb.url, timeout=60) as segments:
        run = segments._table.database.run
        assert await run(lambda session: session.value("@@wait_timeout")) == 10


async def test_postgres_commits_synchronously_whatever_the_default(postgres):
    fill_as_leaf(postgres, "order", 1, 10)
    postgres.execute(
        "ALTER TABLE leaf_alloc ADD CHECK (max_id = 1 OR current_setting('synchronous_commit') = 'on' "
        "AND current_setting('idle_in_transaction_session_timeout') = '10s')"
    )
    async with Segments(f"{postgres.url}?synchronous_commit=off", timeout=60) as segments:
        assert await segments.next_id("order") == 1


async def test_sqlite_syncs_fully_and_refuses_a_max_id_that_overflowed_to_a_float(sqlite):
    fill_as_leaf(sqlite, "order", 2**63 - 1, 10)
    sqlite.execute("UPDATE leaf_alloc SET max_id = max_id + step")
    async with Segments(sqlite.url, timeout=60) as segments:
        with pytest.raises(ConfigError, match=r"max_id 9\.2"):
            await segments.next_id("order")
        pragmas = "SELECT * FROM pragma_synchronous, pragma_journal_mode, pragma_fullfsync"
        found = await segments._table.database.run(lambda session: session.fetch(pragmas))
    assert found == [{"synchronous": 3, "journal_mode": "delete", "fullfsync": 1}]


async def test_reading_a_mistyped_sqlite_path_leaves_no_file(sqlite):
    async with Segments(sqlite.url, timeout=60) as segments:
        assert await segments.counters() == []
        with pytest.raises(UnknownTag):
            await segments.next_id("order")
    assert not sqlite.path.exists()


async def test_a_locked_sqlite_file_is_waited_for_until_the_timeout(sqlite, monkeypatch):
    monkeypatch.setattr("ringid.sql.sqlite.BUSY_SECONDS", 0.01)
    sqlite.kill()
    async with Segments(sqlite.url, timeout=60) as segments:
        creating = asyncio.create_task(segments.create("order"))
        await asyncio.wait([creating], timeout=0.1)
        segments.timeout = 0.01
        with pytest.raises(Unavailable, match="is locked by another connection"):
            await segments.counters()
        sqlite.start()
        await creating
    assert max_id(sqlite) == 1


async def test_closing_waits_for_a_sqlite_transaction_that_is_under_way(sqlite):
    fill_as_leaf(sqlite, "order", 1, 10)
    async with Segments(sqlite.url, timeout=60) as segments:
        writing = await begin_a_slow_write(segments)
        writing.cancel()
        await asyncio.sleep(0.01)
    assert not sqlite.path.with_name("ids.db-journal").exists()


async def begin_a_slow_write(segments):
    begun = threading.Event()

    async def slow(session):
        await session.begin()
        await session.execute("UPDATE leaf_alloc SET max_id = 77")
        begun.set()
        time.sleep(0.2)

    writing = asyncio.create_task(segments._table.database.run(slow))
    await until(begun.is_set)
    return writing


async def test_a_forked_child_gets_none_of_its_parents_ids(database, segments):
    await segments.create("order")
    assert await segments.next_id("order") == 1

    async def child():
        with pytest.raises(Unavailable, match="fork"):
            segments.next_id_nowait("order")
        try:
            return segments.status(), await segments.next_id("order")
        finally:
            await segments.close()

    assert in_a_child(child) == "([], 1001)"
    assert await segments.next_ids("order", 1000) == [*range(2, 1001), 2001]


async def test_a_fork_during_a_sqlite_transaction_leaves_the_file_usable_in_the_child(sqlite):
    fill_as_leaf(sqlite, "order", 1, 10)

    async def child():
        async with Segments(sqlite.url, timeout=60) as own:
            return await own.next_id("order")

    async with Segments(sqlite.url, timeout=60) as segments:
        writing = await begin_a_slow_write(segments)
        assert in_a_child(child) == "77"
        await writing


async def test_a_fetch_that_fails_inside_its_transaction_leaves_a_sqlite_file_unlocked(sqlite):
    fill_as_leaf(sqlite, "order", 1, 5)
    sqlite.execute("CREATE TRIGGER frozen BEFORE UPDATE ON leaf_alloc BEGIN SELECT RAISE(ABORT, 'no'); END")
    async with Segments(sqlite.url, timeout=60) as segments:
        with pytest.raises(ConfigError) as kept:
            await segments.reserve("order")
        sqlite.execute("DROP TRIGGER frozen")
        assert await segments.reserve("order") == range(1, 6), kept
