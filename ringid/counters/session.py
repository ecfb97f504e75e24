"""What a `Segments` owns while it is open."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress

from ringid._util.deadline_clock import running_timeout
from ringid._util.tasks import Tasks
from ringid.counters.allocator import Allocator
from ringid.counters.base import Counters
from ringid.counters.directory import Directory
from ringid.counters.fetcher import Fetcher
from ringid.errors import RingIdError, Unavailable
from ringid.lifecycle import process

MAX_BACKGROUND_LOOKUPS = 1024


class SegmentsSession:
    def __init__(self, table: Counters) -> None:
        self.table = table
        self.fetchers: dict[str, Fetcher] = {}
        self.takers: dict[str, Callable[[], int | None]] = {}
        self._process = process.current()
        self._stopped: Unavailable | None = None
        self._forget_loop()

    def _forget_loop(self) -> None:
        self._tasks = Tasks()
        self.directory = Directory(self.table, self._tasks)
        self._allocator = Allocator(self.table, self._tasks)
        self.looking_up: set[str] = set()

    def run_here(self) -> None:
        """The IDs that were fetched on an earlier loop are kept, so that they leave no gap."""
        tags, earlier = self.directory.tags, self.fetchers
        self.loop, self.fetchers = asyncio.get_running_loop(), {}
        self._tasks.abandon()
        self._forget_loop()
        self.directory.tags = tags | earlier.keys()
        for tag, fetcher in earlier.copy().items():
            self._add(tag).take_over(fetcher)

    def stop(self, reason: Unavailable) -> None:
        self._stopped = reason
        self.takers.clear()

    async def close(self) -> None:
        assert self._stopped
        for fetcher in list(self.fetchers.values()):
            fetcher.close(self._stopped)
        self.directory.close(self._stopped)
        self._allocator.close(self._stopped)
        await self._tasks.close()
        await self.table.close()

    def check(self) -> None:
        if self._stopped:
            raise Unavailable(*self._stopped.args)
        if self._process.is_forked:
            raise Unavailable("the process forked during the call, so its result is the parent's")

    def known(self, tag: str) -> Fetcher | None:
        if tag not in self.takers and (tag in self.directory.tags or self.table.makes_tags):
            self.check()
            return self._add(tag)
        return self.fetchers.get(tag)

    def _add(self, tag: str) -> Fetcher:
        fetcher = self.fetchers.setdefault(tag, Fetcher(tag, self._allocator, self._tasks, self.loop))
        self.takers[tag] = fetcher.take_lent
        return fetcher

    async def find(self, tag: str) -> Fetcher:
        while not (fetcher := self.known(tag)):
            await self.directory.find(tag)
        return fetcher

    async def warm(self, tag: str, timeout: float) -> None:
        async with self.deadline(timeout, tag):
            if not (fetcher := await self.find(tag)).left:
                await fetcher.wait_for(0)
            elif fetcher.failure:
                fetcher.take_held(0)  # which tries again, in case a person has mended the table

    def warm_soon(self, tag: str, timeout: float) -> None:
        """From any thread."""

        async def warm_quietly() -> None:
            try:
                with suppress(RingIdError):
                    await self.warm(tag, timeout)
            finally:
                self.looking_up.discard(tag)

        if tag not in self.looking_up and len(self.looking_up) < MAX_BACKGROUND_LOOKUPS:
            try:
                self.looking_up.add(tag)
                self.loop.call_soon_threadsafe(lambda: self._tasks.spawn(warm_quietly()))
            except BaseException:  # a signal handler's, or the loop has closed
                self.looking_up.discard(tag)
                if not self.loop.is_closed():
                    raise

    def cause(self, tag: str) -> RingIdError | None:
        return self.fetchers.get(tag, self.directory).failure

    @asynccontextmanager
    async def deadline(self, seconds: float, tag: str | None = None) -> AsyncIterator[None]:
        self.check()
        try:
            async with running_timeout(seconds):
                yield
        except TimeoutError:
            cause = (tag and self.cause(tag)) or self._allocator.delay_cause(tag) or self.table.delay_cause()
            raise Unavailable(f"gave up after {seconds:g} s: {cause}") from None
        except Unavailable:
            self.check()
            raise
        self.check()
