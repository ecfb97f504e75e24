"""`Serial` and its commands, on SQLite, PostgreSQL and MariaDB."""

import asyncio
import multiprocessing
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import UTC, date, datetime, timedelta, timezone

import pytest
import sqlalchemy as sa
from sqlalchemy.ext.asyncio import AsyncSession, create_async_engine
from sqlalchemy.orm import Session

import ringid
from ringid import cli
from ringid.counters import serial as serial_module
from ringid.counters.serial import Serial
from ringid.counters.serial_table import SerialTable
from ringid.errors import ConfigError, InvalidRequest, Unavailable
from tests.counters.support import documented_sql
from tests.harness import servers
from tests.harness.databases import PgBouncer

pytestmark = pytest.mark.filterwarnings("ignore:.*use of fork:DeprecationWarning")


def init(url):
    return asyncio.run(SerialTable(url, 60).create())


@pytest.fixture
def set_clock(monkeypatch):
    def set_to(text):
        class Stopped(datetime):
            @classmethod
            def now(cls, tz=None):
                return datetime.fromisoformat(text).astimezone(tz)

        monkeypatch.setattr(serial_module, "datetime", Stopped)

    return set_to


@pytest.fixture
def serial(database):
    init(database.url)
    return lambda pattern, zone="UTC", timeout=60: Serial(
        pattern, zone, segments_url=database.url, timeout=timeout
    )


def test_numbers_count_up_across_objects_threads_and_loops(serial):
    one, other = serial("A-{n:02}"), serial("A-{n}")
    assert [one.next(), other.next(), asyncio.run(one.anext())] == ["A-01", "A-2", "A-03"]

    async def crowd():
        return await asyncio.gather(*(other.anext() for _ in range(20)))

    assert asyncio.run(crowd()) == [f"A-{n}" for n in range(4, 24)]
    with ThreadPoolExecutor(4) as threads:
        assert sorted(threads.map(lambda _: one.next(), range(20))) == [f"A-{n}" for n in range(24, 44)]


def test_each_text_around_the_number_has_its_own_counter(database, serial):
    patterns = ["a{n}", "A{n}", "{n}A", "á{n}", "it's :x %%s $1 \\{n}", "订单🙂{n}", "%Y" * 38 + "{n}"]
    for text in patterns * 2:
        serial(text).next()
    assert database.execute("SELECT last_number FROM ringid_serial") == [(2,)] * len(patterns)


def test_midnight_starts_a_new_counter_and_a_clock_set_back_goes_on_with_the_old(serial, set_clock):
    daily, monthly = serial("%m%d-{n}", "Asia/Shanghai"), serial("%Y%m-{n}", "Asia/Shanghai")
    for now, expected in [
        ("2026-12-30T15:59:59.999Z", ["1230-1", "202612-1"]),
        ("2026-12-30T16:00:00Z", ["1231-1", "202612-2"]),
        ("2026-12-31T16:00:00Z", ["0101-1", "202701-1"]),
        ("2026-12-30T16:00:00Z", ["1231-2", "202612-3"]),
        ("2026-12-31T16:00:00Z", ["0101-2", "202701-2"]),
    ]:
        set_clock(now)
        assert [daily.next(), monthly.next()] == expected


def test_both_changes_of_daylight_saving_even_at_midnight(sqlite, set_clock):
    init(sqlite.url)
    daily = Serial("%m%d-{n}", "America/Sao_Paulo", segments_url=sqlite.url, timeout=60)
    for now, expected in [
        ("2017-10-15T02:59:59Z", "1014-1"),  # 23:59:59, and then it is 01:00
        ("2017-10-15T03:00:00Z", "1015-1"),
        ("2017-10-16T01:59:59Z", "1015-2"),
        ("2017-10-16T02:00:00Z", "1016-1"),
        ("2018-02-18T01:59:59Z", "0217-1"),  # 23:59:59, and then it is 23:00 again
        ("2018-02-18T02:00:00Z", "0217-2"),
        ("2018-02-18T03:00:00Z", "0218-1"),
    ]:
        set_clock(now)
        assert daily.next() == expected


