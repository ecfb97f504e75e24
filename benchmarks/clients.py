"""The clients beside redis-py's. The async ones run on uvloop, and the servers in other processes."""

import asyncio
import time
from functools import partial

import redis
import redis.asyncio

import ringid
from benchmarks.calls import awaited_rate, node_await
from benchmarks.rows import Row, alternate, in_turns
from ringid.cli.common import run

ROUNDS = 7
SHORT_ROUNDS = 41  # a neighbour's burst of work then spoils a few pairs, and the median ignores them
SHORT_ROUND_S = 0.1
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


def _blocking_rate(call):
    calls, began = 0, time.perf_counter()
    while (spent := time.perf_counter() - began) < SHORT_ROUND_S:
        call()
        calls += 1
    return calls / spent


def _blocking(bench, url):
    with ringid.SyncClient(url) as client, redis.from_url(bench.redis.url) as peer:
        calls = {"ours": client.next_id, "theirs": partial(peer.incr, "counter")}
        contenders = {name: partial(_blocking_rate, call) for name, call in calls.items()}
        alternate(contenders, 1)  # connect
        got = alternate(contenders, bench.rounds(SHORT_ROUNDS))
    work = "`SyncClient.next_id()`, sequential"
    return Row(work, "IDs/s", got["ours"], "blocking redis-py `INCR`", got["theirs"], at_least=1.2)


async def _awaited(bench, url, tasks):
    async with (
        ringid.Client(url) as client,
        redis.asyncio.from_url(bench.redis.url, max_connections=tasks) as peer,
    ):
        calls = {"ours": client.next_id, "theirs": partial(peer.incr, "counter")}
        got = {name: [] for name in calls}
        for name in in_turns(calls, bench.rounds(SHORT_ROUNDS)):
            got[name].append(await _rate(calls[name], tasks, SHORT_ROUND_S))
        return got


def round_trips(bench):
    """41 rounds of 0.1 s. Client has one connection, and sends concurrent calls as one request. redis-py
    has hiredis and a connection for each task, without pipelining."""

    def compare(work, url, tasks, least):
        got = run(_awaited(bench, url, tasks))
        return Row(work, "IDs/s", got["ours"], "redis-py `INCR`", got["theirs"], at_least=least)

    with bench.server() as server:
        return [
            _blocking(bench, server.url),
            compare("`Client.next_id()`, sequential", server.url, 1, 1.2),
            compare("`Client.next_id()`, 100 tasks", server.url, 100, 15),
        ]


def prefetch(bench):
    """500,000 calls with prefetch=1, after 100,000 in which the size of a fetch adapts."""

    async def held(url):
        async with ringid.Client(url, prefetch=PREFETCH_S) as client:
            await awaited_rate(client.next_id)  # the size of a fetch adapts
            return await awaited_rate(client.next_id, 500_000)

    with bench.server() as server:
        contenders = {"held": lambda: 1e9 / run(held(server.url)), "node": lambda: 1e9 / node_await()}
        got = alternate(contenders, bench.rounds(ROUNDS))
    work = "`Client.next_id()` with prefetch"
    return [Row(work, "ns", got["held"], "`await node.next_id()`", got["node"], at_most=2)]
