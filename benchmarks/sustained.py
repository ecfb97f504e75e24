"""Rates that can be kept up. What a node may borrow is used up before the timing starts."""

import time
from dataclasses import dataclass
from functools import partial

import ringid
from benchmarks.rows import Row
from ringid.cli.common import run

CAP = 4_096_000
WIDE_LAYOUT = "time=41,worker=6,sequence=16"
BATCH = 1000
RUN_BATCH = 100_000
SETTLE_S = 0.3


@dataclass
class Sustained:
    ids_per_second: float
    cpu_percent: float
    most_ahead_ms: float


async def _sustain(source, take, count, seconds):
    """`take` returns the last of `count` new IDs."""
    layout, borrow_ms = source.settings.layout, source.settings.max_borrow * 1000
    shift = layout.shifts["time"]

    def ahead_ms(id):
        return layout.start_of(id >> shift) - time.time() * 1000

    give_up = time.monotonic() + 30
    while ahead_ms((await source.next_runs(1_000_000))[-1][-1]) < borrow_ms - 20:
        if time.monotonic() > give_up:
            raise TimeoutError("the node never came to the end of what it may borrow")
    for span_s in (SETTLE_S, seconds):
        began, began_cpu, ids, most_ahead_ms = time.perf_counter(), time.process_time(), 0, 0
        while (took_s := time.perf_counter() - began) < span_s:
            most_ahead_ms = max(most_ahead_ms, ahead_ms(await take()))
            ids += count
    return Sustained(ids / took_s, 100 * (time.process_time() - began_cpu) / took_s, most_ahead_ms)


async def _on_node(url, seconds, as_runs=False, **settings):
    async with ringid.Node(url, **settings) as node:

        async def take():
            return (await node.next_ids(BATCH))[-1]

        async def take_runs():
            return (await node.next_runs(BATCH))[-1][-1]

        return await _sustain(node, take_runs if as_runs else take, BATCH, seconds)


def default_layout(bench):
    """One 20 s run of next_ids(1000) with a lease from Redis, after the 5 s that a node may borrow are used
    up. CPU is the whole process's. The last ID of every batch is compared with the clock."""

    seconds = bench.seconds(20)
    got, work = run(_on_node(bench.redis.url, seconds)), "Sustained batches"
    borrow_ms = ringid.Settings().max_borrow * 1000
    return [
        Row(work, "IDs/s", [got.ids_per_second], "the cap", [CAP], at_least=0.99),
        Row(f"{work}: CPU", "% of a core", [got.cpu_percent], at_most=30),
        Row(
            f"{work}: furthest ahead of the clock",
            "ms",
            [got.most_ahead_ms],
            at_most=borrow_ms,
            is_detail=True,
        ),
    ]


def wide_layout(bench):
    """The same for 3 s a round, on memory:// with time=41,worker=6,sequence=16."""

    def rates(as_runs):
        measure = partial(_on_node, "memory://", bench.seconds(3), as_runs, layout=WIDE_LAYOUT)
        return [run(measure(namespace="wide")).ids_per_second for _ in range(3)]

    return [
        Row("Sustained, 16 sequence bits", "IDs/s", rates(False), at_least=30_000_000),
        Row("The same with `next_runs`", "IDs/s", rates(True), is_detail=True),
    ]


def over_tcp(bench):
    """One 10 s run of Client.next_runs(100_000), after borrowing is used up."""

    async def measure(url):
        async with ringid.Client(url) as client:

            async def take():
                return (await client.next_runs(RUN_BATCH))[-1][-1]

            return await _sustain(client, take, RUN_BATCH, bench.seconds(10))

    with bench.server() as server:
        rate = run(measure(server.url)).ids_per_second
    return [Row("Sustained batches over TCP", "IDs/s", [rate], "the cap", [CAP], at_least=0.99)]
