"""What only a process of its own can show about each ring: a suspend, a second copy, an array's memory."""

import pytest

from tests.harness import shim
from tests.harness.servers import NodeServer
from tests.sync.support import numbers, run_program

AFTER_EACH_SUSPEND = """
    import asyncio, sys, time
    import ringid
    from ringid.core.ring import KIND

    assert KIND == sys.argv[1]
    layout = ringid.Settings().layout

    def suspend():
        before = time.monotonic()
        slept_s.value += 3600
        assert time.monotonic() - before < 600
        return time.time()

    def print_age(woke, ids):
        print(round(woke - layout.decode(min(ids)).as_json()["unix_ms"] / 1000))

    def nowait(node):
        try:
            return [node.next_id_nowait()]
        except ringid.Unavailable:  # the lease ran out during the suspend
            return []

    async def awaited():
        async with ringid.Node("memory://awaited") as node:
            await node.next_id()
            print_age(suspend(), [await node.next_id() for _ in range(200)])
            print_age(suspend(), await node.next_ids(200))
            print_age(suspend(), [*nowait(node), await node.next_id()])

    asyncio.run(awaited())
    ringid.configure("memory://shared")
    with ringid.SyncNode("memory://own") as node:
        for call in (node.next_id, ringid.next_id):
            call(), call()
            print_age(suspend(), [call() for _ in range(200)])

    # The server is not suspended, so a client's ID is new if it lies above one fetched meanwhile.
    with ringid.SyncClient(sys.argv[2], prefetch=60) as client, ringid.SyncClient(sys.argv[2]) as other:
        while not client.inner.ring or not client.inner.ring.has_ids():
            client.next_id()
        meanwhile = other.next_id()
        suspend()
        assert client.next_id() > meanwhile
"""


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with NodeServer(tmp_path_factory.mktemp("server"), "--url", "memory://") as server:
        yield server


@pytest.mark.parametrize("kind", ["c", "python"])
def test_after_an_hours_suspend_no_id_is_old(tmp_path, server, compiled, kind):
    env = shim.preloading(tmp_path, kind)
    ages_s = numbers(
        run_program(tmp_path, shim.PRELUDE, AFTER_EACH_SUSPEND, arguments=[kind, server.url], **env)
    )
    assert len(ages_s) == 5
    assert max(ages_s) <= 0


def test_a_second_copy_of_ringid_does_not_redirect_the_first(tmp_path, compiled):
    """mod_wsgi loads one for each application, each with a namespace of its own."""
    source = """
        import importlib, sys

        copies = []
        for datacenter in (1, 2):
            copies.append(ringid := importlib.import_module("ringid"))
            layout = "time=41,datacenter=2,worker=8,sequence=12"
            ringid.configure("memory://", layout=layout, datacenter=datacenter)
            ringid.next_id(), ringid.decode
            for name in [name for name in sys.modules if name.startswith("ringid")]:
                del sys.modules[name]
        print(*(ringid.next_id() >> 20 & 3 for ringid in copies))
    """
    assert numbers(run_program(tmp_path, source)) == [1, 2]


def test_an_array_needs_eight_bytes_an_id_and_little_more(tmp_path):
    source = """
        import tracemalloc, numpy, ringid

        ringid.configure("memory://")
        ringid.next_array(1)
        tracemalloc.start()
        array = ringid.next_array(10_000_000)
        print(tracemalloc.get_traced_memory()[1], int((array[1:] > array[:-1]).sum()))
    """
    peak, rises = numbers(run_program(tmp_path, source))
    assert 80_000_000 <= peak < 84_000_000
    assert rises == 10_000_000 - 1
