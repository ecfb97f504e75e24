"""Asks for large batches of snowflake IDs in parts, each of which a node can issue in a moment.

A server says nothing until a request is filled, and fills it even if its caller has gone. With parts, a
server at work is heard from often, and batches that were cancelled leave it one part's work in all.
"""

import asyncio
import math
from typing import Any

from ringid.client.failover import Failover
from ringid.client.messages import node_field, options
from ringid.errors import Unavailable
from ringid.layout import Layout

PART_S = 0.05  # a part is what the layout gives a node in this time
STRETCH_S = 0.5  # over which a server's pace is measured


class Pacer:
    def __init__(self, servers: Failover, timeout_s: float) -> None:
        self._servers, self._clock, self._timeout_s = servers, servers.clock, timeout_s
        self._per_s = 0.0  # the layout's rate, once a server has told it
        self._turn = asyncio.Lock()  # in order of arrival: batches that shared the rate could all time out
        self._asked: dict[asyncio.Task[Any], int] = {}  # the parts on their way, with their sizes

    async def fetch(self, count: int, gene: int | None) -> list[range]:
        """`count` increasing IDs within the timeout."""
        deadline = self._clock.now() + self._timeout_s
        batch = _Batch(count, deadline, self._clock.now())
        try:
            async with self._clock.until(deadline):
                while batch.missing:
                    await self._fill(batch, gene)
        except TimeoutError:
            raise self._servers.latest_error(batch.shortfall(self._per_s)) from None
        return batch.runs

    async def _fill(self, batch: "_Batch", gene: int | None) -> None:
        async with self._turn:
            self._per_s = self._per_s or await self._ask_rate()
            part_s = min(PART_S, self._servers.share_s / 4)
            most = math.ceil(self._per_s * part_s) or batch.missing
            while True:
                size = min(batch.missing, most)
                while self._asked and sum(self._asked.values()) + size > most:
                    await asyncio.wait(self._asked, return_when=asyncio.FIRST_COMPLETED)
                part = asyncio.create_task(self._servers.call("next_runs", [size, *options(gene, None)]))
                self._asked[part] = size
                part.add_done_callback(self._forget)
                if size == batch.missing:
                    break  # the next batch need not wait for this reply
                batch.add(await _reply_to(part))
                batch.check_pace(self._per_s, self._clock.now())
        batch.add(await _reply_to(part))

    async def _ask_rate(self) -> float:
        if not (text := node_field(await self._servers.call("status", []), "layout")):
            return 0.0  # it has no node, and will say so
        layout = Layout.parse(text)
        return (1 << layout.bits["sequence"]) * 1000 / layout.tick_ms

    def _forget(self, part: asyncio.Task[Any]) -> None:
        del self._asked[part]
        if not part.cancelled():
            part.exception()  # its batch has read it, or has gone

    @property
    def parts(self) -> list[asyncio.Task[Any]]:
        return list(self._asked)


async def _reply_to(part: asyncio.Task[Any]) -> Any:
    """A part outlives a batch that is cancelled, since the server goes on with it."""
    await asyncio.wait([part])
    return part.result()


class _Batch:
    def __init__(self, count: int, deadline: float, now: float) -> None:
        self.runs: list[range] = []
        self.missing = self._count = count
        self._deadline = deadline
        self._stretch = now, count  # when it began, and what was missing then

    def add(self, runs: list[range]) -> None:
        if self.runs and runs[0][0] <= self.runs[-1][-1]:  # after a failover. A batch must increase.
            self.runs, self.missing = [], self._count
        self.runs += runs
        self.missing -= sum(map(len, runs))

    def check_pace(self, per_s: float, now: float) -> None:
        """A node that keeps to the layout's rate can borrow no more, so the outcome is known early."""
        began, missing_then = self._stretch
        if now - began >= STRETCH_S:
            self._stretch = now, self.missing
            pace = (missing_then - self.missing) / (now - began)
            if 0.8 * per_s < pace < 1.2 * per_s and self.missing > 1.2 * per_s * (self._deadline - now):
                raise Unavailable(self.shortfall(per_s))

    def shortfall(self, per_s: float) -> str | None:
        if not self.runs:
            return None
        return (
            f"{self._count:,} IDs cannot be issued within the timeout: {self._count - self.missing:,} came, "
            f"and the layout gives a node {per_s:,.0f} a second: ask for fewer, or raise timeout"
        )
