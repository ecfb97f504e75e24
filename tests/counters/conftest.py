import pytest

from ringid.counters import Segments
from tests.counters.support import SqliteFile
from tests.harness.databases import MariaDbServer, PostgresServer


@pytest.fixture(scope="package")
def postgres_server(tmp_path_factory):
    with PostgresServer(tmp_path_factory.mktemp("postgres")) as server:
        yield server


@pytest.fixture(scope="package")
def mariadb_server(tmp_path_factory):
    with MariaDbServer(tmp_path_factory.mktemp("mariadb")) as server:
        yield server


def emptied(server):
    if server.popen.poll() is not None:  # a test failed in the middle of an outage
        server.start()
    server.execute("DROP TABLE IF EXISTS leaf_alloc, ringid_serial, tiny_id_info")
    return server


@pytest.fixture
def postgres(postgres_server):
    return emptied(postgres_server)


@pytest.fixture
def mariadb(mariadb_server):
    return emptied(mariadb_server)


@pytest.fixture
def sqlite(tmp_path):
    return SqliteFile(tmp_path)


@pytest.fixture(params=["sqlite", "postgres", "mariadb"])
def database(request):
    """Each database in turn, with no table."""
    return request.getfixturevalue(request.param)


@pytest.fixture(params=["postgres", "mariadb"])
def server(request):
    return request.getfixturevalue(request.param)


@pytest.fixture
async def segments(database):
    async with Segments(database.url, timeout=60) as segments:
        yield segments
