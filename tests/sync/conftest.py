import pytest

import ringid
from tests.harness.servers import NodeServer, init
from tests.sync.support import GENE_LAYOUT


@pytest.fixture(autouse=True)
def no_default_source_is_left(no_ringid_variables, monkeypatch):
    yield
    ringid.configure()


@pytest.fixture(params=["redis_url", "sqlite_url"])
def store_url(request):
    return request.getfixturevalue(request.param)


@pytest.fixture(scope="package")
def server(tmp_path_factory):
    """A node with genes and the counter "order"."""
    folder = tmp_path_factory.mktemp("server")
    url, segments_url = f"sqlite:///{folder}/leases.db", f"sqlite:///{folder}/counters.db"
    init(url, layout=GENE_LAYOUT)
    with ringid.SyncSegments(segments_url) as segments:
        segments.create("order")
    with NodeServer(folder, "--url", url, "--layout", GENE_LAYOUT, "--segments-url", segments_url) as node:
        yield node
