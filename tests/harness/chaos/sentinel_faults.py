"""The faults of a Redis under three Sentinels."""

import asyncio
import signal

from tests.harness.chaos.faults import a_while
from tests.harness.chaos.terms import LEASE_S


async def strand_the_primary(stage, host, rng):
    """With one Sentinel and some of the nodes, for so long that both sides could renew above the fence."""
    redis = stage.store.topology
    async with stage.store.lock:
        redis.strand(redis.primary, rng.choice(redis.guides))
        await asyncio.to_thread(redis.await_promotion)
        await asyncio.sleep(rng.uniform(2.5, 3) * LEASE_S)
        redis.strand()
        await asyncio.to_thread(redis.swap_roles)


async def freeze_the_primary(stage, host, rng):
    redis = stage.store.topology
    async with stage.store.lock:
        redis.primary.send(signal.SIGSTOP)
        await asyncio.to_thread(redis.await_promotion)
        redis.primary.send(signal.SIGCONT)
        await asyncio.sleep(rng.uniform(0, 0.5) * LEASE_S)
        await asyncio.to_thread(redis.swap_roles)


async def kill_a_sentinel(stage, host, rng):
    async with stage.store.lock:
        sentinel = rng.choice(stage.store.topology.guides)
        sentinel.kill()
        await a_while(rng)
        await asyncio.to_thread(sentinel.start)
