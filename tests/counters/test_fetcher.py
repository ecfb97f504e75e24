"""Prefetching and waiting, on virtual time."""

import asyncio
from itertools import chain
from unittest.mock import patch

import pytest

from ringid.counters import fetcher
from ringid.errors import Unavailable
from tests.counters.support import on_virtual_time, take_steadily


# A real fetch is about ten round trips, connecting included, and each is given 50 ms.
@on_virtual_time(delay=10 * 0.05)
async def test_at_50000_ids_a_second_on_a_slow_database_no_call_waits_once_the_step_has_adapted(
    segments, table
):
    await take_steadily(segments, "order", 50_000, seconds=4)
    waits, fetches = segments.status()[0]["waits"], len(table.sizes)
    assert waits > 0
    await take_steadily(segments, "order", 50_000, seconds=40)
    assert segments.status()[0]["waits"] == waits
    assert len(table.sizes) >= fetches + 3
    assert table.sizes[-1] == 1_000_000


@on_virtual_time(step=100)
async def test_the_next_segment_is_fetched_once_a_tenth_is_used(segments, table):
    for _ in range(9):
        await segments.next_id("order")
    await asyncio.sleep(1)
    assert table.sizes == [100]
    segments.next_id_nowait("order")
    await asyncio.sleep(1)
    assert table.sizes == [100, 200]


@on_virtual_time(step=100)
async def test_the_step_shrinks_when_demand_does_but_not_below_the_tables(segments, table):
    await segments.warm("order")
    for idle_minutes in (0, 0, 20, 40, 40, 40):
        await asyncio.sleep(idle_minutes * 60)
        await segments.next_ids("order", segments.status()[0]["left"])
        await asyncio.sleep(1)
    assert table.sizes == [100, 200, 400, 400, 200, 100, 100]


@on_virtual_time(step=100)
async def test_a_delayed_prefetch_and_an_exhausted_segment_keep_one_fetch_in_flight(segments, table):
    await segments.warm("order")
    table.delay = 2

    async def caller():
        return [await segments.next_id("order") for _ in range(10)]

    lists = await asyncio.gather(*(caller() for _ in range(50)))
    assert table.most_in_flight == 1
    assert all(ids == sorted(ids) for ids in lists)
    assert sorted(chain(*lists)) == list(range(1, 501))


@on_virtual_time(step=10)
async def test_a_thousand_waiters_and_a_batch_larger_than_any_step_are_served_in_order(segments, table):
    counts = [1] * 500 + [3_000_000] + [2] * 500
    runs = await asyncio.gather(*(segments.next_runs("order", count) for count in counts))
    assert [len(run) for [run] in runs] == counts
    assert [run.start for [run] in runs] == [1] + [run.stop for [run] in runs[:-1]]
    assert table.sizes[0] == sum(counts)


@on_virtual_time(step=10)
async def test_a_cancelled_waiter_takes_nothing(segments, table):
    first, second = (asyncio.create_task(segments.next_ids("order", 5)) for _ in range(2))
    await asyncio.sleep(0.07)
    first.cancel()
    assert await second == [1, 2, 3, 4, 5]


@on_virtual_time(step=10)
async def test_in_an_outage_a_large_batch_neither_blocks_nor_wastes_what_is_held(segments, table):
    await segments.warm("order")
    table.is_down = True
    batch = asyncio.create_task(segments.next_ids("order", 100))
    await asyncio.sleep(1)
    assert await segments.next_id("order") == 1
    with pytest.raises(Unavailable, match="after 5 s: the model is down"):
        await batch
    assert await segments.next_ids("order", 9) == list(range(2, 11))
    with pytest.raises(Unavailable, match="the model is down"):
        segments.next_id_nowait("order")
    await asyncio.sleep(60)
    assert 50 < segments.status()[0]["fetch_failures"] < 80
    table.is_down = False
    await asyncio.sleep(2)
    assert segments.next_id_nowait("order") == 11


@on_virtual_time(step=10)
async def test_waiters_are_bounded(segments, table):
    with patch.object(fetcher, "MAX_WAITERS", 3):
        *served, refused = await asyncio.gather(
            *(segments.next_id("order") for _ in range(4)), return_exceptions=True
        )
    assert served == [1, 2, 3]
    assert "3 calls are already waiting" in str(refused)


@on_virtual_time(step=100_000, delay=0)
async def test_a_caller_that_never_yields_still_lets_the_prefetch_run(segments, table):
    await segments.warm("order")
    for expected in range(1, 150_000):
        assert await segments.next_id("order") == expected
    assert segments.status()[0]["waits"] == 0


@on_virtual_time(step=10)
async def test_the_status_follows_an_outage_and_keeps_its_error(segments, table):
    async def state_after(seconds):
        await asyncio.sleep(seconds)
        return [(entry["state"], entry["error"]) for entry in segments.status()]

    warming = asyncio.create_task(segments.warm("order"))
    assert await state_after(0.07) == [("starting", None)]
    await warming
    assert await state_after(1) == [("ready", None)]
    table.is_down = True
    await segments.next_ids("order", 5)
    assert await state_after(1) == [("degraded", "the model is down")]
    await segments.next_ids("order", 5)
    assert await state_after(1) == [("unavailable", "the model is down")]
    table.is_down = False
    assert await state_after(2) == [("ready", "the model is down")]
