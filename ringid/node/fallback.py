"""Serves from a segment counter while the node cannot issue.

No snowflake ID is issued in the first hour after the layout's epoch, and a counter value is handed out
only if it lies in that range, so the two kinds cannot collide.
"""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from ringid._util.background import SafeLog, keep_running
from ringid._util.values import show
from ringid.errors import RingIdError, Unavailable
from ringid.settings import Settings

if TYPE_CHECKING:
    from ringid.counters import Segments

log = SafeLog()

CHECK_S = 0.5


def open_counter(settings: Settings) -> "Segments":
    from ringid.counters import Segments

    return Segments(settings.segments_url, timeout=settings.timeout)


class Fallback:
    def __init__(self, settings: Settings, segments: "Segments") -> None:
        self.is_active = False
        self.issued = 0
        self._segments = segments
        self._tag = settings.fallback_tag or ""
        self._limit = settings.layout.fallback_limit
        self._is_used_up = False
        self._used_up = f"its counter has left the reserved range, 0 to {self._limit - 1}"

    async def start(self) -> None:
        """Hold a segment from the start: `next_id_nowait` cannot wait for one."""
        await self._segments.start()
        try:
            await self._segments.warm(self._tag)
        except Unavailable as error:
            log.warning("the fallback counter is not ready: %s", error)

    async def close(self) -> None:
        await self._segments.close()

    @property
    def is_ready(self) -> bool:
        return bool((entry := self.status()) and entry["left"])

    def status(self) -> dict[str, Any] | None:
        """The counter's entry, as `Segments.status` gives it. None until it has been looked up."""
        entry = next(iter(self._segments.status()), None)
        if entry and self._is_used_up:
            entry |= {"state": "unavailable", "left": 0, "error": self._used_up}
        return entry

    async def attend(self, trouble: Callable[[], RingIdError | None]) -> None:
        """End the alarm when the node can issue again, and keep a segment at hand."""
        await keep_running(lambda: self._attend(trouble), "the fallback's watcher")

    async def _attend(self, trouble: Callable[[], RingIdError | None]) -> None:
        while True:
            await asyncio.sleep(CHECK_S)
            if self.is_active and trouble() is None:
                self.is_active = False
                log.warning("back from the fallback counter to snowflake IDs")
            with suppress(RingIdError):
                await self._segments.warm(self._tag)

    def take_now(self, cause: RingIdError) -> int:
        try:
            id = self._segments.next_id_nowait(self._tag)
        except RingIdError as error:
            raise self._failure(cause, error) from None
        return self._admit([range(id, id + 1)], cause)[0][0]

    async def take(self, count: int, cause: RingIdError) -> list[range]:
        try:
            runs = await self._segments.next_runs(self._tag, count)
        except RingIdError as error:
            raise self._failure(cause, error) from None
        return self._admit(runs, cause)

    def _admit(self, runs: list[range], cause: RingIdError) -> list[range]:
        if any(run[0] < 0 or run[-1] >= self._limit for run in runs):
            self._is_used_up = True
            raise self._failure(cause, self._used_up)
        if not self.is_active:
            self.is_active = True
            log.warning("serving from the fallback counter %s, because %s", show(self._tag), cause)
        self.issued += sum(map(len, runs))
        return runs

    def _failure(self, cause: RingIdError, reason: object) -> RingIdError:
        return type(cause)(f"{cause}; the fallback failed too: {reason}")
