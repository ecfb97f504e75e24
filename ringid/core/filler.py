"""Turns acknowledged windows into slots of the ring, no further ahead than borrowing allows.

Only ticks inside a window are filled, and they strictly increase from one window to the next. Windows
stay apart: the gap between two may belong to another node. Any thread may refill, so every change
holds one lock, never across I/O or an await.

A process that may be a restored copy *suspends* its filler, since other copies hold the same windows. The
filler drops them, and takes a grant again only if that was asked for after the latest suspension.
"""

import math
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from random import Random
from typing import Any, NamedTuple

from ringid._util.clocks import ReadClock, real_wall
from ringid.core.clock import Clock
from ringid.core.lease import Window
from ringid.core.ring import new_ring
from ringid.errors import RingIdError, Unavailable
from ringid.lifecycle.locks import holding, is_owned, locked, new_lock
from ringid.settings import Settings

MAX_WINDOWS = 64
MAX_SKIP_BITS = 8
AFTER_EVERY_DEADLINE_S = 1e12
FORKED = "this node was inherited across a fork, and has no lease in this process yet"


class Span(NamedTuple):
    """The unused ticks of one window, from `first_ms` up to `stop_ms`. Borrowing reaches to `reach_ms`."""

    first_ms: int
    stop_ms: int
    reach_ms: float


def seconds_left(spans: Iterable[Span], now_ms: float) -> float:
    return sum(max(0, span.stop_ms - max(span.first_ms, now_ms)) for span in spans) / 1000


