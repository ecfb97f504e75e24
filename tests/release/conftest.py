from pathlib import Path

import pytest

import ringid
from tests.release.versions import FIRST, Version, extract_release


@pytest.fixture(scope="session")
def release(tmp_path_factory):
    """The latest release."""
    return extract_release(tmp_path_factory.mktemp("release"))


@pytest.fixture(scope="session")
def first_release(tmp_path_factory):
    return extract_release(tmp_path_factory.mktemp("release"), FIRST)


@pytest.fixture(scope="session")
def today():
    return Version(Path(ringid.__file__).parents[1])


@pytest.fixture
def old(release):
    """A program on the release."""
    with release.program() as program:
        yield program


@pytest.fixture
def new(today):
    """A program on today's code."""
    with today.program() as program:
        yield program


@pytest.fixture(params=["redis_server", "sqlite_url"])
def store_url(request):
    """An empty store. A test that names other fixtures for it gets their stores."""
    store = request.getfixturevalue(request.param)
    return getattr(store, "url", store)
