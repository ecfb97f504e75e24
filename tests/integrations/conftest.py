import pytest

from ringid.integrations.pytest import ringid_memory  # noqa: F401
from tests.harness.databases import PostgresServer


@pytest.fixture(scope="package")
def postgres_server(tmp_path_factory):
    with PostgresServer(tmp_path_factory.mktemp("postgres")) as server:
        yield server


@pytest.fixture
def postgres(postgres_server):
    """An empty database."""
    postgres_server.execute("DROP SCHEMA public CASCADE; CREATE SCHEMA public")
    return postgres_server
