import pytest

from ringid.counters import Segments
from tests.counters.support import SqliteFile


@pytest.fixture
def sqlite(tmp_path):
    return SqliteFile(tmp_path)


@pytest.fixture(params=["sqlite", "postgres", "mariadb"])
def database(request):
    """Each database in turn, with no table."""
    return request.getfixturevalue(request.param)


@pytest.fixture
async def segments(database):
    async with Segments(database.url, timeout=60) as segments:
        yield segments
