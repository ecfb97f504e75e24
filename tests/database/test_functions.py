"""What `ringid sql` prints, and the guide's partitions, run by each database's own client."""

import random
import re
import subprocess
from datetime import UTC, datetime, timedelta
from pathlib import Path

import psycopg
import pymysql
import pytest
from click.testing import CliRunner

from ringid import InvalidId, InvalidRequest, Layout
from ringid._util.values import LAST_MS, to_datetime
from ringid.cli.decode import range_command
from ringid.cli.sql import sql
from ringid.layout import PRESETS
from tests.harness.databases import NAME, OWNER, PASSWORD
from tests.harness.processes import ROOT, program

SPECS = [
    *PRESETS,
    "time=41,worker=8,sequence=10,gene=4,tick=7ms,epoch=2001-02-03T04:05:06.789Z",
    "time=60,worker=1,sequence=2,tick=1h",
    "worker=1,time=60,sequence=2",
]
DEFAULT = Layout.parse("default")
GUIDE = (ROOT / "docs/guide/database.md").read_text("utf-8")
FOR_POSTGRESQL, FOR_MYSQL = re.findall(r"```sql\n(CREATE TABLE events .*?)```", GUIDE, re.DOTALL)
MICROSECOND = timedelta(microseconds=1)


def run_script(server, script):
    if server.scheme == "postgresql":
        psql = program("psql", Path(server.command[0]).parent)
        command = [psql, "--no-psqlrc", "--set", "ON_ERROR_STOP=1", server.url]
    else:
        command = [program("mariadb"), "--no-defaults", "--host=127.0.0.1", f"--port={server.port}"]
        command += [f"--user={NAME}", f"--password={PASSWORD}", NAME]
    done = subprocess.run(command, input=script, capture_output=True, text=True, timeout=120)
    assert done.returncode == 0, done.stderr
    return done.stdout


def install(server, spec="default"):
    printed = CliRunner().invoke(sql, ["--dialect", server.scheme, "--layout", spec], catch_exceptions=False)
    run_script(server, printed.stdout)


@pytest.fixture
def ask(server):
    """Evaluates an expression, in a session whose zone is far from UTC."""
    with server.connect() as connection, connection.cursor() as cursor:
        is_postgres = server.scheme == "postgresql"
        cursor.execute("SET TIME ZONE 'America/St_Johns'" if is_postgres else "SET time_zone = '-03:30'")

        def ask(expression, *parameters):
            try:
                cursor.execute(f"SELECT {expression}", parameters)
            except (psycopg.DataError, pymysql.DatabaseError) as error:
                return str(error)
            return cursor.fetchone()[0]

        yield ask


def moments(layout, rng):
    """Each side of the layout's edges, and of some random ticks."""
    ticks = [0, 1, layout.first_tick, layout.last_tick, layout.last_tick + 1]
    ticks += [rng.randint(0, layout.last_tick) for _ in range(10)]
    ticks += [rng.randint(0, layout.tick_at(1_700_000_000_000)) for _ in range(10)]
    starts = [to_datetime(min(layout.start_of(tick), LAST_MS)) for tick in ticks]
    edges = [datetime(1000, 1, 1, tzinfo=UTC), datetime.max.replace(tzinfo=UTC)]
    return edges + [start + step * MICROSECOND for start in starts for step in (-1, 0, 1)]


@pytest.mark.parametrize("spec", SPECS)
def test_the_functions_agree_with_python(server, ask, spec):
    layout, rng = Layout.parse(spec), random.Random(spec)
    install(server, spec)
    as_utc = "ringid_time(%s) AT TIME ZONE 'UTC'" if server.scheme == "postgresql" else "ringid_time(%s)"
    edges = [-1, 0, layout.fallback_limit, layout.max_id, min(layout.max_id + 1, 2**63 - 1), None]
    for id in edges + [rng.randint(0, layout.max_id) for _ in range(50)]:
        try:
            found = layout.decode(id)
            expected = found.time.replace(tzinfo=None), found.worker
        except InvalidId:
            expected = None, None
        assert (ask(as_utc, id), ask("ringid_worker(%s)", id)) == expected, id
    if not layout.sorts_by_time:
        return
    for moment in moments(layout, rng):
        key = rng.choice([0, -1, 2**63 - 1, -(2**63), rng.getrandbits(20), rng.getrandbits(63)])
        for given in (moment, moment.replace(tzinfo=None)):
            assert ask("ringid_floor(%s)", given) == layout.id_range(moment, moment)[0], moment
            made = ask("ringid_at(%s, %s)", given, key)
            try:
                assert made == layout.id_at(moment, key), moment
            except InvalidRequest as refusal:
                if "epoch" in str(refusal):
                    assert "choose an earlier epoch" in made
                elif layout.end_ms <= LAST_MS and moment >= to_datetime(layout.end_ms):
                    assert "has no IDs from" in made
                else:  # the future, which only Python refuses
                    into_tick = moment - layout.decode(made).time
                    assert timedelta(0) <= into_tick < timedelta(milliseconds=layout.tick_ms)


