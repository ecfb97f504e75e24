import os

import pytest
from hypothesis import HealthCheck, settings

from ringid.counters import serial_table
from tests.harness import posix, processes
from tests.harness.databases import NAME, MariaDbServer, PostgresServer
from tests.harness.processes import MissingProgram
from tests.harness.servers import RedisServer, init

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=[HealthCheck.too_slow]
)
settings.load_profile("seeded")

collect_ignore = [] if os.name == "posix" else ["deployed/test_chaos.py", "deployed/test_fleet.py"]


def pytest_addoption(parser):
    parser.addoption("--light", action="store_true", help="leave out what needs more than Python and Redis")


def pytest_configure(config):
    processes.is_light_run = config.getoption("light")


def is_left_out(error):
    return isinstance(error, MissingProgram) or (
        os.name == "nt" and posix.asked_for_more_than_windows_has(error)
    )


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item, call):
    """A missing program skips its tests, as does what Windows lacks. A full run in CI may skip nothing."""
    report = yield
    if os.environ.get("CI") and not processes.is_light_run:
        if report.skipped:
            report.outcome, report.longrepr = "failed", f"skipped in CI: {report.longrepr}"
    elif call.excinfo and is_left_out(call.excinfo.value):
        report.outcome, report.longrepr = "skipped", (str(item.path), 0, str(call.excinfo.value))
    return report


def pytest_terminal_summary(terminalreporter):
    if processes.is_light_run:
        terminalreporter.write_line(
            f"{len(terminalreporter.stats.get('skipped', ()))} tests were left out. "
            "`scripts/test --full` runs them all, and installs the servers that they need."
        )


@pytest.fixture(autouse=True)
def no_ringid_variables(monkeypatch):
    for name in list(os.environ):
        if name.startswith("RINGID_"):
            monkeypatch.delenv(name)


@pytest.fixture
def redis_server(tmp_path):
    """An empty Redis of this test's own."""
    with RedisServer(tmp_path) as server:
        yield server


@pytest.fixture
def redis_url(redis_server):
    """A Redis whose default namespace is prepared, with the default layout."""
    init(redis_server.url)
    return redis_server.url


@pytest.fixture
def sqlite_url(tmp_path):
    return f"sqlite:///{tmp_path}/leases.db"


@pytest.fixture(scope="session")
def postgres_server(tmp_path_factory):
    with PostgresServer(tmp_path_factory.mktemp("postgres"), "--wal-level=logical") as server:
        yield server


@pytest.fixture(scope="session")
def mariadb_server(tmp_path_factory):
    options = ("--max-connections=100", "--log-bin=log", "--server-id=1")
    with MariaDbServer(tmp_path_factory.mktemp("mariadb"), *options) as server:
        yield server


def running(server):
    """A test may have failed in the middle of an outage."""
    return server if server.popen.poll() is None else server.start()


@pytest.fixture
def postgres(postgres_server):
    """An empty database."""
    serial_table.highest.clear()
    running(postgres_server).execute(
        "DROP SCHEMA public CASCADE; CREATE SCHEMA public AUTHORIZATION pg_database_owner;"
        "GRANT USAGE ON SCHEMA public TO PUBLIC"
    )
    return postgres_server


@pytest.fixture
def mariadb(mariadb_server):
    """An empty database."""
    serial_table.highest.clear()
    replace = f"CREATE OR REPLACE DATABASE {NAME} CHARACTER SET utf8mb4"
    running(mariadb_server).execute(f"SET STATEMENT foreign_key_checks = 0 FOR {replace}")
    return mariadb_server


@pytest.fixture(params=["postgres", "mariadb"])
def server(request):
    """Each SQL server in turn, with an empty database. Either allows 100 connections."""
    return request.getfixturevalue(request.param)