def test_eight_forked_processes_race_to_make_the_days_counter(serial, set_clock):
    set_clock("2026-12-27T00:00:00Z")
    orders, parents, context = serial("%d{n:03}"), serial("parent {n}"), multiprocessing.get_context("fork")
    assert parents.next() == "parent 1"  # the children inherit its connection
    gate, results = context.Barrier(8), context.Queue()

    def take():
        gate.wait(60)
        results.put([int(orders.next()) for _ in range(10)])

    children = [context.Process(target=take, daemon=True) for _ in range(8)]
    for child in children:
        child.start()
    lists = [results.get(timeout=90) for _ in children]
    for child in children:
        child.join(60)
    assert all(numbers == sorted(numbers) for numbers in lists)
    assert sorted(number for numbers in lists for number in numbers) == list(range(27_001, 27_081))
    assert parents.next() == "parent 2"


def test_only_init_makes_the_table_and_the_guides_row_continues_a_counter(database, set_clock):
    set_clock("2026-12-27T00:00:00Z")
    orders = Serial("ORD-%Y%m%d-{n:06}{check}", segments_url=database.url, timeout=60)
    with pytest.raises(ConfigError, match=r"ringid serial init.* repeats numbers.*'ORD-20261227-\{n\}'"):
        orders.next()
    assert init(database.url)
    database.execute(*documented_sql("ringid_serial"))
    assert not init(database.url)
    assert orders.next() == "ORD-20261227-0001235"
    database.execute("DROP TABLE ringid_serial")
    with pytest.raises(ConfigError, match="no table ringid_serial"):
        orders.next()


def test_a_counter_that_goes_back_or_leaves_its_range_is_refused(database, serial):
    orders = serial("{n}")
    assert [orders.next(), orders.next()] == ["1", "2"]
    database.execute("UPDATE ringid_serial SET last_number = 0")
    with pytest.raises(ConfigError, match="gone back from 2 to 0"):
        orders.next()
    for last in (-5, 2**63 - 1):
        database.execute("UPDATE ringid_serial SET last_number = %s", (last,))
        with pytest.raises(ringid.RingIdError, match=r"is at|out of range"):
            orders.next()
        assert database.execute("SELECT last_number FROM ringid_serial") == [(last,)]


def test_an_outage_is_an_error_and_a_restart_between_calls_is_none(server):
    init(server.url)
    orders = Serial("{n}", segments_url=server.url, timeout=60)
    assert orders.next() == "1"
    server.kill()
    server.start()
    assert orders.next() == "2"
    server.kill()
    with pytest.raises(Unavailable, match="is unavailable"):
        orders.next()
    server.start()
    assert orders.next() == "3"


async def test_callers_of_a_locked_counter_hold_up_no_other_and_no_loop(server):
    await asyncio.to_thread(init, server.url)
    locked, free = (Serial(text, segments_url=server.url, timeout=60) for text in ("A{n}", "B{n}"))
    assert [await locked.anext(), await free.anext()] == ["A1", "B1"]
    with closing(server.connect()) as other:
        other.cursor().execute("BEGIN")
        other.cursor().execute("SELECT * FROM ringid_serial WHERE name = 'A{n}' FOR UPDATE")
        waiting = asyncio.gather(*(locked.anext() for _ in range(20)))
        await asyncio.sleep(0)
        assert await free.anext() == "B2"
        assert not waiting.done()
    assert await waiting == [f"A{n}" for n in range(2, 22)]


def test_a_call_gives_up_after_its_timeout(server):
    init(server.url)
    server.execute("INSERT INTO ringid_serial VALUES ('{n}', 5)")
    with closing(server.connect()) as other:
        other.cursor().execute("BEGIN")
        other.cursor().execute("SELECT * FROM ringid_serial FOR UPDATE")
        with pytest.raises(Unavailable, match=r"gave up on '\{n\}' after 0.3 s"):
            Serial("{n}", segments_url=server.url, timeout=0.3).next()


