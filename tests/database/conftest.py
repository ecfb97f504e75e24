import pytest

from tests.counters.conftest import mariadb_server, postgres_server  # noqa: F401
from tests.harness.databases import NAME


@pytest.fixture
def postgres(postgres_server):  # noqa: F811
    postgres_server.execute("DROP SCHEMA public CASCADE; CREATE SCHEMA public")
    return postgres_server


@pytest.fixture
def mariadb(mariadb_server):  # noqa: F811
    with mariadb_server.connect() as connection:
        connection.query(f"DROP DATABASE {NAME}")
        connection.query(f"CREATE DATABASE {NAME}")
    return mariadb_server


@pytest.fixture(params=["postgres", "mariadb"])
def server(request):
    """Each server in turn, with an empty database."""
    return request.getfixturevalue(request.param)
