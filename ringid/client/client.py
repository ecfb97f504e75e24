"""`Client`: IDs from one or more `ringid serve` nodes."""

import asyncio
import os
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, Any, Self, Unpack

from ringid._util import arrays
from ringid._util.clocks import ReadClock, real_monotonic
from ringid._util.runs import flatten
from ringid._util.values import check_count, read_id
from ringid.client.messages import check_options, options
from ringid.client.prefetch import Prefetcher
from ringid.core.ring import Ring
from ringid.errors import InvalidRequest, RingIdError, Unavailable
from ringid.lifecycle import forks
from ringid.protocol import MAX_RUN_IDS
from ringid.settings import Settings, SettingsArguments

if TYPE_CHECKING:
    from ringid.client.failover import Run

MAX_PREFETCHED_TAGS = 1024  # tags beyond these are not prefetched
LARGE_BATCH = 256  # more snowflake IDs than this are asked for at the server's pace

_Key = tuple[int | None, str | None] | None  # gene and tag, or None for neither


class Client:
    """`async with Client("tcp://a:7070,b:7070") as client`. It connects on the first call.

    Of `Settings` it uses `timeout`, `token`, `token_file`, `tls_ca` and `prefetch`.
    """

    def __init__(
        self,
        url: str | None = None,
        *,
        monotonic_clock: ReadClock = real_monotonic,
        **settings: Unpack[SettingsArguments],
    ) -> None:
        self.settings = Settings.load(url, **settings)
        self._monotonic = monotonic_clock
        self._prefetch_s = self.settings.prefetch
        self._reset()
        forks.watch(self)

    def _reset(self) -> None:
        from ringid.client.failover import Failover  # not before: msgpack warns when imported under freezegun
        from ringid.client.pacing import Pacer

        self._pid, self._mark = os.getpid(), forks.mark()
        self._loop: asyncio.AbstractEventLoop | None = None
        self._servers = Failover(self.settings)
        self._pacer = Pacer(self._servers, self.settings.timeout)
        self._batches: dict[_Key, list[asyncio.Future[int]]] = {}
        self._senders: set[asyncio.Task[list[range]]] = set()
        self._prefetchers: dict[str | None, Prefetcher] = {}

    def _follow_loop(self) -> asyncio.AbstractEventLoop:
        """Connections belong to a loop, so the next `asyncio.run` makes new ones."""
        self._after_fork()  # in case of a fork that ran no hooks
        if (loop := asyncio.get_running_loop()) is not self._loop:
            if self._loop and self._loop.is_running():
                raise InvalidRequest("this client runs on another event loop: use one each, or a SyncClient")
            if self._loop:
                was_closed = self._servers.is_closed
                with suppress(RuntimeError):  # they cannot say goodbye on a loop that is closed
                    self._drop()
                self._reset()
                self._servers.is_closed = was_closed
            self._loop = loop
        return loop

    def _drop(self) -> None:
        for prefetcher in self._prefetchers.values():
            prefetcher.close()
        self._servers.close()

    async def next_id(self, gene: int | None = None, tag: str | None = None) -> int:
        """One ID. Calls made in the same turn of the loop go out as one request."""
        if self._prefetch_s:
            if gene is None and (tag is None or type(tag) is str):
                prefetcher = self._prefetchers.get(tag)
                if prefetcher and (id := prefetcher.ring.take()) is not None:
                    return id
            return (await self.next_runs(1, gene, tag))[0][0]
        key = None if gene is None and tag is None else (gene := check_options(gene, tag), tag)
        if (loop := asyncio.get_running_loop()) is not self._loop or not self._mark[0]:
            self._follow_loop()
        reply: asyncio.Future[int] = loop.create_future()
        if batch := self._batches.get(key):
            batch.append(reply)
            return await reply
        batches = self._batches
        batch = batches[key] = [reply]
        try:
            await asyncio.sleep(0)  # the other calls of this turn join
        except BaseException:
            reply.cancel()
            raise
        finally:
            del batches[key]
            if len(batch) > 1:  # a task of its own, so that cancelling one call fails no other
                self._senders.add(sender := asyncio.create_task(self._fetch(len(batch), gene, tag)))
                sender.add_done_callback(partial(self._hand_out, batch))
        return await (reply if len(batch) > 1 else self._fetch_one(gene, tag))

    @property
    def ring(self) -> Ring | None:
        """Where prefetch holds the next snowflake IDs."""
        return prefetcher.ring if (prefetcher := self._prefetchers.get(None)) else None

    def _hand_out(self, batch: list[asyncio.Future[int]], sender: asyncio.Task[list[range]]) -> None:
        self._senders.discard(sender)
        error = Unavailable("the request was cancelled") if sender.cancelled() else sender.exception()
        if error is None:
            for reply, id in zip(batch, flatten(sender.result()), strict=True):
                if not reply.done():
                    reply.set_result(id)
            return
        if not isinstance(error, RingIdError):
            error = Unavailable(f"the request ended in {error!r}")
        for reply in batch:
            if not reply.done():
                reply.set_exception(type(error)(*error.args))

    async def next_ids(self, count: int, gene: int | None = None, tag: str | None = None) -> list[int]:
        """`count` increasing IDs, at most 10,000,000."""
        return flatten(await self.next_runs(count, gene, tag))

    async def next_runs(self, count: int, gene: int | None = None, tag: str | None = None) -> list[range]:
        """The same as `next_ids`, as ranges, which cost almost nothing per ID."""
        count, gene = check_count(count), check_options(gene, tag)
        self._follow_loop()
        prefetcher = self._prefetchers.get(tag)
        if prefetcher and gene is None:
            return await prefetcher.take(count)
        runs = await self._fetch(count, gene, tag)
        if prefetcher := self._prefetchers.get(tag):
            prefetcher.discard()  # what it holds may be older than these
        elif self._prefetch_s and gene is None and len(self._prefetchers) < MAX_PREFETCHED_TAGS:
            fetch = partial(self._fetch, gene=None, tag=tag)
            self._prefetchers[tag] = Prefetcher(
                fetch, self._servers, self._prefetch_s, self.settings.timeout, self._monotonic
            )
        return runs

    async def next_array(self, count: int, gene: int | None = None) -> "arrays.IdArray":
        """Up to 100,000,000 increasing IDs as a numpy array of int64. `timeout` applies to each million."""
        return await arrays.fill_async(count, lambda part: self.next_runs(part, gene))

    def next_runs_nowait(self, count: int, gene: int | None = None, tag: str | None = None) -> list[range]:
        """As many of `count` IDs as prefetch holds, perhaps none. From any thread."""
        count = check_count(count)
        prefetcher = self._prefetchers.get(tag) if check_options(gene, tag) is None else None
        return prefetcher.take_now(count) if prefetcher else []

    async def _fetch_one(self, gene: int | None, tag: str | None) -> int:
        id: int = await self._servers.call("next_id", options(gene, tag), tag is not None)
        return id

    async def _fetch(self, count: int, gene: int | None, tag: str | None) -> list[range]:
        if count == 1:
            id = await self._fetch_one(gene, tag)
            return [range(id, id + 1)]
        runs = []
        for done in range(0, count, MAX_RUN_IDS):
            part = min(count - done, MAX_RUN_IDS)
            if tag is None and part > LARGE_BATCH:
                runs += await self._pacer.fetch(part, gene)
            else:
                runs += await self._servers.call("next_runs", [part, *options(gene, tag)], tag is not None)
        return runs

    async def decode(self, id: int | str) -> dict[str, Any]:
        """The fields of `id` by the server's layout."""
        self._follow_loop()
        return dict(await self._servers.call("decode", [read_id(id)]))

    async def status(self) -> dict[str, Any]:
        """The current server's state and counters."""
        self._follow_loop()
        return dict(await self._servers.call("status", []))

    async def start(self) -> None:
        self._after_fork()
        if self._servers.is_closed:
            self._reset()

    async def close(self) -> None:
        self._follow_loop()
        self._drop()
        await asyncio.gather(*self._senders, *self._pacer.parts, asyncio.sleep(0), return_exceptions=True)

    async def __aenter__(self) -> Self:
        await self.start()
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    def _after_fork(self) -> None:
        """The child drops what is held, and makes connections of its own."""
        if self._pid == os.getpid() and self._mark[0]:
            return  # no fork, or a hook that ran before ringid's has already used the client here
        forks.keep_alive(vars(self).copy())
        was_closed = self._servers.is_closed
        self._reset()
        self._servers.is_closed = was_closed


def next_id_blocking(client: Client, gene: int | None, tag: str | None, run: "Run") -> int:
    """One ID without prefetch, for a thread other than that of the client's loop."""
    params = [] if gene is None and tag is None else options(check_options(gene, tag), tag)
    id: int = client._servers.call_blocking("next_id", params, tag is not None, run)
    return id
