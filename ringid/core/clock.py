"""The node's time: a monotonic clock plus an offset that follows the wall clock only when that is safe.

Uniqueness does not rest on this module, since a node issues only inside its windows. Freshness and
availability do: a false step that was followed would put wrong times into IDs, or strand the node
outside its window. So small steps are followed, and a large one needs the store as a witness.

A jump forward is also how a restored snapshot shows, so it is reported whether or not it is followed.
"""

import logging
from collections import deque
from collections.abc import Callable

from ringid._util.clocks import ReadClock
from ringid.errors import ClockError
from ringid.lifecycle.process import JUMP_S

MIN_STEP_MS = 1
JUMP_MS = JUMP_S * 1000
MIN_TOLERANCE_MS = 50
MAX_NOTICES = 16
_TORN_READ_S = 0.0005


class Clock:
    """Tracked time. Not thread-safe: its owner holds a lock."""

    def __init__(self, wall: ReadClock, monotonic: ReadClock, max_borrow: float, refuse: bool) -> None:
        self.monotonic = monotonic
        self._wall = wall
        self._tolerance_ms = max(max_borrow * 1000, MIN_TOLERANCE_MS)
        self._refuse = refuse
        self.offset_ms = self._seen_offset_ms = (wall() - monotonic()) * 1000
        self._highest_ms = self.now_ms()  # backward steps are measured from here, so that they add up
        self._doubted_offset_ms: float | None = None  # where the wall clock is, after a large step
        self._doubted_since_mono = 0.0
        self._resume_ms = 0.0
        self.wants_witness = False
        self.steps = {"small": 0, "ignored": 0, "accepted": 0}
        # Logged later by the owner, outside its lock: a log handler may block, or ask for an ID.
        self.notices: deque[tuple[int, str]] = deque(maxlen=MAX_NOTICES)

    def _note(self, level: int, message: str, *arguments: object) -> None:
        self.notices.append((level, message % arguments))

    def now_ms(self) -> float:
        return self.monotonic() * 1000 + self.offset_ms

    @property
    def in_doubt(self) -> bool:
        return self._doubted_offset_ms is not None

    def has_jumped(self) -> bool:
        """Whether the wall clock has leapt forward since it was last observed. From any thread."""
        return (self._wall() - self.monotonic()) * 1000 - self._seen_offset_ms > JUMP_MS

    def observe(self, on_jump: Callable[[], None]) -> None:
        """Read the wall clock, report a jump, and follow the clock or doubt it."""
        mono = self.monotonic()
        wall_ms = self._wall() * 1000
        later_mono = self.monotonic()
        if (offset_ms := wall_ms - later_mono * 1000) - self._seen_offset_ms > JUMP_MS:
            on_jump()  # first, so that no exception can make the jump look handled
            self._seen_offset_ms = offset_ms
        if later_mono - mono > _TORN_READ_S:
            return  # a pause between the readings would look like a step
        self._seen_offset_ms = offset_ms
        tracked_ms = mono * 1000 + self.offset_ms
        self._highest_ms = max(self._highest_ms, tracked_ms)
        if tracked_ms >= self._resume_ms:
            self._resume_ms = 0.0
        step_ms = wall_ms - tracked_ms
        if abs(step_ms) > MIN_STEP_MS and max(step_ms, self._highest_ms - wall_ms) > self._tolerance_ms:
            self._doubt(step_ms, mono)
            return
        if self.in_doubt:
            self._note(logging.INFO, "the wall clock is back near the tracked time")
            self._doubted_offset_ms, self.wants_witness = None, False
        if abs(step_ms) > MIN_STEP_MS:
            if step_ms < -MIN_TOLERANCE_MS:
                self._note(
                    logging.INFO,
                    "the wall clock stepped back by %.3f s: borrowing until it catches up",
                    -step_ms / 1000,
                )
            self.steps["small"] += 1
            self.offset_ms += step_ms

    def _doubt(self, step_ms: float, mono: float) -> None:
        before, self._doubted_offset_ms = self._doubted_offset_ms, self.offset_ms + step_ms
        if before is None or abs(self._doubted_offset_ms - before) > self._tolerance_ms:
            self._doubted_since_mono, self.wants_witness = mono, True
            self.steps["ignored"] += 1
            self._note(
                logging.WARNING,
                "the wall clock stepped by %+.3f s: %s until the store confirms the step",
                step_ms / 1000,
                "refusing calls" if self._refuse else "running on monotonic time",
            )

    def witness(self, store_ms: int, asked_mono: float, used_until_ms: float) -> None:
        """Weigh a doubted step against the store's clock, read at some moment since `asked_mono`."""
        doubted = self._doubted_offset_ms
        if doubted is None or asked_mono < self._doubted_since_mono:
            return
        self.wants_witness = False
        # A slow reply makes the store look behind, so both ends of the round trip must agree.
        store_offsets = [store_ms - mono * 1000 for mono in (asked_mono, self.monotonic())]
        if all(abs(offset - doubted) < abs(offset - self.offset_ms) for offset in store_offsets):
            self._note(
                logging.WARNING,
                "the store confirms a clock step of %+.3f s",
                (doubted - self.offset_ms) / 1000,
            )
            if doubted < self.offset_ms:
                self._resume_ms = max(self._resume_ms, min(self._highest_ms, used_until_ms))
            self.offset_ms, self._doubted_offset_ms = doubted, None
            self._highest_ms = self.now_ms()
            self.steps["accepted"] += 1

    def refusal(self) -> ClockError | None:
        """Why no ID may be issued by this clock now, if so."""
        if self._refuse and self._doubted_offset_ms is not None:
            step_s = (self._doubted_offset_ms - self.offset_ms) / 1000
            return ClockError(f"the wall clock stepped by {step_s:+.3f} s, and on_clock_step is 'refuse'")
        if self._resume_ms and (behind_ms := self._resume_ms - self.now_ms()) > 0:
            return ClockError(f"the clock was set back, and catches up in {behind_ms / 1000:.3f} s")
        return None
