"""`Client` beside redis-py's asyncio client. Both run on uvloop, with the servers in other processes."""

import asyncio
import time
from functools import partial

import redis.asyncio

import ringid
from benchmarks.calls import awaited_rate, node_await
from benchmarks.rows import Row, alternate
from ringid.cli.common import run

ROUNDS = 7
PREFETCH_S = 1


async def _rate(call, tasks, seconds):
    async def work(until):
        calls = 0
        while time.perf_counter() < until:
            await call()
            calls += 1
        return calls

    await asyncio.gather(*(call() for _ in range(tasks)))  # connect
    began = time.perf_counter()
    calls = await asyncio.gather(*(work(began + seconds) for _ in range(tasks)))
    return sum(calls) / (time.perf_counter() - began)


def round_trips(bench):
    async def ours(url, tasks):
        async with ringid.Client(url) as client:
            return await _rate(client.next_id, tasks, bench.seconds(1))

    async def theirs(tasks):
        async with redis.asyncio.from_url(bench.redis.url, max_connections=tasks) as client:
            return await _rate(partial(client.incr, "counter"), tasks, bench.seconds(1))

    def compare(work, url, tasks, least):
        contenders = {"ours": lambda: run(ours(url, tasks)), "theirs": lambda: run(theirs(tasks))}
        got = alternate(contenders, bench.rounds(ROUNDS))
        return Row(work, "IDs/s", got["ours"], "redis-py `INCR`", got["theirs"], at_least=least)

    with bench.server() as server:
        return [
            compare("`Client.next_id()`, sequential", server.url, 1, 1.2),
            compare("`Client.next_id()`, 100 tasks", server.url, 100, 15),
        ]


def prefetch(bench):
    async def held(url):
        async with ringid.Client(url, prefetch=PREFETCH_S) as client:
            await awaited_rate(client.next_id)  # the size of a fetch adapts
            return await awaited_rate(client.next_id, 500_000)

    with bench.server() as server:
        contenders = {"held": lambda: 1e9 / run(held(server.url)), "node": lambda: 1e9 / node_await()}
        got = alternate(contenders, bench.rounds(ROUNDS))
    work = "`Client.next_id()` with prefetch"
    return [Row(work, "ns", got["held"], "`await node.next_id()`", got["node"], at_most=2)]
