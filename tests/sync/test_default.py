from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime

import pytest

import ringid
from tests.harness.checks import increasing
from tests.sync.support import GENE_LAYOUT, leases, numbers, run_program, states


def test_importing_starts_nothing_and_loads_no_integration(tmp_path):
    program = """
        import sys, threading
        import ringid
        heavy = {"django", "sqlalchemy", "pydantic", "cryptography", "uuid_utils", "redis", "click", "pytest"}
        print(sorted((heavy | {"asyncio"}) & sys.modules.keys()))
        from ringid import next_id, configure, PublicId
        configure(lease=30)
        PublicId("ord").encode(1)
        print(sorted(heavy & sys.modules.keys()), threading.active_count())
    """
    assert run_program(tmp_path, program, RINGID_URL=f"sqlite:///{tmp_path}/leases.db") == "[]\n[] 1\n"
    assert not (tmp_path / "leases.db").exists()


def test_there_is_no_default_url(monkeypatch):
    with pytest.raises(ringid.ConfigError, match="RINGID_URL"):
        ringid.next_id()
    monkeypatch.setenv("RINGID_URL", "memory://")
    assert increasing([ringid.next_id(), ringid.next_id(), *ringid.next_ids(5000), ringid.next_id()])


def test_threads_that_come_together_open_one_source(redis_url):
    ringid.configure(redis_url)
    with ThreadPoolExecutor(8) as threads:
        lots = list(threads.map(lambda _: [ringid.next_id() for _ in range(5000)], range(8)))
    assert all(map(increasing, lots))
    assert len({id for lot in lots for id in lot}) == 40_000
    assert len(leases(redis_url)) == 1


def test_configure_switches_at_once_and_gives_the_lease_back(sqlite_url):
    ringid.configure(sqlite_url, max_age=60)
    assert ringid.next_id() > 2**53
    ringid.configure("memory://small", layout="js53")
    assert ringid.next_id() < 2**53
    assert states(sqlite_url) == {"released"}


def test_wrong_settings_leave_the_source_as_it_was(sqlite_url):
    ringid.configure(sqlite_url)
    first = ringid.next_id()
    with pytest.raises(ringid.ConfigError, match="lease"):
        ringid.configure("memory://", lease=-1)
    assert states(sqlite_url) == {"held"}
    assert ringid.next_id() > first


def test_a_call_after_close_opens_again(sqlite_url):
    ringid.configure(sqlite_url, worker=3)
    first = ringid.next_id()
    ringid.close()
    assert states(sqlite_url) == {"released"}
    assert ringid.next_id() > first
    assert states(sqlite_url) == {"held"}


@pytest.mark.parametrize("through_server", [False, True])
def test_genes_and_tags(server, tmp_path, through_server):
    segments_url = f"sqlite:///{tmp_path}/counters.db"
    if through_server:
        ringid.configure(server.url)
    else:
        ringid.configure("memory://genes", layout=GENE_LAYOUT, segments_url=segments_url)
        with ringid.SyncSegments(segments_url) as segments:
            segments.create("order")
    first = ringid.next_id(tag="order")
    assert {id % 16 for id in [ringid.next_id(gene=21), *ringid.next_ids(9, gene=21)]} == {5}
    assert ringid.next_id() > 2**53
    assert [ringid.next_id(tag="order"), *ringid.next_ids(1, tag="order")] == [first + 1, first + 2]
    with pytest.raises(ringid.UnknownTag):
        ringid.next_id(tag="other")
    with pytest.raises(ringid.InvalidRequest, match="not both"):
        ringid.next_id(gene=1, tag="order")


@pytest.mark.parametrize("first_import", ["import ringid; ringid.next_id()", "pass"])
def test_freezegun_reaches_no_id_and_no_checkpoint(tmp_path, sqlite_url, first_import):
    program = f"""
        import logging, time
        from freezegun import freeze_time
        logging.getLogger("ringid").setLevel(logging.ERROR)  # it warns of so short a lease
        {first_import}
        with freeze_time("2001-01-01") as frozen:
            import ringid
            print(ringid.next_id())
            time.sleep(1.2)  # a whole lease, which only renewals outlast
            frozen.move_to("2080-01-01")
            print(ringid.next_id())
        print(ringid.next_id())
    """
    began = datetime.now(UTC).timestamp()
    ids = numbers(run_program(tmp_path, program, RINGID_URL=sqlite_url, RINGID_LEASE="1"))
    ended = datetime.now(UTC).timestamp()
    assert increasing(ids)
    assert all(
        began - 1 < ringid.Layout.parse("default").decode(id).time.timestamp() < ended + 5 for id in ids
    )
    assert all(lease["checkpoint_ms"] / 1000 < ended + 5 for lease in leases(sqlite_url))


@pytest.mark.parametrize("real_asyncio", [False, True])
def test_an_async_node_works_under_freezegun(tmp_path, redis_url, real_asyncio):
    program = f"""
        import asyncio
        from freezegun import freeze_time

        async def main(url):
            import ringid
            async with ringid.Node(url) as node:
                ids = [await node.next_id(), *await node.next_ids(100_000)]
                frozen.move_to("2080-01-01")
                ids.append(await node.next_id())
            print(ids[0], ids[-1], len(set(ids)))

        with freeze_time("2001-01-01", real_asyncio={real_asyncio}) as frozen:
            asyncio.run(main("memory://"))
            asyncio.run(main("{redis_url}"))
    """
    for line in run_program(tmp_path, program).splitlines():
        first, last, count = numbers(line)
        assert count == 100_002
        assert {ringid.Layout.parse("default").decode(id).time.year for id in (first, last)}.isdisjoint(
            {2001, 2080}
        )
    assert states(redis_url) == {"released"}
