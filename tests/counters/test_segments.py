import asyncio
import enum
import subprocess
import sys
import time
from itertools import chain

import pytest

from ringid.counters import Segments, table
from ringid.errors import ConfigError, InvalidRequest, Unavailable


@pytest.fixture
def database(sqlite):
    return sqlite


@pytest.mark.parametrize("tag", ["", None, 5, b"order", ["order"], "x" * 129, "a\0b", "\ud800"], ids=ascii)
async def test_a_bad_tag_is_refused_by_every_call(segments, tag):
    for call in (segments.next_id, segments.warm, segments.reserve, segments.create):
        with pytest.raises(InvalidRequest, match=r"^tag is .*expected"):
            await call(tag)
    with pytest.raises(InvalidRequest):
        await segments.next_ids(tag, 0)
    with pytest.raises(InvalidRequest):
        segments.next_id_nowait(tag)


async def test_bad_numbers_are_refused(segments):
    for count in (-1, 1.0, True, "3", 10**7 + 1):
        with pytest.raises(InvalidRequest, match="count is"):
            await segments.next_ids("order", count)
    bad = {"start": (-1, 2**63 - 1, 1.0), "step": (0, -1, 2**31, True), "description": ("x" * 257, 5, "\0")}
    for name, values in bad.items():
        for value in values:
            with pytest.raises(InvalidRequest, match=f"{name} is"):
                await segments.create("order", **{name: value})
    assert await segments.counters() == []


async def test_an_enum_member_is_its_value(segments):
    tags = enum.Enum("Tags", {"ORDER": "order"}, type=str)
    await segments.create(tags.ORDER)
    assert [await segments.next_id(tag) for tag in (tags.ORDER, "order", tags.ORDER)] == [1, 2, 3]


async def test_too_many_tags_are_an_error_rather_than_a_short_list(segments, monkeypatch):
    monkeypatch.setattr(table, "MAX_TAGS", 1)
    await segments.create("a")
    await segments.create("b")
    with pytest.raises(ConfigError, match="at most 1 "):
        await segments.counters()


async def test_settings_come_from_the_environment(sqlite, monkeypatch):
    with pytest.raises(ConfigError, match="RINGID_SEGMENTS_URL"):
        Segments()
    monkeypatch.setenv("RINGID_SEGMENTS_URL", sqlite.url)
    monkeypatch.setenv("RINGID_TIMEOUT", "2m")
    async with Segments() as segments:
        await segments.create("order")
    assert segments.timeout == 120
    assert sqlite.path.exists()


def test_it_takes_the_settings_name_and_reads_no_setting_that_it_does_not_use(sqlite, monkeypatch):
    monkeypatch.setenv("RINGID_DATACENTER", "1")
    monkeypatch.setenv("RINGID_LEASE", "soon")
    asyncio.run(Segments(segments_url=sqlite.url, timeout=60).create("order"))
    assert sqlite.path.exists()
    with pytest.raises(ConfigError, match="give one"):
        Segments("sqlite:///other.db", segments_url=sqlite.url)


async def test_a_call_opens_it_and_after_close_only_start_does(sqlite):
    tasks = asyncio.all_tasks()
    segments = Segments(sqlite.url, timeout=60)
    with pytest.raises(ConfigError, match="not started"):
        segments.next_id_nowait("order")
    await segments.create("order", step=50)
    assert await segments.next_id("order") == 1
    with pytest.raises(ConfigError, match="another event loop"):
        await asyncio.to_thread(asyncio.run, segments.counters())
    await segments.close()
    await segments.close()
    with pytest.raises(Unavailable, match="closed"):
        segments.next_id_nowait("order")
    with pytest.raises(Unavailable, match="closed"):
        await segments.next_id("order")
    async with segments:
        assert await segments.next_id("order") == 51
    assert asyncio.all_tasks() == tasks


async def test_threads_alone_keep_the_buffer_filled(segments):
    await segments.create("order", step=50)

    def take():
        ids, deadline = [], time.monotonic() + 30
        while len(ids) < 5000 and time.monotonic() < deadline:
            try:
                ids.append(segments.next_id_nowait("order"))
            except Unavailable:
                time.sleep(0.002)
        return ids

    lists = await asyncio.gather(*(asyncio.to_thread(take) for _ in range(4)))
    assert all(ids == sorted(ids) for ids in lists)
    assert sorted(chain(*lists)) == list(range(1, 20_001))


def test_counters_on_sqlite_need_no_extra(tmp_path):
    code = """
import sys
sys.modules.update(dict.fromkeys(["sqlalchemy", "greenlet", "aiosqlite", "asyncpg", "aiomysql"]))
import ringid
with ringid.SyncSegments("sqlite:///ids.db?create=true", timeout=60) as segments:
    print(segments.next_id("order"), segments.next_id("order"))
"""
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, cwd=tmp_path)
    assert (done.stdout, done.stderr) == ("1 2\n", "")
