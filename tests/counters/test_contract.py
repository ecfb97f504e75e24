"""One suite, on SQLite, PostgreSQL and MariaDB."""

import asyncio
import threading
from contextlib import closing
from itertools import chain

import pytest

from ringid.counters import Counter, Segments
from ringid.counters.counter import SegmentRequest
from ringid.errors import ConfigError, InvalidRequest, Unavailable, UnknownTag
from tests.counters.support import documented_sql, fill_as_leaf, max_id, until


async def test_ids_are_dense_across_segments_and_batches(segments):
    await segments.create("order", step=3)
    ids = [await segments.next_id("order") for _ in range(20)]
    ids += await segments.next_ids("order", 5000)
    ids += chain(*await segments.next_runs("order", 70))
    ids += await segments.next_ids("order", 0)
    assert ids == list(range(1, 5091))
    assert segments.status()[0]["issued"] == 5090


async def test_runs_that_need_no_waiting_come_whole_or_not_at_all(segments):
    await segments.create("order", step=100)
    assert segments.next_runs_nowait("order", 1) == segments.next_runs_nowait("unknown", 1) == []
    assert await segments.next_id("order") == 1
    assert segments.next_runs_nowait("order", 100) == segments.next_runs_nowait("order", 0) == []
    assert segments.next_runs_nowait("order", 3) == [range(2, 5)]
    with pytest.raises(InvalidRequest, match="tag"):
        segments.next_runs_nowait("", 1)


async def test_create_lists_the_counter_and_never_overwrites_it(segments):
    assert await segments.counters() == []
    await segments.create("user", start=500, step=10, description="it's 用户")
    await segments.create("order")
    with pytest.raises(InvalidRequest, match="'user' already exists"):
        await segments.create("user")
    assert await segments.counters() == [
        Counter("order", 1, 1000, None),
        Counter("user", 500, 10, "it's 用户"),
    ]


async def test_several_creators_race_to_make_the_table(database, segments):
    async with Segments(database.url, timeout=60) as other:
        await asyncio.gather(*(one.create(f"tag{n}") for n, one in enumerate([segments, other] * 3)))
    assert len(await segments.counters()) == 6


async def test_odd_tags_are_separate_counters(segments):
    tags = [
        "a.b",
        "it's",
        'say "x"',
        "a b",
        "订单",
        "🙂",
        "100%",
        "%s",
        ":x",
        "a\\",
        "a\nb",
        "'; --",
        "字" * 128,
    ]
    tags += ["SegmentRequest", "order", "é", "e"]
    for number, tag in enumerate(tags):
        await segments.create(tag, start=number * 10_000)
    assert [await segments.next_id(tag) for tag in tags] == [n * 10_000 for n in range(len(tags))]
    assert [counter.tag for counter in await segments.counters()] == sorted(tags)


async def test_leafs_table_continues_at_exactly_max_id(database, segments):
    fill_as_leaf(database, "leaf-segment-test", 4_000_001, 2000)
    assert await segments.next_id("leaf-segment-test") == 4_000_001
    assert await segments.counters() == [Counter("leaf-segment-test", 4_002_001, 2000, None)]
    await segments.next_ids("leaf-segment-test", 10_000)
    assert (await segments.counters())[0].step == 2000


async def test_sharing_a_counter_with_a_running_leaf_repeats_and_skips_nothing(database, segments):
    fill_as_leaf(database, "order", 1, 7)
    leafs, done = [], threading.Event()

    def leaf():
        with closing(database.connect()) as connection:
            cursor = connection.cursor()
            while not done.wait(0.003):
                cursor.execute("BEGIN")
                cursor.execute("UPDATE leaf_alloc SET max_id = max_id + step WHERE biz_tag = 'order'")
                cursor.execute("SELECT max_id, step FROM leaf_alloc WHERE biz_tag = 'order'")
                [(stop, step)] = cursor.fetchall()
                cursor.execute("COMMIT")
                leafs.extend(range(stop - step, stop))

    running = asyncio.create_task(asyncio.to_thread(leaf))
    try:
        await until(lambda: leafs)
        ours = [value for _ in range(15) for value in await segments.reserve("order")]
        ours += await segments.next_ids("order", 100)
        await until(lambda: not segments.session.fetchers["order"].is_fetching)
    finally:
        done.set()
        await running
    assert any(ours[0] < value < ours[-1] for value in leafs)
    committed = max_id(database)
    ours += await segments.next_ids("order", segments.status()[0]["left"])
    assert sorted(ours + leafs) == list(range(1, committed))


async def test_tinyids_counters_move_over_with_the_documented_sql(database, segments):
    database.execute("CREATE TABLE tiny_id_info (biz_type varchar(63), max_id bigint, step int)")
    database.execute("INSERT INTO tiny_id_info VALUES ('a', 300, 100), ('b', 900, 10), ('b', 700, 10)")
    for statement in documented_sql("leaf_alloc"):
        database.execute(statement)
    assert [await segments.next_id(tag) for tag in "ab"] == [301, 901]


