"""The cost of a call in process. Every round has a fresh source, and stays below what it may borrow."""

import asyncio
import time
import timeit
from functools import partial
from itertools import repeat
from time import monotonic

import snowflake
import snowflakekit
import sonyflake_turbo
import uuid_utils

import ringid
from benchmarks.rows import Row, alternate
from ringid.cli.common import run

IDS = 100_000
BATCH = 1000
ROUNDS = 101
MACHINE_IDS = 4096  # 105M IDs a second before sonyflake-turbo would sleep
STORE = "memory://"


def _rate(statement, ids_per_call=1, **names):
    """Each statement is written as its library's manual has it."""
    return IDS / timeit.timeit(statement, globals=names, number=IDS // ids_per_call)


async def awaited_rate(call, count=IDS):
    began = time.perf_counter()
    for _ in repeat(None, count):
        await call()
    return count / (time.perf_counter() - began)


def on_fresh_node(measure, **settings):
    async def main():
        async with ringid.Node(STORE, **settings) as node:
            return await measure(node)

    return run(main())


def node_await():
    return on_fresh_node(lambda node: awaited_rate(node.next_id))


async def _nowait(node):
    return _rate("node.next_id_nowait()", node=node)


async def _batch(node):
    began = time.perf_counter()
    for _ in repeat(None, IDS // BATCH):
        await node.next_ids(BATCH)
    return IDS / (time.perf_counter() - began)


def _snowflake_id():
    """It returns None when a millisecond runs out. Those calls count as IDs, which can only help it."""
    return _rate("next(generator)", generator=snowflake.SnowflakeGenerator(1))


def _snowflakekit():
    config = snowflakekit.SnowflakeConfig(epoch=1_723_323_246_031)
    return run(awaited_rate(snowflakekit.SnowflakeGenerator(config).generate, IDS // 5))


def _sonyflake():
    return sonyflake_turbo.SonyFlake(*range(MACHINE_IDS))


def single(bench):
    def default():
        ringid.configure(STORE)
        try:
            ringid.next_id()
            return _rate("ringid.next_id()", ringid=ringid)
        finally:
            ringid.close()

    peers = {
        "snowflake-id": _snowflake_id,
        "sonyflake-turbo": lambda: _rate("next(generator)", generator=_sonyflake()),
        "uuid-utils `uuid7`": lambda: _rate("uuid_utils.uuid7()", uuid_utils=uuid_utils),
    }
    ours = {"`next_id_nowait()`": partial(on_fresh_node, _nowait), "`ringid.next_id()`": default}
    got = alternate(ours | peers, bench.rounds(ROUNDS))
    return [
        Row(work, "IDs/s", got[work], peer, got[peer], at_least=least)
        for work, peer, least in (
            ("`next_id_nowait()`", "snowflake-id", 3),
            ("`next_id_nowait()`", "sonyflake-turbo", 1),
            ("`next_id_nowait()`", "uuid-utils `uuid7`", None),
            ("`ringid.next_id()`", "snowflake-id", 2),
        )
    ]


def awaited(bench):
    url = f"sqlite:///{bench.folder / 'counters.db'}"

    async def create():
        async with ringid.Segments(url) as segments:
            await segments.create("order", step=2 * IDS)

    async def segment():
        async with ringid.Segments(url) as segments:
            await segments.warm("order")
            began = time.perf_counter()
            for _ in repeat(None, IDS):
                await segments.next_id("order")
            return IDS / (time.perf_counter() - began)

    run(create())
    contenders = {"node": node_await, "kit": _snowflakekit, "segment": lambda: run(segment())}
    got = alternate(contenders, bench.rounds(ROUNDS))
    return [
        Row("`await node.next_id()`", "IDs/s", got["node"], "snowflakekit", got["kit"], at_least=6),
        Row("`await segments.next_id(tag)`", "IDs/s", got["segment"], "snowflakekit", got["kit"], at_least=2),
    ]


def batches(bench):
    def theirs():
        return _rate(f"generator({BATCH})", BATCH, generator=_sonyflake())

    got = alternate({"ours": partial(on_fresh_node, _batch), "theirs": theirs}, bench.rounds(ROUNDS))
    return [Row("Batches of 1,000", "IDs/s", got["ours"], "sonyflake-turbo", got["theirs"], at_least=1)]


def lone(bench):
    async def after_idle(statement, **names):
        timer = timeit.Timer(statement, globals=names)
        timer.timeit(1000)
        await asyncio.sleep(1)
        time.perf_counter()  # so that waking the stopwatch is charged to neither
        return timer.timeit(1) * 1e6

    contenders = {
        "ours": partial(on_fresh_node, lambda node: after_idle("node.next_id_nowait()", node=node)),
        "theirs": lambda: run(after_idle("next(generator)", generator=snowflake.SnowflakeGenerator(1))),
    }
    got = alternate(contenders, bench.rounds(15))
    return [Row("A lone call after 1 s idle", "µs", got["ours"], "snowflake-id", got["theirs"], at_most=2)]


class _ClockReader:
    def read(self):
        return monotonic()


def floors(bench):
    """What the interpreter alone charges for the least that a call must do."""

    def compare(work, ours, floor, *statement, **names):
        sides = {"ours": partial(on_fresh_node, ours), "floor": partial(_rate, *statement, **names)}
        got = alternate(sides, bench.rounds(ROUNDS))
        return Row(work, "IDs/s", got["ours"], floor, got["floor"])

    clock, ids = "a method that only reads the clock", range(2**60, 2**60 + BATCH)
    return [
        compare("`next_id_nowait()`", _nowait, clock, "reader.read()", reader=_ClockReader()),
        compare("Batches of 1,000", _batch, "`list(range(…))` alone", "list(ids)", BATCH, ids=ids),
    ]
