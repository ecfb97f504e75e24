"""Says whether a tag exists, at a cost that does not depend on how many unknown tags are asked about.

Everyone who asks shares one paced reading of the table's tags, and nothing is kept about an unknown tag. So a
flood cannot crowd out a real tag: the reading that the flood causes finds that tag too.
"""

import asyncio
import copy

from ringid._util.background import keep_running
from ringid._util.tasks import MAX_WAITERS, Tasks
from ringid.counters.base import Counters
from ringid.counters.counter import no_table, unknown_tag
from ringid.errors import RingIdError, Unavailable

PAUSE_SECONDS = 0.1
PAUSE_SECONDS_PER_TAG = 20e-6


class Directory:
    def __init__(self, table: Counters, tasks: Tasks) -> None:
        self.tags: set[str] = set()
        self.failure: RingIdError | None = None
        self._table, self._tasks = table, tasks
        self._reader: asyncio.Task[None] | None = None
        self._changed = asyncio.Event()
        self._readings_begun = 0
        self._answered_by: float = 0
        self._waiters = 0
        self._has_table = True

    async def find(self, tag: str) -> None:
        """Raises `UnknownTag` only if a reading that began after this call lacks the tag."""
        needed = self._readings_begun + 1
        while tag not in self.tags:
            if self._answered_by >= needed:
                raise copy.copy(self.failure) or (unknown_tag if self._has_table else no_table)(tag)
            if self._waiters >= MAX_WAITERS:
                raise Unavailable(f"{MAX_WAITERS:,} calls are already waiting to look up a tag")
            self._waiters += 1
            try:
                if not self._reader or self._reader.done():
                    self._reader = self._tasks.spawn(
                        keep_running(self._read_while_asked, "the reading of tags")
                    )
                await self._changed.wait()
            finally:
                self._waiters -= 1

    def close(self, reason: Unavailable) -> None:
        self.failure, self._answered_by = reason, float("inf")
        self._changed.set()

    async def _read_while_asked(self) -> None:
        while self._waiters:
            self._readings_begun += 1
            try:
                tags = await self._table.tags()
                self.tags, self._has_table, self.failure = tags or set(), tags is not None, None
            except RingIdError as error:
                self.failure = error
            if not isinstance(self.failure, Unavailable):  # callers wait out an outage
                self._answered_by = self._readings_begun
                self._changed.set()
                self._changed.clear()
            await asyncio.sleep(PAUSE_SECONDS + PAUSE_SECONDS_PER_TAG * len(self.tags))