def test_a_date_is_utc_a_null_gives_null_and_the_script_can_be_run_again(server, ask):
    install(server, "js53")
    install(server)
    assert ask("ringid_floor(date '2020-01-02')") == 86_400_000 << 22
    assert ask("ringid_at(date '2020-01-02', 5)") == 86_400_000 << 22 | 5
    for call in ("ringid_floor(NULL)", "ringid_at(NULL, 5)", "ringid_at(date '2020-01-02', NULL)"):
        assert ask(call) is None


def test_postgresql_takes_them_in_an_index_and_a_generated_column(postgres):
    install(postgres)
    postgres.execute("""
        CREATE TABLE orders (
          old_key int, made timestamp,
          id bigint GENERATED ALWAYS AS (ringid_at(made, old_key)) STORED PRIMARY KEY
        );
        CREATE INDEX by_time ON orders (ringid_time(id), ringid_worker(id));
        INSERT INTO orders SELECT n, now() AT TIME ZONE 'UTC' - n * interval '5 hours'
          FROM generate_series(1, 5000) AS n;
        ANALYZE orders
    """)
    recent = "SELECT old_key FROM orders WHERE id >= ringid_floor(now() - interval '1 day')"
    assert sorted(postgres.execute(recent)) == [(1,), (2,), (3,), (4,)]
    assert "orders_pkey" in str(postgres.execute(f"EXPLAIN {recent}"))
    assert "by_time" in str(postgres.execute("EXPLAIN SELECT * FROM orders WHERE ringid_time(id) = now()"))
    assert postgres.execute("SELECT ringid_floor('-infinity'), ringid_floor('infinity')") == [(0, 2**63 - 1)]


def test_the_guides_partitions_are_pruned_and_take_ids_from_ahead_of_the_clock(server):
    install(server)
    plan = run_script(server, FOR_POSTGRESQL if server.scheme == "postgresql" else FOR_MYSQL)
    assert set(re.findall(r"events_(\d+_\d+|other|before)", plan)) == {"2026_02"}

    february, march = DEFAULT.id_range("2026-02-01", "2026-03-01")
    ids = {"2026_01": [february - 1], "2026_02": [february, march - 1], "other": [march]}
    ids.setdefault("other" if server.scheme == "postgresql" else "before", []).insert(0, 42)
    for name, expected in ids.items():
        for id in expected:
            server.execute("INSERT INTO events (id) VALUES (%s)", [id])
        source = f"events_{name}" if server.scheme == "postgresql" else f"events PARTITION (events_{name})"
        assert [id for (id,) in server.execute(f"SELECT id FROM {source} ORDER BY id")] == expected


def test_mariadb_prunes_by_ringid_floor(mariadb):
    install(mariadb)
    run_script(mariadb, FOR_MYSQL)
    day = "id >= ringid_floor('2026-02-10') AND id < ringid_floor('2026-02-11')"
    assert "events_2026_02" in mariadb.execute(f"EXPLAIN PARTITIONS SELECT * FROM events WHERE {day}")[0]


def test_the_guide_shows_what_range_prints():
    arguments, shown = re.search(r"\$ ringid range (.*?)\n(.*?)```", GUIDE, re.DOTALL).groups()
    assert CliRunner().invoke(range_command, arguments).stdout == shown


def test_an_owner_who_may_not_make_functions_is_told_why_and_loses_none(mariadb):
    install(mariadb)
    with pytest.raises(RuntimeError, match=r"1419.*log_bin_trust_function_creators"):
        mariadb.restore(CliRunner().invoke(sql, ["--dialect", "mysql"]).stdout, f"-u{OWNER}")
    assert mariadb.execute("SELECT ringid_time(0) IS NOT NULL") == [(1,)]
