"""Keeps one tag's buffer filled, with one fetch in flight, and serves the callers that wait for it.

A waiter takes nothing until all of its IDs are there, so one that fails or is cancelled leaves no gap, and
other callers go on taking what is held. They cannot starve it: a fetch covers everyone who is waiting when it
begins, and waiters are served as soon as it lands.
"""

import asyncio
import copy
from typing import Any

from ringid._util.background import SafeLog, keep_running
from ringid._util.retry import Backoff
from ringid._util.tasks import MAX_WAITERS, Tasks
from ringid._util.values import MAX_BATCH, show
from ringid.counters.allocator import Allocator
from ringid.counters.buffer import Buffer
from ringid.counters.counter import Exhausted, Fetched, SegmentRequest
from ringid.errors import RingIdError, Unavailable
from ringid.lifecycle import process

FIRST_RETRY_SECONDS = 0.05
LAST_RETRY_SECONDS = 1

log = SafeLog("ringid.segments")


class Fetcher(Buffer):
    """`take_held` may be called from any thread; the rest belongs to the loop."""

    def __init__(self, tag: str, allocator: Allocator, tasks: Tasks, loop: asyncio.AbstractEventLoop) -> None:
        super().__init__()
        self.tag = tag
        self.is_fetching = False
        self.failure: RingIdError | None = None
        self.waits = self.fetch_failures = 0
        self._allocator, self._tasks, self._loop = allocator, tasks, loop
        self._waiters: dict[asyncio.Future[list[range]], int] = {}
        self._reserving = asyncio.Lock()
        self._reservers = 0
        self._floor = 0
        self._last_error: str | None = None
        self._task: asyncio.Task[None] | None = None
        self._closed = False

    def take_held(self, count: int) -> list[range] | None:
        runs = self.take(count)
        if not self.is_fetching and self.is_low:
            try:
                self.is_fetching = True  # only spares the loop more wake-ups; `_start_task` decides
                self._loop.call_soon_threadsafe(self._start_task)
            except BaseException:  # a signal handler's, or the loop has closed
                self.is_fetching = False
                if not self._loop.is_closed():
                    raise
        return runs

    async def wait_for(self, count: int) -> list[range]:
        """Take `count` IDs once they are held. With 0, wait for the next segment."""
        self._check_room(len(self._waiters))
        waiter: asyncio.Future[list[range]] = self._loop.create_future()
        self._waiters[waiter] = count
        self.waits += count > 0
        try:
            self._start_task()
            return await waiter
        finally:
            self._waiters.pop(waiter, None)

    async def reserve(self) -> range:
        """One at a time, so that a crowd of remote clients cannot take every connection."""
        self._check_room(self._reservers)
        self._reservers += 1
        try:
            async with self._reserving:
                if self._closed:
                    raise Unavailable("this Segments is closed")
                return (await self._allocate(0))[0]
        finally:
            self._reservers -= 1

    def status(self) -> dict[str, Any]:
        left = self.left
        if self.failure:
            state = "degraded" if left else "unavailable"
        else:
            state = "starting" if self.is_fetching and not self.received else "ready"
        return {
            "tag": self.tag,
            "state": state,
            "error": self._last_error,
            "left": left,
            "step": self.step,
            "issued": self.received - left,
            "waits": self.waits,
            "fetch_failures": self.fetch_failures,
        }

    def take_over(self, other: "Fetcher") -> None:
        """Go on where the fetcher of a loop that has stopped left off."""
        self._allocator.protect(self)
        other._closed = True
        self.waits, self.fetch_failures, self._floor = other.waits, other.fetch_failures, other._floor
        self.failure, self._last_error, received = other.failure, other._last_error, other.received
        here = process.current()
        for run in other.take(other.left) or ():
            self.add(run, other.step, other._fetched_at_mono, here)
        self.step, self.received, self._low_water = other.step, received, other._low_water

    def close(self, reason: Unavailable) -> None:
        self._closed = True
        self.drop()
        self._serve(reason)

    def _check_room(self, waiting: int) -> None:
        if waiting >= MAX_WAITERS:
            raise Unavailable(f"{MAX_WAITERS:,} calls are already waiting for the counter {show(self.tag)}")

    def _start_task(self) -> None:
        if not self._closed and (not self._task or self._task.done()):
            self.is_fetching = True
            self._task = self._tasks.spawn(keep_running(self._fetch_while_needed, "a counter's fetch"))

    async def _fetch_while_needed(self) -> None:
        retries = Backoff(FIRST_RETRY_SECONDS, LAST_RETRY_SECONDS)
        try:
            while self._waiters or (self.is_low and not self._closed):
                try:
                    await self._fetch()
                    retries.reset()
                except RingIdError as error:
                    is_outage = isinstance(error, Unavailable) and not isinstance(error, Exhausted)
                    if not is_outage:
                        self._serve(error)
                        retries.reset()
                    await asyncio.sleep(retries.pause_s())
                    if not is_outage and not self._waiters:
                        return  # only a person can mend it, so the next caller tries again
        finally:
            self.is_fetching = False
        # A thread that crossed the mark just now saw `is_fetching` still set.
        if self.is_low:
            self._loop.call_soon(self._start_task)

    async def _fetch(self) -> None:
        step, asked_in = self.next_step(self._loop.time()), process.current()
        wanted = min(sum(self._waiters.values()), MAX_BATCH)
        segment, table_step = await self._allocate(max(step, wanted))
        self.add(segment, max(step, table_step), self._loop.time(), asked_in)
        self._serve()

    async def _allocate(self, size: int) -> Fetched:
        try:
            segment, table_step = await self._allocator.allocate(SegmentRequest(self.tag, size, self._floor))
        except RingIdError as error:
            self._note_failure(error)
            raise
        if self.failure:
            log.info("the counter %s can be fetched again", show(self.tag))
        self.failure, self._floor = None, max(self._floor, segment.stop)
        self._allocator.protect(self)
        return segment, table_step

    def _note_failure(self, error: RingIdError) -> None:
        if type(error) is not type(self.failure) and self.left:  # with nothing held, callers are told
            log.warning("cannot fetch for the counter %s; %d IDs left: %s", show(self.tag), self.left, error)
        self.failure, self._last_error = error, str(error)
        self.fetch_failures += 1

    def _serve(self, refusal: RingIdError | None = None) -> None:
        """Serve waiters in order until one does not fit. With `refusal`, give it to each that does not."""
        for waiter, count in list(self._waiters.items()):
            if not waiter.done():
                if self.left and (runs := self.take(count)) is not None:
                    waiter.set_result(runs)
                elif refusal:
                    waiter.set_exception(copy.copy(refusal))
                else:
                    return
            del self._waiters[waiter]
