"""Reads and writes a store on the lease rule's behalf, each call within a deadline.

Time in which the process did not run counts against no deadline, since it says nothing about the store.
"""

import asyncio
import math
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from typing import TypeVar

from ringid._util.deadline_clock import running_timeout
from ringid._util.retry import Backoff
from ringid.core import records
from ringid.core.clock import Clock
from ringid.core.lease import HEADER_DEADLINE_MS, View
from ringid.core.records import Reading, Write
from ringid.errors import Unavailable
from ringid.sql.session import Busy
from ringid.stores.base import Outcome, Store

MIN_DEADLINE_S = 1.0
FIRST_BUSY_PAUSE_S = 0.1
CLOSE_S = 0.25
_Result = TypeVar("_Result")


class TimedStore:
    def __init__(self, store: Store, clock: Clock, deadline_s: float) -> None:
        self.store = store
        self.deadline_s = deadline_s
        self._clock = clock

    async def read(self, fields: Sequence[str] | None = None) -> tuple[Reading, float]:
        """A reading, and the monotonic time at which it was asked for."""
        asked_mono = self._clock.monotonic()
        return await self._in_time(lambda: self.store.read(fields)), asked_mono

    def view(self, reading: Reading, asked_mono: float) -> View:
        """The node's clock is read here, after the reply, so that a fence covers the time in between."""
        node_ms = int(self._clock.now_ms())
        round_trip_ms = math.ceil((self._clock.monotonic() - asked_mono) * 1000)
        return View(reading, *records.decode(reading.fields), node_ms, round_trip_ms)

    async def look(self) -> View:
        return self.view(*await self.read())

    async def write(self, write: Write) -> bool:
        """False if another writer came first."""
        outcome = await self._in_time(lambda: self.store.write(write))
        if outcome is Outcome.LATE:
            raise Unavailable(
                f"the header was not written: {self.store.name} took more than "
                f"{HEADER_DEADLINE_MS / 1000:g} s from the read to the write, or its clock stepped"
            )
        return outcome is Outcome.WRITTEN

    async def rivals(self, *, reserve: bool = False) -> list[str]:
        return await self._in_time(lambda: self.store.rivals(reserve=reserve))

    async def prepare(self) -> None:
        await self._in_time(self.store.prepare)

    async def read_history(self, field: str) -> str:
        return await self._in_time(lambda: self.store.read_history(field))

    async def disconnect(self) -> None:
        with suppress(TimeoutError):
            async with running_timeout(CLOSE_S):
                await self.store.close()

    async def _in_time(self, call: Callable[[], Awaitable[_Result]]) -> _Result:
        deadline_s = max(MIN_DEADLINE_S, self.deadline_s)
        cause = f"{self.store.name} gave no answer within {deadline_s:.3g} s"
        backoff = Backoff(FIRST_BUSY_PAUSE_S, deadline_s / 4)
        try:
            async with running_timeout(deadline_s):
                while True:
                    try:
                        return await call()
                    except Busy as busy:
                        cause = f"{busy}, and stayed so for {deadline_s:.3g} s"
                    await asyncio.sleep(backoff.pause_s())
        except TimeoutError:
            raise Unavailable(cause) from None
