"""Shares a few connections between any number of tags, so that no tag holds up another.

Requests that come together go in one transaction, which passes over rows that are locked. One whose row is
locked then waits for it on a connection of its own. If those are all taken, it keeps trying instead.
"""

import asyncio
import copy
from collections import deque

from ringid._util.retry import Backoff
from ringid._util.tasks import Tasks
from ringid._util.values import show
from ringid.counters.base import Answer, Counters
from ringid.counters.buffer import Buffer
from ringid.counters.counter import Fetched, SegmentRequest
from ringid.errors import ConfigError, RingIdError, Unavailable

# Together they are as many as a database has connections.
MAX_BATCHES = 2
MAX_WAITING_FOR_ROWS = 2

RETRY_SECONDS = 0.05, 0.25  # the first pause, and the longest
MAX_TRIES = 25

_Entry = tuple[SegmentRequest, asyncio.Future[Answer]]


class Allocator:
    def __init__(self, table: Counters, tasks: Tasks) -> None:
        self._table, self._tasks = table, tasks
        self._queue: deque[_Entry] = deque()
        self._unanswered: set[asyncio.Future[Answer]] = set()
        self._locked: set[str] = set()
        self._batches = self._waiting_for_rows = 0
        self._refusal: Unavailable | None = None
        self._holders: set[Buffer] = set()
        self._watcher: asyncio.Task[None] | None = None

    def protect(self, holder: Buffer) -> None:
        """Have the table watch over what it holds, and drop that if others may have been given it too."""
        self._holders.add(holder)
        self._table.on_doubt = self._drop_all
        if not self._watcher or self._watcher.done():
            self._watcher = self._tasks.spawn(self._table.watch())

    async def allocate(self, request: SegmentRequest) -> Fetched:
        retries = Backoff(*RETRY_SECONDS)
        try:
            for _ in range(MAX_TRIES):
                if outcome := await self._in_a_batch(request) or await self._wait_for_row(request, retries):
                    if isinstance(outcome, RingIdError):
                        raise outcome
                    return outcome
            raise Unavailable(_row_is_held(request.tag))
        finally:
            self._locked.discard(request.tag)

    def delay_cause(self, tag: str | None) -> str | None:
        """Why a call has no result yet, if that is not for the database to say."""
        if tag is not None and tag in self._locked:
            return _row_is_held(tag)
        if len(self._queue) > self._table.most_requests:
            return (
                f"{len(self._queue):,} counters are waiting their turn: "
                f"ringid fetches {MAX_BATCHES * self._table.most_requests:,} at a time from this database"
            )
        return None

    def close(self, reason: Unavailable) -> None:
        self._refusal = reason
        for answer in self._unanswered:
            _settle(answer, copy.copy(reason))

    def _drop_all(self) -> None:
        for holder in self._holders:
            holder.drop()

    async def _in_a_batch(self, request: SegmentRequest) -> Answer:
        if self._refusal:
            return copy.copy(self._refusal)
        answer: asyncio.Future[Answer] = asyncio.get_running_loop().create_future()
        self._queue.append((request, answer))
        if self._batches < MAX_BATCHES:
            self._batches += 1
            self._tasks.spawn(self._send_while_queued())
        self._unanswered.add(answer)
        try:
            return await answer
        finally:
            self._unanswered.discard(answer)

    async def _wait_for_row(self, request: SegmentRequest, retries: Backoff) -> Answer:
        self._locked.add(request.tag)
        if self._waiting_for_rows == MAX_WAITING_FOR_ROWS:
            await asyncio.sleep(retries.pause_s())
            return None
        self._waiting_for_rows += 1
        try:
            return (await self._table.allocate([request], waits=True))[0]
        except Unavailable as error:
            return Unavailable(f"{_row_is_held(request.tag)}, and {error}")
        finally:
            self._waiting_for_rows -= 1

    async def _send_while_queued(self) -> None:
        batch: list[_Entry] = []
        try:
            while self._queue:
                size = min(len(self._queue), self._table.most_requests)
                await self._send(batch := [self._queue.popleft() for _ in range(size)])
        except BaseException as error:  # such as a signal handler's. Nobody may be left waiting for ever
            for _, answer in (*batch, *self._queue):
                _settle(answer, Unavailable(f"the fetch was interrupted by {type(error).__name__}"))
            raise
        finally:
            self._batches -= 1

    async def _send(self, batch: list[_Entry]) -> None:
        if not (batch := [(request, answer) for request, answer in batch if not answer.done()]):
            return
        try:
            outcomes = await self._table.allocate([request for request, _ in batch], waits=False)
        except RingIdError as error:
            if isinstance(error, ConfigError) and len(batch) > 1:  # one bad row must not fail the others
                await self._send(batch[::2])
                await self._send(batch[1::2])
                return
            outcomes = [copy.copy(error) for _ in batch]
        for (_, answer), outcome in zip(batch, outcomes, strict=True):
            _settle(answer, outcome)


def _settle(answer: asyncio.Future[Answer], outcome: Answer) -> None:
    if not answer.done():
        answer.set_result(outcome)


def _row_is_held(tag: str) -> str:
    return f"another transaction holds the row of the counter {show(tag)}"
