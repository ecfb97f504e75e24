"""Each fault does its harm, lasts a while and undoes it. Faults overlap unless they need the same thing."""

import asyncio
import signal
from random import Random

from tests.harness.chaos.terms import LEASE_S, NODES

MEAN_GAP_S = 2
STEPS_S = (0.2, 0.45, 0.9, 3, 10, 3600)  # within max_skew, within max_borrow, and beyond both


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


async def clock_step(stage, host, rng):
    async with host.locks["clock"]:
        host.set_clock(rng.choice((-1, 1)) * rng.choice(STEPS_S))
        await _a_while(rng)
        host.set_clock(0)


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
        await asyncio.sleep(0.2)  # it listens before it has loaded the dump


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
    *(pause_past_the_lease, kill_9, clock_step) * 3,
    *(clean_restart, cut_from_redis, delay_to_redis, lose_replies_from_redis) * 2,
    *(cut_or_delay_clients, flushall, eviction, restart_from_an_old_dump, restart_empty),
)


def plan(seed, seconds):
    """Yields (second, fault, host's index, the fault's own generator), dealing whole shuffled decks."""
    rng, round_s = Random(seed), len(DECK) * MEAN_GAP_S
    for began_s in range(0, int(seconds) + 1, round_s):
        times = sorted(rng.uniform(began_s, began_s + round_s) for _ in DECK)
        for at_s, fault in zip(times, rng.sample(DECK, len(DECK)), strict=True):
            if at_s < seconds:
                yield at_s, fault, rng.randrange(NODES), Random(rng.random())
