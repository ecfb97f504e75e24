import pytest

from ringid import SyncSegments
from tests.harness.servers import NodeServer, RedisServer, init, ringid


@pytest.fixture(scope="package")
def urls(tmp_path_factory):
    folder = tmp_path_factory.mktemp("entry")
    with SyncSegments(counters := f"sqlite:///{folder}/counters.db", timeout=60) as segments:
        segments.create("order")
    assert ringid("serial", "init", "--segments-url", counters).returncode == 0
    with RedisServer(folder) as store:
        init(store.url)
        with NodeServer(folder, "--url", store.url) as server:
            yield store.url, server.url, counters
