import pytest

import ringid
from tests.sync.conftest import server, store_url  # noqa: F401


@pytest.fixture
def segments_url(tmp_path):
    """A database with the counters "order" and "spare"."""
    url = f"sqlite:///{tmp_path}/counters.db"
    with ringid.SyncSegments(url, timeout=60) as segments:
        segments.create("order", start=10**6)
        segments.create("spare")
    return url


@pytest.fixture(params=["0", "1"], ids=["compiled", "python"])
def ring(request):
    """The variable that chooses each ring in turn."""
    return {"RINGID_NO_EXTENSIONS": request.param}
