"""`Segments`: checks each call, gives it its deadline, and hands it to its tag's fetcher."""

import asyncio
from collections.abc import Callable, Iterator
from functools import partial
from itertools import chain
from typing import Any

from ringid._util.values import check_count, show
from ringid.counters.counter import Counter, check_tag, new_counter
from ringid.counters.session import SegmentsSession
from ringid.counters.tables import open_counters, read_source
from ringid.errors import ConfigError, RingIdError, Unavailable
from ringid.lifecycle.states import Lifecycle, Managed, State

_IN_USE = (State.OPENING, State.OPEN)


class Segments(Managed[SegmentsSession]):
    """Dense counters by tag, from the `leaf_alloc` table of the database at `url`.

    An awaited call opens it. The plain methods may be called from any thread, and the coroutines
    from one running event loop at a time.
    """

    def __init__(
        self, url: str | None = None, *, timeout: float | str | None = None, segments_url: str | None = None
    ) -> None:
        url, self.timeout = read_source(url, segments_url, timeout)
        self._table = open_counters(url, self.timeout)
        self.lifecycle = Lifecycle("Segments object", partial(SegmentsSession, self._table), ConfigError)
        self._takers: dict[str, Callable[[], int | None]] = {}  # a session's, one look-up closer

    async def next_id(self, tag: str) -> int:
        try:
            if (value := self._takers[tag]()) is not None:
                return value
        except (KeyError, TypeError):
            pass
        return (await self.next_runs(tag, 1))[0].start

    def next_id_nowait(self, tag: str) -> int:
        """An ID from those held. With none, it starts a fetch and raises `Unavailable`."""
        try:
            if (value := self._takers[tag]()) is not None:
                return value
        except (KeyError, TypeError):
            pass
        tag = check_tag(tag)
        if not (session := self._own()):
            raise self._why_not_open()
        if not (fetcher := session.known(tag)):
            session.warm_soon(tag, self.timeout)
        elif runs := fetcher.take_held(1):
            return runs[0].start
        raise Unavailable(f"no ID is held for the tag {show(tag)}: {session.cause(tag) or 'fetching some'}")

    def next_runs_nowait(self, tag: str, count: int) -> list[range]:
        """`count` IDs if that many are held, and else none. From any thread."""
        tag, count = check_tag(tag), check_count(count)
        fetcher = session.known(tag) if (session := self._own()) else None
        return (fetcher.take_held(count) or []) if fetcher and count else []

    async def next_ids(self, tag: str, count: int) -> list[int]:
        return list(chain.from_iterable(await self.next_runs(tag, count)))

    async def next_runs(self, tag: str, count: int) -> list[range]:
        """`count` IDs as ascending ranges. While it waits it takes none, so failing leaves no gap."""
        tag, count, session = check_tag(tag), check_count(count), self._open()
        if not count:
            return []
        if fetcher := session.fetchers.get(tag):
            if fetcher.is_fetching and fetcher.left >= count:
                await asyncio.sleep(0)  # a caller in a tight loop would never let the fetch run
                session.check()
            if runs := fetcher.take_held(count):
                return runs
        async with session.deadline(self.timeout, tag):
            fetcher = await session.find(tag)
            return fetcher.take_held(count) or await fetcher.wait_for(count)

    async def warm(self, tag: str) -> None:
        """Make sure that IDs are held for `tag`, taking none."""
        await self._open().warm(check_tag(tag), self.timeout)

    async def reserve(self, tag: str) -> range:
        """A new segment of the table's step, all the caller's, such as for a remote client to cache."""
        tag, session = check_tag(tag), self._open()
        async with session.deadline(self.timeout, tag):
            return await (await session.find(tag)).reserve()

    async def create(
        self, tag: str, start: int = 1, step: int = 1000, description: str | None = None
    ) -> None:
        """Add a counter whose first ID is `start`, and the table if it is missing."""
        counter, session = new_counter(tag, start, step, description), self._open()
        async with session.deadline(self.timeout):
            await self._table.create(counter)
        session.directory.tags.add(counter.tag)

    async def counters(self) -> list[Counter]:
        """The table's rows, by tag. Changes nothing."""
        async with self._open().deadline(self.timeout):
            return await self._table.counters()

    def status(self) -> list[dict[str, Any]]:
        """What this process holds and has done, for each tag that it has used. No I/O."""
        return list(self._each_status())

    def _each_status(self) -> Iterator[dict[str, Any]]:
        fetchers = session.fetchers.copy() if (session := self._own()) else {}
        return (fetchers[tag].status() for tag in sorted(fetchers))

    def _own(self) -> SegmentsSession | None:
        return self._attach(self.lifecycle.session) if self.lifecycle.state in _IN_USE else None

    def _open(self) -> SegmentsSession:
        return self._attach(self.lifecycle.use())

    def _attach(self, session: SegmentsSession) -> SegmentsSession:
        self._takers = session.takers
        return session

    def _why_not_open(self) -> RingIdError:
        self.lifecycle.check_not_closed()
        if self.lifecycle.is_inherited:
            return Unavailable("this Segments holds nothing since the fork: await a call, or `start()`")
        return ConfigError("this Segments is not started: use `async with` or `await start()`")