async def test_values_are_exact_up_to_the_last_and_then_an_error(database, segments):
    await segments.create("order", start=2**63 - 6, step=3)
    with pytest.raises(Unavailable, match="'order' is exhausted"):
        await segments.next_ids("order", 6)
    assert await segments.next_ids("order", 5) == list(range(2**63 - 6, 2**63 - 1))
    for call in (segments.next_id, segments.reserve, segments.warm):
        with pytest.raises(Unavailable, match="'order' is exhausted"):
            await call("order")
    assert repr(max_id(database)) == repr(2**63 - 1)


async def test_a_tag_created_later_is_found(database, segments):
    with pytest.raises(UnknownTag, match=r"'order'.* repeats IDs.*--start"):
        await segments.next_id("order")
    fill_as_leaf(database, "order", 42, 10)
    assert await segments.next_id("order") == 42


async def test_a_tag_matches_exactly_whatever_the_collation(database, segments):
    fill_as_leaf(database, "order", 1, 10)
    for alike in ("ORDER", "order ", "ordér"):
        [outcome] = await segments._table.allocate([SegmentRequest(alike, 1, 0)], waits=False)
        assert isinstance(outcome, UnknownTag)
    with pytest.raises(UnknownTag):
        await segments.next_id("ORDER")
    assert max_id(database) == 1


async def test_a_deleted_tag_serves_what_is_held_and_is_then_unknown(database, segments):
    await segments.create("order", step=10)
    await segments.warm("order")
    database.execute("DELETE FROM leaf_alloc")
    assert await segments.next_ids("order", 10) == list(range(1, 11))
    with pytest.raises(UnknownTag):
        await segments.next_id("order")


async def test_a_dropped_table_warns_that_making_it_again_repeats_ids(database, segments):
    await segments.create("order")
    database.execute("DROP TABLE leaf_alloc")
    with pytest.raises(UnknownTag, match=r"leaf_alloc does not exist.* repeats IDs.*--start"):
        await segments.next_id("order")


async def test_a_bad_row_is_refused_and_left_alone_until_it_is_mended(database, segments):
    fill_as_leaf(database, "order", 1, 10)
    for start, step, named in ((50, 0, "step 0"), (50, -5, "step -5"), (-1, 5, "max_id -1")):
        database.execute("UPDATE leaf_alloc SET max_id = %s, step = %s", (start, step))
        with pytest.raises(ConfigError, match=named):
            await segments.next_id("order")
        assert max_id(database) == start
    database.execute("UPDATE leaf_alloc SET max_id = 50")
    assert await segments.next_id("order") == 50


async def test_a_counter_that_goes_back_is_refused(database, segments):
    await segments.create("order", step=10)
    assert await segments.reserve("order") == range(1, 11)
    database.execute("UPDATE leaf_alloc SET max_id = 5")
    with pytest.raises(ConfigError, match="gone back from 11 to 5"):
        await segments.next_id("order")


async def test_reserve_gives_the_tables_step_apart_from_what_is_held(segments):
    await segments.create("order", step=100)
    await segments.warm("order")
    counts = {"left": 100, "step": 100, "issued": 0, "waits": 0, "fetch_failures": 0}
    assert segments.status() == [{"tag": "order", "state": "ready", "error": None, **counts}]
    reserved = await asyncio.gather(segments.reserve("order"), segments.reserve("order"))
    assert reserved == [range(101, 201), range(201, 301)]
    assert segments.next_id_nowait("order") == 1


async def test_through_an_outage_it_serves_what_it_holds_then_raises_then_recovers(database, segments):
    await segments.create("order", step=100)
    await segments.warm("order")
    database.kill()
    async with Segments(database.url, timeout=0.1) as latecomer:
        segments.timeout = 0.1
        assert [await segments.next_id("order") for _ in range(100)] == list(range(1, 101))
        for one in (segments, latecomer):
            with pytest.raises(Unavailable, match="segments database") as raised:
                await one.next_id("order")
            assert "test-password" not in str(raised.value)
        database.start()
        segments.timeout = latecomer.timeout = 20
        assert await segments.next_id("order") == 101
        assert await latecomer.next_id("order") == 301


def test_each_asyncio_run_goes_on_where_the_last_one_stopped(database):
    segments = Segments(database.url, timeout=60)

    async def take():
        lists = await asyncio.gather(*(segments.next_ids("order", 7) for _ in range(6)))
        await asyncio.gather(*(segments.counters() for _ in range(6)))
        await until(lambda: not segments.session.fetchers["order"].is_fetching)
        return sorted(chain(*lists))

    asyncio.run(segments.create("order", step=10))
    assert [id for _ in range(3) for id in asyncio.run(take())] == list(range(1, 127))
    assert segments.status()[0]["issued"] == 126
    asyncio.run(segments.close())
