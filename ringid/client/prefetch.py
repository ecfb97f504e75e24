"""Client prefetch: IDs held for a stated time, and refilled ahead of need.

One fetch runs at a time and its IDs go behind those held, so a caller's IDs still increase.
"""

import asyncio
import math
from collections import deque
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from ringid._util.clocks import ReadClock
from ringid.core.ring import new_ring
from ringid.errors import RingIdError
from ringid.lifecycle.locks import locked, new_lock
from ringid.protocol import MAX_RUN_IDS

if TYPE_CHECKING:
    from ringid.client.failover import Failover

MIN_FETCH = 2
MAX_FETCH = 262_144
MAX_COVER_S = 1.0  # a fetch is sized to last this long, or a third of the time that it may be held
MAX_GROWTH = 8
PIECES = 16  # per fetch. The level is checked only between pieces, so that a take costs nothing more.

Fetch = Callable[[int], Awaitable[list[range]]]


class Prefetcher:
    def __init__(
        self, fetch: Fetch, servers: "Failover", hold_s: float, timeout_s: float, monotonic: ReadClock
    ) -> None:
        self.ring = new_ring(1, MAX_FETCH, monotonic, slack=hold_s / 10)  # lends one piece at a time
        self._lent = 0  # the IDs that the ring will have issued once that piece is used up
        self._fetch, self._servers = fetch, servers
        self._hold_s, self._timeout_s = hold_s, timeout_s
        self._monotonic = monotonic
        self._queue: deque[tuple[range, float]] = deque()
        self._queued = 0
        self._size = MIN_FETCH
        self._taken = 0  # since the last fetch; the current piece counts as taken
        self._fetched_mono = monotonic()
        self._generation = 0
        self._loop = asyncio.get_running_loop()
        self._lock = new_lock()
        self._fetching = asyncio.Lock()
        self._refill: asyncio.Task[None] | None = None
        self._wants_refill = False

    def _locked(self) -> Any:
        return self._lock

    def take_now(self, count: int) -> list[range]:
        """Up to `count` of the IDs held. From any thread."""
        return [] if self.ring.is_inherited else self._take_held(count)

    @locked
    def _take_held(self, count: int) -> list[range]:
        runs: list[range] = []
        while count:
            if more := self.ring.take_runs(count):
                runs += more
                count -= sum(map(len, more))
                continue
            if self.ring.is_copy:
                self.discard()
                self.ring.restart()
            self.ring.empty()
            self._taken -= self._lent - self.ring.issued
            self._lent = self.ring.issued
            if not self._queue:
                return runs
            piece, stale_at = self._queue.popleft()
            self._queued -= len(piece)
            self._taken += len(piece)
            self._lent += len(piece)
            self.ring.push(piece.start, piece.step, len(piece), stale_at)
            if self._queued <= self._size // 2 and not self._wants_refill:
                self._wants_refill = True
                with suppress(RuntimeError):  # the loop has closed, and the next one starts afresh
                    self._loop.call_soon_threadsafe(self._start_refill, self._generation)
        return runs

    async def take(self, count: int) -> list[range]:
        if self._wants_refill:  # a tight loop of takes would give the refill no turn
            await asyncio.sleep(0)
        runs = self.take_now(count)
        if missing := count - sum(map(len, runs)):
            clock, timeout_s = self._servers.clock, self._timeout_s * math.ceil(missing / MAX_RUN_IDS)
            try:
                async with clock.until(clock.now() + timeout_s), self._fetching:
                    more = self.take_now(missing)
                    missing -= sum(map(len, more))
                    runs += more + (await self._replenish(missing) if missing else [])
            except TimeoutError:
                raise self._servers.latest_error() from None
        return runs

    def _start_refill(self, generation: int) -> None:
        if generation == self._generation:
            self._refill = asyncio.create_task(self._refill_quietly())
        else:
            self._wants_refill = False

    async def _refill_quietly(self) -> None:
        try:
            with suppress(RingIdError):  # a caller who finds nothing fetches again, and gets the error
                async with self._fetching:
                    if self._queued <= self._size // 2:
                        await self._replenish(0)
        finally:
            self._wants_refill = False

    async def _replenish(self, wanted: int) -> list[range]:
        """Fetch `wanted` IDs for the caller, and as many to hold as the recent rate calls for."""
        asked_mono = self._monotonic()
        generation = self._resize(wanted, asked_mono)
        return self._hold(await self._fetch(wanted + self._size), wanted, asked_mono, generation)

    @locked
    def _resize(self, wanted: int, now_mono: float) -> int:
        rate = (self._taken + wanted) / max(now_mono - self._fetched_mono, 1e-6)
        self._taken, self._fetched_mono = 0, now_mono
        enough = int(rate * min(self._hold_s / 3, MAX_COVER_S))
        self._size = max(MIN_FETCH, min(enough, self._size * MAX_GROWTH, MAX_FETCH))
        return self._generation

    @locked
    def _hold(self, fetched: list[range], wanted: int, asked_mono: float, generation: int) -> list[range]:
        """Queue all but the first `wanted` IDs, and return those."""
        piece, own = max(1, self._size // PIECES), []
        for run in fetched:
            if wanted:
                own.append(run[:wanted])
                run, wanted = run[wanted:], wanted - len(own[-1])
            if generation == self._generation:
                parts = (run[at : at + piece] for at in range(0, len(run), piece))
                self._queue.extend((part, asked_mono + self._hold_s) for part in parts)
                self._queued += len(run)
        return own

    @locked
    def discard(self) -> None:
        """Forget what is held or on its way."""
        self._generation += 1
        self.ring.empty()
        self._queue.clear()
        self._queued = 0

    def close(self) -> None:
        self.discard()
        if self._refill:
            self._refill.cancel()
