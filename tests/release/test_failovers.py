"""Each release has its own rule for when a fence is due. Side by side, they must come to rest."""

import json

from tests.harness.databases import PostgresServer
from tests.harness.processes import wait_until
from tests.harness.topologies import SERVICE, WithSentinel
from tests.release.test_side_by_side import INIT, START

LEASE = 8


def start_both(old, new, url):
    old(INIT, url=url, lease=LEASE)
    for worker, program in enumerate((old, new)):
        program(START, url=url, settings={"worker_pool": str(worker), "lease": LEASE, "max_skew": 1})


def header_after_renewals(read_fields):
    """Two of each node's, so that one was both read and written after this call began."""

    def records():
        fields = read_fields()
        return [fields.get(f"worker:0:{worker}") for worker in (0, 1)]

    def await_one_each(before):
        wait_until(
            lambda: all(now != was for now, was in zip(records(), before, strict=True)), "renewals", 90
        )

    for _ in range(2):
        await_one_each(records())
    return json.loads(read_fields()["header"])


def test_the_releases_stop_fencing_after_a_failover_by_sentinel(old, new, tmp_path):
    with WithSentinel(tmp_path) as redis:

        def read_fields():
            with redis.primary.client(db=2) as client:
                return client.hgetall("ringid:default")

        start_both(old, new, redis.url)
        redis.await_replica()
        redis.guides[0].call("SENTINEL", "FAILOVER", SERVICE)
        redis.await_promotion()
        redis.swap_roles()

        header = header_after_renewals(read_fields)
        assert header["fence_ms"] > 0
        assert header["incarnation"] == redis.primary.replication()["master_replid"]
        assert header_after_renewals(read_fields) == header


def test_the_releases_agree_on_the_header_after_a_clean_restart_of_postgresql(old, new, tmp_path):
    """Whether there is a fence depends on which of them comes first."""
    with PostgresServer(tmp_path) as server:

        def read_fields():
            return dict(server.execute("SELECT field, value FROM ringid_lease"))

        start_both(old, new, server.url)
        before = json.loads(read_fields()["header"])
        server.stop()
        server.start()

        header = header_after_renewals(read_fields)
        assert header["incarnation"] != before["incarnation"]
        assert header_after_renewals(read_fields) == header
