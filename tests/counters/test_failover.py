"""PostgreSQL is replaced by a replica, which may have missed the latest fetch."""

import asyncio

import pytest

from ringid import InvalidRequest, Segments, Unavailable
from ringid.counters import failover
from tests.counters.support import until
from tests.harness.databases import NAME, PostgresCopy


@pytest.fixture
async def pair(postgres, tmp_path):
    """A replica that has the counter, and a URL that names both servers."""
    async with Segments(postgres.owner_url, timeout=60) as segments:
        await segments.create("order")
    with PostgresCopy(tmp_path, postgres) as replica:
        replica.detach()
        yield replica, replica.owner_url.replace(f"/{NAME}", f",127.0.0.1:{postgres.port}/{NAME}")


def max_id(server):
    return server.execute("SELECT max_id FROM leaf_alloc WHERE biz_tag = 'order'")[0][0]


async def test_what_a_running_process_holds_goes_to_no_other(postgres, pair, monkeypatch, caplog):
    monkeypatch.setattr(failover, "LOOK_SECONDS", 0.2)
    monkeypatch.setattr(failover, "WAIT_SECONDS", 600)
    replica, url = pair
    async with Segments(url, timeout=60) as running, Segments(url, timeout=60) as new:
        assert await running.next_ids("order", 5) == [1, 2, 3, 4, 5]
        postgres.kill()
        replica.promote()
        with pytest.raises(Unavailable, match=r"has failed over, so fetches wait \d+ s more"):
            await new.reserve("order")
        await until(lambda: max_id(replica) == 1001 and "raised it to 1001" in caplog.text)
        await until(lambda: running._table._failovers.timeline == 2)
        replica.execute("UPDATE leaf_alloc SET max_id = 0 WHERE biz_tag <> 'order'")  # the wait is over
        async with Segments(url, timeout=60) as later:
            assert await later.next_id("order") == 1001
            assert [counter.tag for counter in await later.counters()] == ["order"]
            with pytest.raises(InvalidRequest, match="ringid's own"):
                await later.create(failover.NOTE_TAG)
        assert await running.next_id("order") == 6


async def test_a_process_that_comes_too_late_drops_what_it_holds_and_needs_no_operator(
    postgres, pair, monkeypatch, caplog
):
    monkeypatch.setattr(failover, "LOOK_SECONDS", 600)
    monkeypatch.setattr(failover, "WAIT_SECONDS", 0.2)
    replica, url = pair
    async with Segments(url, timeout=60) as late, Segments(url, timeout=60) as new:
        assert await late.next_id("order") == 1
        await asyncio.to_thread(postgres.kill)
        replica.promote()
        assert await new.next_id("order") == 1  # nothing could tell it
        assert await late.reserve("order") == range(1001, 2001)
        assert await late.next_id("order") == 2001
    assert "learnt of it late" in caplog.text