def test_postgres_commits_synchronously_and_at_read_committed_whatever_the_defaults(postgres):
    init(postgres.url)
    postgres.execute(
        """CREATE OR REPLACE FUNCTION check_commit() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
            ASSERT current_setting('synchronous_commit') = 'on';
            ASSERT current_setting('transaction_isolation') = 'read committed';
            RETURN NULL; END $$;
        CREATE CONSTRAINT TRIGGER at_commit AFTER INSERT OR UPDATE ON ringid_serial
            INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION check_commit()"""
    )
    numbers = []
    for option in ("synchronous_commit=off", "default_transaction_isolation=serializable"):
        orders = Serial("{n}", segments_url=f"{postgres.url}?{option}", timeout=60)
        numbers += [orders.next(), orders.next()]
    assert numbers == ["1", "2", "3", "4"]


def test_behind_pgbouncer_clients_that_share_one_session_each_run_their_own_statement(postgres, tmp_path):
    with PgBouncer(tmp_path, postgres) as bouncer:
        init(bouncer.url)
        one, other = (Serial("{n}", segments_url=bouncer.url, timeout=timeout) for timeout in (60, 61))
        for turn in range(5):
            assert [one.next(), other.next()] == [str(2 * turn + 1), str(2 * turn + 2)]
            assert Serial(f"new {turn} {{n}}", segments_url=bouncer.url, timeout=60).next().endswith(" 1")


def test_a_date_stands_in_for_today(serial):
    daily, late = serial("%m%d-{n}", "Asia/Shanghai"), datetime.fromisoformat("2026-03-01T23:30")
    assert daily.next(date=date(2026, 3, 1)) == "0301-1"
    assert daily.next(date=late) == "0301-2"
    assert asyncio.run(daily.anext(date=late.replace(tzinfo=UTC))) == "0302-1"
    with pytest.raises(InvalidRequest, match="date is '2026-03-01'"):
        daily.next(date="2026-03-01")


@pytest.fixture
def engine(database):
    url = database.url.replace("mysql:", "mysql+pymysql:").replace("postgresql:", "postgresql+psycopg:")
    options = {"sqlite": {"timeout": 60}, "mysql": {"ssl_disabled": True}}.get(database.scheme, {})
    yield (engine := sa.create_engine(url, connect_args=options))
    engine.dispose()


def test_a_rollback_gives_the_number_back_and_is_not_taken_for_a_restore(serial, engine):
    orders = serial("100%% it's :a \\{n}")
    assert orders.next().endswith("\\1")
    with Session(engine) as session:
        assert [orders.next(connection=session)[-1] for _ in range(2)] == ["2", "3"]
        session.rollback()
        assert orders.next()[-1] == "2"
        assert orders.next(connection=session)[-1] == "3"
        session.commit()
    with engine.begin() as connection:
        assert Serial(orders.pattern).next(connection=connection)[-1] == "4"
    assert orders.next()[-1] == "5"


@pytest.mark.parametrize("autocommits", [False, True])
def test_concurrent_transactions_leave_no_gap_even_if_a_counters_first_is_rolled_back(
    serial, engine, autocommits
):
    def take(pattern, keeps):
        with engine.connect() as connection:
            if autocommits:
                connection.execution_options(isolation_level="AUTOCOMMIT")
            number = Serial(pattern).next(connection=connection)
            time.sleep(0.01)
            (connection.commit if keeps else connection.rollback)()
        return int(number[1:]) if keeps or autocommits else None

    with ThreadPoolExecutor(5) as threads:
        for pattern in ("A{n}", "B{n}"):
            kept = list(filter(None, threads.map(take, [pattern] * 15, [n > 4 and n % 3 for n in range(15)])))
            assert sorted(kept) == list(range(1, 16 if autocommits else 8))


