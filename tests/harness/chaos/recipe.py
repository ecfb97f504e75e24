"""A snowflake node that leases its worker ID the usual way, written with care.

It claims with SET NX EX, renews only while the key is still its own, and stops issuing when a renewal
says otherwise or when the lease has run out on its monotonic clock. It saves its last tick at each
renewal and on SIGTERM, starts above the saved tick, and issues nothing while its clock is behind.
"""

import asyncio
import random
import secrets
import signal
import sys
import time
from contextlib import suppress

from redis import RedisError
from redis.asyncio import Redis

from tests.harness.chaos import terms

RENEW = """
if redis.call('GET', KEYS[1]) ~= ARGV[1] then return 0 end
redis.call('SET', KEYS[2], ARGV[2])
return redis.call('EXPIRE', KEYS[1], ARGV[3])
"""
BATCH = 2**terms.SEQUENCE_BITS  # it cannot borrow, so one tick is the most it has
DEADLINE_S = 1


class RecipeNode:
    def __init__(self, url):
        self._redis = Redis.from_url(url, socket_timeout=None, socket_connect_timeout=None)
        self._token = secrets.token_hex(16)
        self._worker = None
        self._valid_until_mono = 0
        self._tick = self._sequence = 0

    async def keep_lease(self):
        while True:
            with suppress(RedisError, OSError, TimeoutError):
                async with asyncio.timeout(DEADLINE_S):
                    await (self._claim() if self._worker is None else self.renew(terms.LEASE_S))
            await asyncio.sleep(terms.LEASE_S / 4)

    async def _claim(self):
        for worker in random.sample(range(terms.WORKERS), terms.WORKERS):
            asked_mono = time.monotonic()
            if await self._redis.set(f"recipe:{worker}", self._token, nx=True, ex=terms.LEASE_S):
                saved = int(await self._redis.get(f"recipe:{worker}:tick") or 0)
                self._tick, self._sequence = max(self._tick, saved) + 1, 0
                self._worker, self._valid_until_mono = worker, asked_mono + terms.LEASE_S
                return

    async def renew(self, seconds):
        asked_mono, key = time.monotonic(), f"recipe:{self._worker}"
        if await self._redis.eval(RENEW, 2, key, f"{key}:tick", self._token, self._tick, seconds):
            self._valid_until_mono = asked_mono + seconds
        else:
            self._worker = None

    def take(self, count):
        tick = (int(time.time() * 1000) - terms.EPOCH_MS) // terms.TICK_MS
        if self._worker is None or time.monotonic() >= self._valid_until_mono or tick < self._tick:
            return range(0)
        if tick > self._tick:
            self._tick, self._sequence = tick, 0
        base = (tick << terms.WORKER_BITS | self._worker) << terms.SEQUENCE_BITS
        first, self._sequence = self._sequence, min(self._sequence + count, 2**terms.SEQUENCE_BITS)
        return range(base + first, base + self._sequence)


async def main(url, index, pipe):
    node, stopping = RecipeNode(url), asyncio.Event()
    asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, stopping.set)
    keeper = asyncio.create_task(node.keep_lease())
    while not stopping.is_set() and not keeper.done():
        if ids := node.take(BATCH):
            terms.record(pipe, "-", ids)
        await asyncio.sleep(terms.pause_s(time.monotonic(), index, BATCH))
    keeper.cancel()
    with suppress(asyncio.CancelledError):
        await keeper
    with suppress(RedisError, OSError, TimeoutError):
        await asyncio.wait_for(node.renew(0), DEADLINE_S)


if __name__ == "__main__":
    asyncio.run(main(sys.argv[1], int(sys.argv[2]), int(sys.argv[3])))
