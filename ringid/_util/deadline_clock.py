"""The clock of deadlines on a server. It all but stops while the caller's own loop is blocked or frozen.

Such a loop can neither connect nor read, so that time says nothing about a server. Whoever waits reads
the clock once a tick, and of a longer gap between two readings only two ticks count.
"""

import asyncio
from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager, asynccontextmanager, suppress

TICKS_PER_WAIT = 20
MIN_TICK_S = 0.002
MAX_TICK_S = 0.1


class DeadlineClock:
    """For waits of about `wait_s`, on one loop."""

    def __init__(self, wait_s: float) -> None:
        self.tick_s = max(MIN_TICK_S, min(wait_s / TICKS_PER_WAIT, MAX_TICK_S))
        self._now = self._read_at = 0.0

    def now(self) -> float:
        read_at = asyncio.get_running_loop().time()
        self._now += max(0.0, min(read_at - self._read_at, 2 * self.tick_s))
        self._read_at = read_at
        return self._now

    def next_look_s(self, due: float) -> float:
        """How long one who waits for `due` may sleep. uvloop would spin on less than a millisecond."""
        return max(0.001, min(due - self._now, self.tick_s))

    @asynccontextmanager
    async def until(self, due: float) -> AsyncIterator[None]:
        """`asyncio.timeout_at` on this clock."""
        loop = asyncio.get_running_loop()
        timer: asyncio.TimerHandle

        def look() -> None:
            nonlocal timer
            if self.now() >= due:
                limit.reschedule(loop.time())
            else:
                timer = loop.call_later(self.next_look_s(due), look)

        async with asyncio.timeout(None) as limit:
            timer = loop.call_later(self.next_look_s(due), look)
            try:
                yield
            finally:
                timer.cancel()

    async def sleep(self, wait_s: float) -> None:
        with suppress(TimeoutError):
            async with self.until(self.now() + wait_s):
                await asyncio.Future()


def running_timeout(wait_s: float) -> AbstractAsyncContextManager[None]:
    """`asyncio.timeout`, counting only the time in which the loop ran."""
    clock = DeadlineClock(wait_s)
    return clock.until(clock.now() + wait_s)
