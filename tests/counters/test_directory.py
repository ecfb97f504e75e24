"""Unknown tags, on virtual time."""

import asyncio
from unittest.mock import patch

import pytest

from ringid.counters import directory, session
from ringid.errors import Unavailable, UnknownTag
from tests.counters.support import on_virtual_time


def flood(segments, size):
    return asyncio.gather(*(segments.next_id(f"junk{n}") for n in range(size)), return_exceptions=True)


@on_virtual_time()
async def test_a_flood_costs_a_few_readings_keeps_nothing_and_starves_no_tag(segments, table):
    junk = flood(segments, 3000)
    await asyncio.sleep(0.01)
    table.rows["new"] = 7  # after the flood's first reading has begun
    assert await asyncio.gather(segments.next_id("order"), segments.next_id("new")) == [1, 7]
    assert {type(error) for error in await junk} == {UnknownTag}
    assert table.readings == 2
    assert segments.session.fetchers.keys() == segments.session.directory.tags == {"order", "new"}


@on_virtual_time(delay=0)
async def test_a_steady_flood_reads_the_table_ten_times_a_second(segments, table):
    floods = []
    for _ in range(1000):
        floods.append(flood(segments, 1))
        await asyncio.sleep(0.001)
    await asyncio.gather(*floods)
    await asyncio.sleep(60)
    assert table.readings <= 11


@on_virtual_time()
async def test_a_flood_past_the_bound_is_refused_while_a_tag_not_yet_loaded_is_served(segments, table):
    await flood(segments, 1)
    with patch.object(directory, "MAX_WAITERS", 10):
        junk = flood(segments, 30)
        await asyncio.sleep(0.01)
        assert await segments.next_id("order") == 1
        assert [type(error) for error in await junk] == [UnknownTag] * 10 + [Unavailable] * 20


@on_virtual_time()
async def test_nowait_loads_a_tag_in_the_background_and_bounds_the_lookups(segments, table):
    for tag in ["order", *map(str, range(3000))]:
        with pytest.raises(Unavailable, match="no ID is held"):
            segments.next_id_nowait(tag)
    assert len(segments.session.looking_up) == session.MAX_BACKGROUND_LOOKUPS
    await asyncio.sleep(1)
    assert segments.next_id_nowait("order") == 1
    assert not segments.session.looking_up


@on_virtual_time()
async def test_in_an_outage_no_tag_is_called_unknown(segments, table):
    table.is_down = True
    with pytest.raises(Unavailable, match="the model is down"):
        await segments.next_id("junk")
    waiting = asyncio.create_task(segments.next_id("junk"))
    await asyncio.sleep(1)
    await segments.close()
    with pytest.raises(Unavailable, match="closed"):
        await waiting
