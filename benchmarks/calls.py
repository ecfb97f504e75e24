"""The cost of a call in process, with a lease held.

A round takes about a millisecond, so the contenders in it meet the same machine, and all of them together
stay below a node's rate. A ratio is then steady although the machine's speed is not.
"""

import asyncio
import time
import timeit
from functools import partial
from itertools import repeat

import snowflake
import snowflakekit
import sonyflake_turbo

import ringid
from benchmarks.rows import Row, alternate, in_turns
from ringid.cli.common import run

IDS = 100_000
ROUND_IDS = 10_000
BATCH = 1000
ROUNDS = 601
ARRAY = 2_000_000
MACHINE_IDS = 4096  # 105M IDs a second before sonyflake-turbo would sleep
STORE = "memory://"


def timed(statement, ids_per_call=1, **names):
    """Each statement is written as its library's manual has it."""
    timer = timeit.Timer(statement, globals=names)

    async def rate():
        return ROUND_IDS / timer.timeit(ROUND_IDS // ids_per_call)

    return rate


async def awaited_rate(call, count=IDS):
    began = time.perf_counter()
    for _ in repeat(None, count):
        await call()
    return count / (time.perf_counter() - began)


async def take_turns(contenders, rounds):
    samples = {name: [] for name in contenders}
    for name in in_turns(contenders, rounds):
        await asyncio.sleep(0)  # the nodes' own tasks
        samples[name].append(await contenders[name]())
    return samples


def on_fresh_node(measure, **settings):
    async def main():
        async with ringid.Node(STORE, **settings) as node:
            return await measure(node)

    return run(main())


def node_await():
    return on_fresh_node(lambda node: awaited_rate(node.next_id))


def sonyflake():
    return sonyflake_turbo.SonyFlake(*range(MACHINE_IDS))


def awaited(bench):
    """601 rounds of 10,000 awaited calls, and of 2,000 of snowflakekit's generator.generate(). Counter IDs
    come from a segment already fetched from SQLite."""

    kit = snowflakekit.SnowflakeGenerator(snowflakekit.SnowflakeConfig(epoch=1_723_323_246_031))
    rounds = bench.rounds(ROUNDS)

    async def measure():
        counters = ringid.Segments(f"sqlite:///{bench.folder / 'counters.db'}")
        async with ringid.Node(bench.redis.url) as node, counters:
            await counters.create("order", step=20 * rounds * ROUND_IDS)
            await counters.warm("order")

            async def counter():
                began = time.perf_counter()
                for _ in repeat(None, ROUND_IDS):
                    await counters.next_id("order")
                return ROUND_IDS / (time.perf_counter() - began)

            contenders = {
                "node": lambda: awaited_rate(node.next_id, ROUND_IDS),
                "kit": lambda: awaited_rate(kit.generate, ROUND_IDS // 5),
                "counter": counter,
            }
            return await take_turns(contenders, rounds)

    got = run(measure())
    return [
        Row("`await node.next_id()`", "IDs/s", got["node"], "snowflakekit", got["kit"], at_least=7),
        Row("`await segments.next_id(tag)`", "IDs/s", got["counter"], "snowflakekit", got["kit"], at_least=2),
    ]


def batches(bench):
    """601 rounds of ten next_ids(1000), beside sonyflake-turbo's generator(1000)."""

    async def measure():
        async with ringid.Node(bench.redis.url) as node:

            async def ours():
                return await awaited_rate(lambda: node.next_ids(BATCH), ROUND_IDS // BATCH) * BATCH

            theirs = timed(f"generator({BATCH})", BATCH, generator=sonyflake())
            return await take_turns({"ours": ours, "theirs": theirs}, bench.rounds(ROUNDS))

    got = run(measure())
    return [Row("Lists of 1,000", "IDs/s", got["ours"], "sonyflake-turbo", got["theirs"], at_least=1)]


def arrays(bench):
    """One next_array on a fresh node, beside sonyflake-turbo's list of as many. The loop over decode is
    timed on a tenth of the IDs."""

    def once(count, call):
        return count / timeit.timeit(call, number=1)

    async def fill(node):
        return await awaited_rate(lambda: node.next_array(ARRAY), 1) * ARRAY

    layout, ids = ringid.Layout.parse("default"), on_fresh_node(lambda node: node.next_array(ARRAY // 2))
    sample = ids[:: len(ids) // IDS].tolist()
    filled = alternate(
        {"ours": lambda: on_fresh_node(fill), "theirs": lambda: once(ARRAY, partial(sonyflake(), ARRAY))},
        bench.rounds(31),
    )
    decoded = alternate(
        {
            "ours": lambda: once(len(ids), lambda: layout.decode_array(ids)),
            "theirs": lambda: once(len(sample), lambda: [layout.decode(id) for id in sample]),
        },
        bench.rounds(15),
    )
    return [
        Row(
            f"`next_array({ARRAY:_})`",
            "IDs/s",
            filled["ours"],
            "sonyflake-turbo",
            filled["theirs"],
            at_least=10,
        ),
        Row(
            "`decode_array`, a million IDs",
            "IDs/s",
            decoded["ours"],
            "a loop over `decode`",
            decoded["theirs"],
            at_least=100,
        ),
    ]


def lone(bench):
    """21 rounds of one next_id_nowait() after a second's sleep. Both sides pay for cold caches, and ringid
    also has to find the first fresh slot."""

    def after_idle(statement, **names):
        timer = timeit.Timer(statement, globals=names)
        timer.timeit(1000)

        async def rate():
            await asyncio.sleep(1)
            _STOPWATCH.timeit(1)  # so that waking it is charged to neither
            return 1 / timer.timeit(1)

        return rate

    async def measure():
        async with ringid.Node(bench.redis.url) as node:
            contenders = {
                "ours": after_idle("node.next_id_nowait()", node=node),
                "theirs": after_idle("next(generator)", generator=snowflake.SnowflakeGenerator(1)),
            }
            return await take_turns(contenders, bench.rounds(21))

    got = run(measure())
    return [
        Row("One call after 1 s idle", "calls/s", got["ours"], "snowflake-id", got["theirs"], at_least=1.2)
    ]


_STOPWATCH = timeit.Timer()
