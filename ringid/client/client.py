"""`Client`: IDs from one or more `ringid serve` nodes."""

import asyncio
from functools import partial
from typing import Any, Unpack

from ringid._util import arrays
from ringid._util.clocks import ReadClock, real_monotonic
from ringid._util.runs import flatten
from ringid._util.values import check_count, read_id
from ringid.client.messages import check_options
from ringid.client.session import ClientSession
from ringid.core.ring import Ring
from ringid.lifecycle.states import Lifecycle, Managed
from ringid.settings import Settings, SettingsArguments


class Client(Managed[ClientSession]):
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
        self._prefetch_s = self.settings.prefetch
        self.lifecycle = Lifecycle("client", partial(ClientSession, self.settings, monotonic_clock))

    async def next_id(self, gene: int | None = None, tag: str | None = None) -> int:
        """One ID. Calls made in the same turn of the loop go out as one request."""
        session = self.lifecycle.session
        if self._prefetch_s:
            if gene is None and (tag is None or type(tag) is str):
                prefetcher = session.prefetchers.get(tag)
                if prefetcher and (id := prefetcher.ring.take()) is not None:
                    return id
            return (await self.next_runs(1, gene, tag))[0][0]
        key = None if gene is None and tag is None else (gene := check_options(gene, tag), tag)
        if (loop := asyncio.get_running_loop()) is not session.loop or not session.mark[0]:
            session = self.lifecycle.use()
        reply: asyncio.Future[int] = loop.create_future()
        if batch := session.batches.get(key):
            batch.append(reply)
            return await reply
        batches = session.batches
        batch = batches[key] = [reply]
        try:
            await asyncio.sleep(0)  # the other calls of this turn join
        except BaseException:
            reply.cancel()
            raise
        finally:
            del batches[key]
            if len(batch) > 1:
                session.send(batch, gene, tag)
        return await (reply if len(batch) > 1 else session.fetch_one(gene, tag))

    @property
    def ring(self) -> Ring | None:
        """Where prefetch holds the next snowflake IDs."""
        return prefetcher.ring if (prefetcher := self.session.prefetchers.get(None)) else None

    async def next_ids(self, count: int, gene: int | None = None, tag: str | None = None) -> list[int]:
        """`count` increasing IDs, at most 10,000,000."""
        return flatten(await self.next_runs(count, gene, tag))

    async def next_runs(self, count: int, gene: int | None = None, tag: str | None = None) -> list[range]:
        """The same as `next_ids`, as ranges, which cost almost nothing per ID."""
        count, gene = check_count(count), check_options(gene, tag)
        return await self.lifecycle.use().take(count, gene, tag)

    async def next_array(self, count: int, gene: int | None = None) -> "arrays.IdArray":
        """Up to 100,000,000 increasing IDs as a numpy array of int64. `timeout` applies to each million."""
        return await arrays.fill_async(count, lambda part: self.next_runs(part, gene))

    def next_runs_nowait(self, count: int, gene: int | None = None, tag: str | None = None) -> list[range]:
        """As many of `count` IDs as prefetch holds, perhaps none. From any thread."""
        count = check_count(count)
        prefetcher = self.session.prefetchers.get(tag) if check_options(gene, tag) is None else None
        return prefetcher.take_now(count) if prefetcher else []

    async def decode(self, id: int | str) -> dict[str, Any]:
        """The fields of `id` by the server's layout."""
        return dict(await self.lifecycle.use().servers.call("decode", [read_id(id)]))

    async def status(self) -> dict[str, Any]:
        """The current server's state and counters."""
        return dict(await self.lifecycle.use().servers.call("status", []))
