"""What a `Segments` has while it is open. All of it belongs to one event loop in one process."""

import asyncio
import os
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress

from ringid._util.tasks import Tasks
from ringid.counters.allocator import Allocator
from ringid.counters.base import Counters
from ringid.counters.directory import Directory
from ringid.counters.fetcher import Fetcher
from ringid.errors import RingIdError, Unavailable

MAX_BACKGROUND_LOOKUPS = 1024
CLOSED = "this Segments is closed"


class Opening:
    def __init__(self, table: Counters) -> None:
        self.loop, self.pid = asyncio.get_running_loop(), os.getpid()
        self._table = table
        self._tasks = Tasks()
        self.directory = Directory(table, self._tasks)
        self._allocator = Allocator(table, self._tasks)
        self.fetchers: dict[str, Fetcher] = {}
        self.takers: dict[str, Callable[[], int | None]] = {}
        self.looking_up: set[str] = set()
        self._is_closed = False

    def take_over(self, other: "Opening") -> None:
        """Keep the IDs that were fetched on a loop that has stopped, so that they leave no gap."""
        self.directory.tags = other.directory.tags | other.fetchers.keys()
        for tag, fetcher in other.fetchers.copy().items():
            self._add(tag).take_over(fetcher)

    async def close(self) -> None:
        self._is_closed = True
        for fetcher in list(self.fetchers.values()):
            fetcher.close(Unavailable(CLOSED))
        self.directory.close(Unavailable(CLOSED))
        self._allocator.close(Unavailable(CLOSED))
        await self._tasks.close()
        await self._table.close()

    def check(self) -> None:
        if self._is_closed:
            raise Unavailable(CLOSED)
        if self.pid != os.getpid():
            raise Unavailable("the process forked during the call, so its result is the parent's")

    def known(self, tag: str) -> Fetcher | None:
        if tag not in self.takers and (tag in self.directory.tags or self._table.makes_tags):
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
            async with asyncio.timeout(seconds):
                yield
        except TimeoutError:
            cause = (tag and self.cause(tag)) or self._allocator.delay_cause(tag) or self._table.delay_cause()
            raise Unavailable(f"gave up after {seconds:g} s: {cause}") from None
        except Unavailable:
            self.check()
            raise
        self.check()
