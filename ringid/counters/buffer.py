"""The IDs that this process holds for one tag, and the size of the next segment. No I/O and no clock.

Each held ID is in exactly one place: the queue of runs, or a ring that lends the lowest of them to callers
who take no lock. Whoever changes the queue first takes back, in one atomic step, what is left in the ring.
An ID always leaves one place before it enters the other, so an interrupt in between can lose IDs but not
repeat them. In a copy of the process the ring gives nothing, and the queue is dropped.
"""

import math
from collections import deque
from collections.abc import Callable
from typing import TypeVar

from ringid.core.ring import KIND, Taker, new_ring
from ringid.errors import Unavailable
from ringid.lifecycle.locks import holding, is_owned, new_lock
from ringid.lifecycle.process import Process

MAX_STEP = 1_000_000
DOUBLE_WITHIN_SECONDS = 15 * 60
HALVE_AFTER_SECONDS = 30 * 60
MAX_LENT = 65_536
# A caller in a tight loop comes back for more this often, which is its chance to let a fetch run.
MAX_LENT_WHEN_LOW = 1024

T = TypeVar("T")


class Buffer:
    def __init__(self) -> None:
        self.step = 0
        self.received = 0
        self._ring, taker = new_ring(1, MAX_LENT, slack=math.inf), Taker()
        taker.attach(self._ring)
        self.take_lent: Callable[[], int | None] = (self._ring if KIND == "c" else taker).take  # the faster
        self._issued_when_empty = 0  # the ring's count, once all that is lent has been taken
        self._runs: deque[range] = deque()
        self._low_water = 0
        self._fetched_at_mono = 0.0
        self._lock = new_lock()

    @property
    def left(self) -> int:
        return 0 if self._ring.is_copy else holding(self._lock, self._count)

    def _count(self) -> int:
        return self._queued() + (self._issued_when_empty - self._ring.issued if self._ring.level else 0)

    @property
    def is_low(self) -> bool:
        """Whether a tenth of the newest segment is used, so that the next is due."""
        return self.left <= self._low_water

    def next_step(self, now_mono: float) -> int:
        """Leaf's rule. The table raises the result to its own step."""
        elapsed = now_mono - self._fetched_at_mono
        if elapsed < DOUBLE_WITHIN_SECONDS:
            return min(self.step * 2, MAX_STEP)
        return min(self.step if elapsed < HALVE_AFTER_SECONDS else self.step // 2, MAX_STEP)

    def add(self, segment: range, step: int, now_mono: float, asked_in: Process) -> None:
        """Hold a committed segment, which lies above all earlier ones, unless a copy may have it too."""

        def append() -> None:
            if not asked_in.is_same:
                return
            self.received += len(segment)
            self.step, self._fetched_at_mono = step, now_mono
            self._low_water = len(segment) - max(1, len(segment) // 10)
            adjoins = self._runs and self._runs[-1].stop == segment.start
            self._runs.append(range(self._runs.pop().start, segment.stop) if adjoins else segment)

        self._change(append)

    def take(self, count: int) -> list[range] | None:
        """The lowest `count` IDs, or None, with nothing taken, if fewer are held."""
        return self._change(lambda: self._pop_all(count))

    def drop(self) -> None:
        self._change(self._runs.clear)

    def _change(self, change: Callable[[], T]) -> T | None:
        if self._ring.is_inherited:
            return None
        if is_owned(self._lock):
            raise Unavailable("an ID was asked for while this thread was taking one, as by a signal handler")
        return holding(self._lock, lambda: self._between_loans(change))

    def _between_loans(self, change: Callable[[], T]) -> T:
        self._recall()
        if self._ring.is_copy:
            self._runs.clear()
            self._ring.restart()
        result = change()
        self._lend()
        return result

    def _queued(self) -> int:
        return sum(map(len, self._runs))

    def _pop(self, most: int) -> range:
        run = self._runs.popleft()
        if len(run) > most:
            self._runs.appendleft(run[most:])
        return run[:most]

    def _pop_all(self, count: int) -> list[range] | None:
        if self._queued() < count:
            return None
        runs = []
        while count:
            runs.append(self._pop(count))
            count -= len(runs[-1])
        return runs

    def _recall(self) -> None:
        for run in self._ring.take_runs(MAX_LENT):
            adjoins = self._runs and self._runs[0].start == run.stop
            self._runs.appendleft(range(run.start, self._runs.popleft().stop) if adjoins else run)

    def _lend(self) -> None:
        if not self._runs:
            return
        # The ID that reaches the low-water mark is kept back, so that its taker starts the fetch.
        above = self._queued() - self._low_water
        if run := self._pop(min(above - 1, MAX_LENT) if above > 0 else MAX_LENT_WHEN_LOW):
            self._ring.empty()
            self._issued_when_empty = self._ring.issued + len(run)
            self._ring.push(run.start, 1, len(run), math.inf)
