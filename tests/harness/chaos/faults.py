"""Each fault does its harm, lasts a while and undoes it. Faults overlap unless they need the same thing."""

import asyncio
import signal
from contextlib import AsyncExitStack
from random import Random

from tests.harness.chaos.terms import LEASE_S, NODES, WORKERS
from tests.harness.processes import wait_until

MEAN_GAP_S = 2
SMALL_STEPS_S = (0.2, 0.45, 0.9)  # within max_borrow, so a node follows them
LARGE_STEPS_S = (3, 10, 3600)


def _a_while(rng):
    return asyncio.sleep(rng.uniform(0.25, 1.75) * LEASE_S)


async def pause_past_the_lease(stage, host, rng):
    async with host.locks["process"]:
        host.send(signal.SIGSTOP)
        await asyncio.sleep(LEASE_S + rng.uniform(0.5, 3))
        host.send(signal.SIGCONT)


async def kill_9(stage, host, rng):
    async with host.locks["process"]:
        host.check_alive()
        host.kill()
        await asyncio.to_thread(host.start)


async def clean_restart(stage, host, rng):
    async with host.locks["process"]:
        await asyncio.to_thread(host.stop)
        await asyncio.to_thread(host.start)


async def _step_clock(host, steps_s, rng):
    async with host.locks["clock"]:
        host.set_clock(rng.choice((-1, 1)) * rng.choice(steps_s))
        await _a_while(rng)
        host.set_clock(0)


async def small_clock_step(stage, host, rng):
    await _step_clock(host, SMALL_STEPS_S, rng)


async def large_clock_step(stage, host, rng):
    await _step_clock(host, LARGE_STEPS_S, rng)


async def _disturb(host, proxy, harm, rng):
    async with host.locks[proxy]:
        harm(proxy)
        await _a_while(rng)
        proxy.mend()


def _cut(proxy):
    proxy.cut()


def _mute(proxy):
    proxy.is_mute = True


def _delay(rng):
    return lambda proxy: setattr(proxy, "delay_s", rng.choice((0.05, 0.2, 0.45, 1.5, LEASE_S + 1)))


async def cut_from_redis(stage, host, rng):
    await _disturb(host, host.to_redis, _cut, rng)


async def delay_to_redis(stage, host, rng):
    await _disturb(host, host.to_redis, _delay(rng), rng)


async def lose_replies_from_redis(stage, host, rng):
    await _disturb(host, host.to_redis, _mute, rng)


async def cut_or_delay_clients(stage, host, rng):
    await _disturb(host, host.from_clients, rng.choice((_cut, _mute, _delay(rng))), rng)


async def flushall(stage, host, rng):
    async with stage.redis_lock:
        stage.redis.call("FLUSHALL")


async def flushall_in_a_partition(stage, host, rng):
    """The hardest case: those cut off cannot learn of the loss, and the rest can take every worker ID."""
    cut_off = sorted(rng.sample(stage.hosts, NODES - WORKERS), key=lambda each: each.index)
    async with AsyncExitStack() as stack:
        for each in cut_off:
            await stack.enter_async_context(each.locks[each.to_redis])
        async with stage.redis_lock:
            for each in cut_off:
                each.to_redis.cut()
                stack.callback(each.to_redis.mend)
            stage.redis.call("FLUSHALL")
        await asyncio.sleep(LEASE_S)


async def eviction(stage, host, rng):
    async with stage.redis_lock:
        stage.redis.call("CONFIG", "SET", "maxmemory-policy", "allkeys-lru")
        stage.redis.call("CONFIG", "SET", "maxmemory", 1)
        await asyncio.sleep(rng.uniform(0.1, 0.5))
        if stage.redis.call("DBSIZE"):
            raise RuntimeError("Redis evicted less than everything")
        stage.redis.call("CONFIG", "SET", "maxmemory", 0)


async def _restart_redis(stage, dump, rng):
    async with stage.redis_lock:
        stage.redis.kill()
        path = stage.redis.folder / "dump.rdb"
        path.write_bytes(dump) if dump else path.unlink(missing_ok=True)
        await asyncio.sleep(rng.uniform(0, LEASE_S / 2))
        await asyncio.to_thread(stage.redis.start)
        await asyncio.to_thread(wait_until, lambda: not stage.redis.call("INFO")["loading"], "the dump")


async def restart_from_an_old_dump(stage, host, rng):
    async with stage.redis_lock:
        stage.redis.call("SAVE")
        dump = (stage.redis.folder / "dump.rdb").read_bytes()
    await _a_while(rng)
    await _restart_redis(stage, dump, rng)


async def restart_empty(stage, host, rng):
    await _restart_redis(stage, None, rng)


# Each loss of writes is followed by a fence, so they are rare enough to leave stretches without one.
DECK = (
    *(pause_past_the_lease, kill_9) * 3,
    *(clean_restart, small_clock_step, large_clock_step) * 2,
    *(cut_from_redis, delay_to_redis, lose_replies_from_redis, cut_or_delay_clients) * 2,
    *(flushall_in_a_partition,) * 2,
    *(flushall, eviction, restart_from_an_old_dump, restart_empty),
)


def plan(seed, seconds):
    """Yields (second, fault, host's index, the fault's own generator), dealing whole shuffled decks."""
    rng, round_s = Random(seed), len(DECK) * MEAN_GAP_S
    for began_s in range(0, int(seconds) + 1, round_s):
        times = sorted(rng.uniform(began_s, began_s + round_s) for _ in DECK)
        for at_s, fault in zip(times, rng.sample(DECK, len(DECK)), strict=True):
            if at_s < seconds:
                yield at_s, fault, rng.randrange(NODES), Random(rng.random())