class Filler:
    """With `floor_ms`, only ticks that begin after that time are issued."""

    def __init__(
        self, settings: Settings, wall: ReadClock, monotonic: ReadClock, rng: Random, floor_ms: int = 0
    ) -> None:
        bits = settings.layout.bits
        self.floor_ms = floor_ms
        self.clock = clock = Clock(wall, monotonic, settings.max_borrow, settings.on_clock_step == "refuse")

        def ring_clock() -> float:
            return AFTER_EVERY_DEADLINE_S if clock.has_jumped() else monotonic()

        self.ring = new_ring(
            settings.ring_size,
            1 << bits["sequence"],
            monotonic if wall is real_wall else ring_clock,  # a ring watches the real clocks itself
            gene_bits=bits["gene"],
            skip_bits=min(MAX_SKIP_BITS, bits["sequence"]),
            seed=rng.getrandbits(64),
            slack=settings.max_age,
        )
        self.out_of_window = True  # the last refill had room, but no acknowledged tick to put there
        self._layout = settings.layout
        self._datacenter = settings.datacenter or 0
        self._borrow_ms = settings.max_borrow * 1000
        self._age_ms = settings.max_age * 1000
        self._windows: list[Window] = []
        self.suspension: object = None  # stands for the latest one
        self._confirmed: object = None  # the suspension that the latest grant was asked for after
        self._dropped_ms = 0.0
        self._catch_up_ms = 0
        self._next_tick = self._layout.tick_at(self.clock.now_ms())
        self._next_fill_ms = math.inf  # borrowing allows no further tick before this time
        self._filled_offset_ms = self.clock.offset_ms
        self._closed: RingIdError | None = None
        self.changed_mono = monotonic()  # when it opened, closed, or began or ceased to trust the clock
        self._is_refusing = False
        self._filled_ms = 0.0
        self._lock = new_lock()

    def _locked(self) -> Any:
        if self.ring.is_inherited:
            return new_lock()  # a thread of the parent may have held the old one
        if is_owned(self._lock):
            raise Unavailable("a signal handler asked for an ID while its thread was refilling the ring")
        return self._lock

    @property
    def is_suspended(self) -> bool:
        return self.suspension is not self._confirmed

    def suspend(self) -> None:
        """Issue nothing until the store has confirmed that no copy shares the lease. From any thread."""
        self.suspension = object()
        with suppress(Unavailable):  # if this thread holds the lock, its refill follows up
            holding(self._locked(), self._follow_clock)
        self.ring.on_low()  # the producer wakes, and finds the keeper due

    @locked
    def grant(self, window: Window, suspension: object = None) -> None:
        """`suspension` is the filler's own, as it was before the store was read for this grant."""
        self._observe()
        if suspension is not self.suspension:
            return
        self._confirmed = suspension
        now_ms = self.clock.now_ms()
        window = replace(window, start_ms=max(window.start_ms, self.floor_ms))
        # Only a node that a fence has put out of reach of its window may borrow beyond max_borrow.
        if window.start_ms > now_ms + self._borrow_ms:
            self._catch_up_ms = window.catch_up_ms
        if window.end_ms <= window.start_ms:
            return
        windows = [
            old
            for old in self._windows
            if old.end_ms + self._layout.tick_ms > now_ms
            and (old.worker, old.start_ms) != (window.worker, window.start_ms)
        ]
        del windows[MAX_WINDOWS:]  # the earliest are needed first
        windows.append(replace(window, catch_up_ms=self._catch_up_ms))
        self._windows = sorted(windows, key=lambda each: each.start_ms)

    @locked
    def forget_windows(self) -> None:
        """Issue nothing more from the windows granted so far, since another node may have them too."""
        self._drop_windows()

    def _drop_windows(self) -> None:
        if self._windows:
            self._dropped_ms = min(self.clock.now_ms(), max(window.end_ms for window in self._windows))
        self._windows = []
        self._rewind()

    @locked
    def observe_clock(self) -> None:
        self._observe()

    def _observe(self) -> None:
        if self.ring.is_copy:
            if self.ring.is_inherited:  # a child that runs its parent's loop must not renew that lease
                raise Unavailable(FORKED)
            self.suspension = object()  # before the restart too, in case an exception comes between the two
            self.ring.restart()
            self.suspend()
        self.clock.observe(on_jump=self.suspend)
        self._follow_clock()

    @locked
    def witness(self, store_ms: int, asked_mono: float) -> None:
        self._observe()
        self.clock.witness(store_ms, asked_mono, self.last_issued_ms or 0)
        self._follow_clock()

    def _follow_clock(self) -> None:
        if bool(self.clock.refusal()) != self._is_refusing:
            self._is_refusing, self.changed_mono = not self._is_refusing, self.clock.monotonic()
        if self.is_suspended:
            self._drop_windows()
        elif self.clock.offset_ms != self._filled_offset_ms or self._is_refusing:
            self._rewind()

    def _rewind(self) -> None:
        """Empty the ring, so that the ticks which nobody took from can be filled again."""
        self._next_tick = max(self._tick_of(self.ring.empty()) + 1, self._layout.tick_at(self.clock.now_ms()))
        self._filled_offset_ms = self.clock.offset_ms

    def _tick_of(self, id: int) -> int:
        return id >> self._layout.shifts["time"]  # -1 for no ID

    @locked
    def refill(self, most: int) -> int:
        """Fill up to `most` slots, and return how many."""
        if self.closed:
            return 0
        self._observe()
        self._next_fill_ms = math.inf
        filled = 0 if self._is_refusing else self._fill(min(most, self.ring.make_room()))
        if self.is_suspended:  # perhaps by a signal handler, in the middle of that
            self._drop_windows()
        return filled

    def _fill(self, room: int) -> int:
        layout, now_ms, filled = self._layout, self.clock.now_ms(), 0
        self._next_tick = max(self._next_tick, layout.tick_at(now_ms - self._age_ms), layout.first_tick)
        self.out_of_window = False
        for window in self._windows:
            first = max(self._next_tick, layout.tick_at(window.start_ms) + 1)
            last = min(layout.tick_at(window.end_ms), layout.last_tick)
            reach = layout.tick_at(self._horizon_ms(window, now_ms))
            if ticks := range(first, min(last, reach) + 1)[: room - filled]:
                self._next_tick, self._filled_ms = ticks.stop, now_ms
                stale_at_mono = (layout.start_of(first + 1) + self._age_ms - self._filled_offset_ms) / 1000
                ids = layout.ids_of(first, self._datacenter, window.worker)
                stride, pace_s = 1 << layout.shifts["time"], layout.tick_ms / 1000
                self.ring.push(ids.start, ids.step, len(ids), stale_at_mono, len(ticks), stride, pace_s)
                filled += len(ticks)
            if first + len(ticks) <= last:
                if filled < room:
                    # The horizon never moves faster than the clock, so this is not too late.
                    ahead_ms = layout.start_of(first + len(ticks)) - self._horizon_ms(window, now_ms)
                    self._next_fill_ms = now_ms + ahead_ms
                return filled
        self.out_of_window = filled < room
        return filled

    def _horizon_ms(self, window: Window, now_ms: float) -> float:
        """Above a fence the node runs ahead at half speed, until the clock has caught up."""
        lifted_ms = min((now_ms + window.catch_up_ms) / 2 + self._borrow_ms, now_ms + window.most_ahead_ms)
        return max(now_ms + self._borrow_ms, lifted_ms)

    def spans(self, now_ms: float) -> tuple[Span, ...]:
        """What could still be issued, whether or not it is in the ring yet. Changes nothing."""
        layout, spans = self._layout, []
        floor = max(self._last_tick + 1, layout.tick_at(now_ms - self._age_ms), layout.first_tick)
        for window in self._windows:
            first = max(floor, 1 + layout.tick_at(window.start_ms))
            stop = 1 + min(layout.tick_at(window.end_ms), layout.last_tick)
            if first < stop:
                spans.append(
                    Span(layout.start_of(first), layout.start_of(stop), self._horizon_ms(window, now_ms))
                )
        return tuple(spans)

    def dry_since_ms(self, now_ms: float) -> float:
        """When the windows ran out, if they have: at their end, or when borrowing took their last tick."""
        end_ms = max((window.end_ms for window in self._windows), default=self._dropped_ms)
        return end_ms if end_ms <= now_ms else self._filled_ms

    def seconds_to_next_fill(self) -> float:
        """How long until borrowing allows another tick; infinite if something else is in the way."""
        return (self._next_fill_ms - self.clock.now_ms()) / 1000

    @property
    def _last_tick(self) -> int:
        return self._tick_of(self.ring.last_id)

    @property
    def last_issued_ms(self) -> int | None:
        return None if (tick := self._last_tick) < 0 else self._layout.start_of(tick)

    @property
    def closed(self) -> RingIdError | None:
        """Why it issues no more. In a forked child, the windows and the ring's IDs are the parent's."""
        return self._closed or (Unavailable(FORKED) if self.ring.is_inherited else None)

    @property
    def is_closed(self) -> bool:
        return self.closed is not None

    @locked
    def count_issued(self) -> int:
        return self.ring.issued

    @locked
    def close(self, reason: RingIdError) -> int:
        """Issue no more, and return the last millisecond of the last tick used (0 if none was)."""
        if not self._closed:
            self._closed, self.changed_mono = reason, self.clock.monotonic()
        tick = self._tick_of(self.ring.empty())
        return 0 if tick < 0 else self._layout.start_of(tick + 1) - 1
