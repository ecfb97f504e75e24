"""`Segments`: checks each call, gives it its deadline, and hands it to its tag's fetcher."""

import asyncio
import os
from collections.abc import Callable
from itertools import chain
from typing import Any, Self

from ringid._util.values import check_count, show
from ringid.counters.counter import Counter, check_tag, new_counter
from ringid.counters.opening import CLOSED, Opening
from ringid.counters.tables import open_counters, read_source
from ringid.errors import ConfigError, RingIdError, Unavailable
from ringid.lifecycle import forks


class Segments:
    """Dense counters by tag, from the `leaf_alloc` table of the database at `url`.

    An awaited call opens it. The plain methods may be called from any thread, and the coroutines
    from one running event loop at a time.
    """

    def __init__(
        self, url: str | None = None, *, timeout: float | str | None = None, segments_url: str | None = None
    ) -> None:
        url, self.timeout = read_source(url, segments_url, timeout)
        self._table = open_counters(url, self.timeout)
        self._opening: Opening | None = None
        self._takers: dict[str, Callable[[], int | None]] = {}  # the opening's, one look-up closer
        self._is_closed = self._is_inherited = False
        forks.watch(self)

    async def start(self) -> None:
        """Open it, also after `close`. Does no I/O, so the database may be down."""
        self._is_closed = False
        self._open()

    async def close(self) -> None:
        """Drop the IDs that are held. Calls that are waiting raise `Unavailable`."""
        opening = self._own() and self._open()
        self._is_closed, self._opening, self._takers = True, None, {}
        if opening:
            await opening.close()

    async def __aenter__(self) -> Self:
        await self.start()
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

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
        if not (opening := self._own()):
            raise self._why_not_open()
        if not (fetcher := opening.known(tag)):
            opening.warm_soon(tag, self.timeout)
        elif runs := fetcher.take_held(1):
            return runs[0].start
        raise Unavailable(f"no ID is held for the tag {show(tag)}: {opening.cause(tag) or 'fetching some'}")

    def next_runs_nowait(self, tag: str, count: int) -> list[range]:
        """`count` IDs if that many are held, and else none. From any thread."""
        tag, count = check_tag(tag), check_count(count)
        fetcher = opening.known(tag) if (opening := self._own()) else None
        return (fetcher.take_held(count) or []) if fetcher and count else []

    async def next_ids(self, tag: str, count: int) -> list[int]:
        return list(chain.from_iterable(await self.next_runs(tag, count)))

    async def next_runs(self, tag: str, count: int) -> list[range]:
        """`count` IDs as ascending ranges. While it waits it takes none, so failing leaves no gap."""
        tag, count, opening = check_tag(tag), check_count(count), self._open()
        if not count:
            return []
        if fetcher := opening.fetchers.get(tag):
            if fetcher.is_fetching and fetcher.left >= count:
                await asyncio.sleep(0)  # a caller in a tight loop would never let the fetch run
                opening.check()
            if runs := fetcher.take_held(count):
                return runs
        async with opening.deadline(self.timeout, tag):
            fetcher = await opening.find(tag)
            return fetcher.take_held(count) or await fetcher.wait_for(count)

    async def warm(self, tag: str) -> None:
        """Make sure that IDs are held for `tag`, taking none."""
        await self._open().warm(check_tag(tag), self.timeout)

    async def reserve(self, tag: str) -> range:
        """A new segment of the table's step, all the caller's, such as for a remote client to cache."""
        tag, opening = check_tag(tag), self._open()
        async with opening.deadline(self.timeout, tag):
            return await (await opening.find(tag)).reserve()

    async def create(
        self, tag: str, start: int = 1, step: int = 1000, description: str | None = None
    ) -> None:
        """Add a counter whose first ID is `start`, and the table if it is missing."""
        counter, opening = new_counter(tag, start, step, description), self._open()
        async with opening.deadline(self.timeout):
            await self._table.create(counter)
        opening.directory.tags.add(counter.tag)

    async def counters(self) -> list[Counter]:
        """The table's rows, by tag. Changes nothing."""
        async with self._open().deadline(self.timeout):
            return await self._table.counters()

    def status(self) -> list[dict[str, Any]]:
        """What this process holds and has done, for each tag that it has used. No I/O."""
        fetchers = opening.fetchers.copy() if (opening := self._own()) else {}
        return [fetcher.status() for _, fetcher in sorted(fetchers.items())]

    def _after_fork(self) -> None:
        # Hidden rather than freed: finalizing the parent's tasks here could touch its connections.
        if opening := self._opening:
            forks.keep_alive(opening)
            self._is_inherited = True
        self._takers, self._opening = {}, None

    def _own(self) -> Opening | None:
        if (opening := self._opening) and opening.pid != os.getpid():  # a fork that skipped Python's hooks
            self._after_fork()
        return self._opening

    def _open(self) -> Opening:
        """The opening of this process and the running loop."""
        earlier = self._own()
        if earlier and earlier.loop is asyncio.get_running_loop():
            return earlier
        if self._is_closed:
            raise Unavailable(CLOSED)
        if earlier and earlier.loop.is_running():
            raise ConfigError("this Segments is in use on another event loop: open one for each loop")
        opening = Opening(self._table)
        if earlier:
            opening.take_over(earlier)
        self._opening, self._takers = opening, opening.takers
        return opening

    def _why_not_open(self) -> RingIdError:
        if self._is_closed:
            return Unavailable(CLOSED)
        if self._is_inherited:
            return Unavailable("this Segments holds nothing since the fork: await a call, or `start()`")
        return ConfigError("this Segments is not started: use `async with` or `await start()`")
