"""Today's clients pace their batches and take the blocking path with the release's server too."""

from ringid import SyncClient
from tests.client.test_direct import go_direct, without_the_loop
from tests.harness.checks import increasing


def test_a_paced_batch_and_a_direct_call(release, tmp_path):
    flags = ("--url", "memory://", "--layout", "js53", "--timeout", 60)
    with release.server(tmp_path, *flags) as server, SyncClient(server.url, timeout=60) as client:
        ids = client.next_ids(50_000)
        assert client.inner.session.pacer._per_s == 128_000
        go_direct(client)
        with without_the_loop():
            ids.append(client.next_id())
    assert increasing(ids)
