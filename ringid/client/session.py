"""What a `Client` owns while it is open: connections, batches on their way, and prefetched IDs."""

import asyncio
from contextlib import suppress
from functools import partial

from ringid._util.clocks import ReadClock
from ringid._util.runs import flatten
from ringid.client.messages import options
from ringid.client.prefetch import Prefetcher
from ringid.errors import RingIdError, Unavailable
from ringid.lifecycle import process
from ringid.protocol import MAX_RUN_IDS
from ringid.settings import Settings

MAX_PREFETCHED_TAGS = 1024  # tags beyond these are not prefetched
LARGE_BATCH = 256  # more snowflake IDs than this are asked for at the server's pace

Key = tuple[int | None, str | None] | None  # gene and tag, or None for neither


class ClientSession:
    def __init__(self, settings: Settings, monotonic: ReadClock) -> None:
        self.loop: asyncio.AbstractEventLoop | None = None  # None unless it is open
        self.mark = process.current().mark
        self._settings, self._monotonic = settings, monotonic
        self._start_afresh()

    def _start_afresh(self) -> None:
        from ringid.client.failover import Failover  # not before: msgpack warns when imported under freezegun
        from ringid.client.pacing import Pacer

        self.servers = Failover(self._settings)
        self.pacer = Pacer(self.servers, self._settings.timeout)
        self.batches: dict[Key, list[asyncio.Future[int]]] = {}
        self.prefetchers: dict[str | None, Prefetcher] = {}
        self._senders: set[asyncio.Task[list[range]]] = set()

    def run_here(self) -> None:
        """Connections belong to a loop, so the next one makes its own."""
        if self.loop or self.servers.is_closed:
            was_closed = self.servers.is_closed
            with suppress(RuntimeError):  # they cannot say goodbye on a loop that is closed
                self._drop()
            self._start_afresh()
            self.servers.is_closed = was_closed
        self.loop = None if self.servers.is_closed else asyncio.get_running_loop()

    def stop(self, reason: Unavailable) -> None:
        self.loop, self.servers.is_closed = None, True
        for prefetcher in self.prefetchers.copy().values():
            prefetcher.discard()

    def _drop(self) -> None:
        for prefetcher in self.prefetchers.values():
            prefetcher.close()
        self.servers.close()

    async def close(self) -> None:
        self._drop()
        await asyncio.gather(*self._senders, *self.pacer.parts, asyncio.sleep(0), return_exceptions=True)

    def send(self, batch: list[asyncio.Future[int]], gene: int | None, tag: str | None) -> None:
        """In a task of its own, so that cancelling one call fails no other."""
        self._senders.add(sender := asyncio.create_task(self.fetch(len(batch), gene, tag)))
        sender.add_done_callback(partial(self._hand_out, batch))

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

    async def take(self, count: int, gene: int | None, tag: str | None) -> list[range]:
        prefetcher = self.prefetchers.get(tag)
        if prefetcher and gene is None:
            return await prefetcher.take(count)
        runs, hold_s = await self.fetch(count, gene, tag), self._settings.prefetch
        if prefetcher := self.prefetchers.get(tag):
            prefetcher.discard()  # what it holds may be older than these
        elif hold_s and gene is None and len(self.prefetchers) < MAX_PREFETCHED_TAGS:
            fetch = partial(self.fetch, gene=None, tag=tag)
            self.prefetchers[tag] = Prefetcher(
                fetch, self.servers, hold_s, self._settings.timeout, self._monotonic
            )
        return runs

    async def fetch_one(self, gene: int | None, tag: str | None) -> int:
        id: int = await self.servers.call("next_id", options(gene, tag), tag is not None)
        return id

    async def fetch(self, count: int, gene: int | None, tag: str | None) -> list[range]:
        if count == 1:
            id = await self.fetch_one(gene, tag)
            return [range(id, id + 1)]
        runs = []
        for done in range(0, count, MAX_RUN_IDS):
            part = min(count - done, MAX_RUN_IDS)
            if tag is None and part > LARGE_BATCH:
                runs += await self.pacer.fetch(part, gene)
            else:
                runs += await self.servers.call("next_runs", [part, *options(gene, tag)], tag is not None)
        return runs