def test_a_connection_without_the_table_or_of_another_kind_is_refused(database, engine):
    with engine.connect() as connection, pytest.raises(ConfigError, match="no table ringid_serial"):
        Serial("{n}").next(connection=connection)
    for wrong, named in ((engine, "is a Engine"), (AsyncSession(), "run_sync")):
        with pytest.raises(InvalidRequest, match=named):
            Serial("{n}").next(connection=wrong)


async def test_an_async_session_takes_a_number_through_run_sync(postgres):
    await asyncio.to_thread(init, postgres.url)
    engine = create_async_engine(postgres.url.replace(":", "+asyncpg:", 1))
    for _ in range(2):
        async with AsyncSession(engine) as session:
            assert await session.run_sync(lambda sync: Serial("{n}").next(connection=sync)) == "1"
    await engine.dispose()


def test_after_a_restore_every_object_refuses_and_writes_nothing_until_the_counter_is_raised(
    database, serial, engine
):
    assert [serial("{n}").next() for _ in range(3)] == ["1", "2", "3"]
    database.execute("UPDATE ringid_serial SET last_number = 1")
    for timeout in (60, 60, 60, 61):
        with pytest.raises(ConfigError, match="gone back from 3 to 1"):
            serial("{n}", timeout=timeout).next()
    with engine.begin() as connection, pytest.raises(ConfigError, match="gone back from 3 to 1"):
        Serial("{n}").next(connection=connection)
    assert database.execute("SELECT last_number FROM ringid_serial") == [(1,)]
    database.execute("DELETE FROM ringid_serial")
    with pytest.raises(ConfigError, match="gone back from 3 to 0"):
        serial("{n}").next()
    database.execute("INSERT INTO ringid_serial VALUES ('{n}', 3)")
    assert serial("{n}").next() == "4"


def test_the_database_is_looked_up_at_each_call(monkeypatch, tmp_path):
    orders = Serial("{n}")
    assert orders.parse("7") == "7"
    with pytest.raises(ConfigError, match="segments_url is not set"):
        orders.next()
    monkeypatch.setenv("RINGID_SEGMENTS_URL", f"memory://{tmp_path}/a")
    assert [orders.next(), orders.next()] == ["1", "2"]
    try:
        ringid.configure(segments_url=f"memory://{tmp_path}/b")
        assert orders.next() == "1"
    finally:
        ringid.configure()
    assert orders.next() == "3"
    with pytest.raises(ConfigError, match="segments_url is"):
        Serial("{n}", segments_url="ids.db")


def test_zones_as_people_write_them():
    for zone in ("America/New_York", " america/new york "):
        assert str(Serial("{n}", zone).zone).lower() == "america/new_york"  # some file systems ignore case
    assert Serial("{n}", offset := timezone(timedelta(hours=8))).zone is offset
    for zone in ("Shanghai", "", "../UTC", "Asia", None):
        with pytest.raises(ConfigError, match=r"^zone is .*Asia/Shanghai"):
            Serial("{n}", zone)


def test_the_commands(database, monkeypatch, capsys):
    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["ringid", "serial", *arguments, "--segments-url", database.url])
        with pytest.raises(SystemExit) as ended:
            cli.main()
        return ended.value.code or 0, *capsys.readouterr()

    monkeypatch.setenv("RINGID_TIMEOUT", "60")
    for arguments, code, printed, said in [
        (["next", "A{n}"], 1, "", "ringid serial init"),
        (["init"], 0, "", "created"),
        (["next", "A{n}", "-n", "2"], 0, "A1\nA2\n", ""),
        (["init"], 0, "", "already exists"),
        (["next", "%H{n}"], 2, "", "not '%H'"),
        (["next", "{n}", "--zone", "Mars"], 2, "", "zone is 'Mars'"),
    ]:
        exit_code, out, error = run(*arguments)
        assert (exit_code, out, error.count("\n")) == (code, printed, bool(said))
        assert said in error
    done = servers.ringid("serial", "next", "A{n}", "--segments-url", database.url, "--timeout", "60")
    assert (done.returncode, done.stdout, done.stderr) == (0, "A3\n", "")
