"""The task that keeps the ring full, and the queue of callers who found it empty."""

import asyncio
import math
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

from ringid._util.background import SafeLog, keep_running
from ringid._util.deadline_clock import running_timeout
from ringid._util.sleep import Sleeper
from ringid.core.filler import Filler
from ringid.core.ring import Taker
from ringid.errors import RingIdError, Unavailable
from ringid.node.health import EmptyRing, Health
from ringid.node.keeper import Keeper
from ringid.settings import Settings

log = SafeLog()

POLL_S = 0.48  # between turns, while callers wait or the wall clock has to be watched
SPARE_S = 0.25  # an idle ring is refilled when it has this much time left
HURRY_BELOW = 512  # with fewer ticks than this in the ring and its windows, a renewal is brought forward
MIN_SLEEP_S = 0.001  # uvloop returns at once from shorter sleeps, which would spin
INLINE_SLOTS = 32  # a caller that refills pays only for this many
MAX_WAITERS = 100_000


@dataclass(eq=False)
class _Waiter:
    missing: int
    runs: list[range]
    done: asyncio.Future[None]
    fails_fast: bool


def _gives_up(health: Health, fails_fast: bool) -> bool:
    return health.if_empty in (EmptyRing.BLOCKED, EmptyRing.FATAL) or (
        fails_fast and health.if_empty is EmptyRing.REFUSED
    )


class Producer:
    def __init__(
        self, settings: Settings, filler: Filler, keeper: Keeper, health: Callable[[], Health]
    ) -> None:
        self.waiters: deque[_Waiter] = deque()
        self.waits = 0
        self._watchers: list[Sleeper] = []
        self._settings = settings
        self._filler = filler
        self._keeper = keeper
        self._health = health
        self._low_level = math.ceil(settings.ring_size * settings.refill_below)
        self._tick_s = settings.layout.tick_ms / 1000
        self.taker = Taker()  # for coroutines: it gives nothing while the renewal needs a turn on the loop
        self._sleeper = Sleeper()
        self.wake_here = self._sleeper.wake
        self._loop: asyncio.AbstractEventLoop | None = None
        self._is_woken = False
        filler.ring.on_low = self.wake

    def move_here(self) -> None:
        """Whoever waits on an earlier loop is left to time out, if that ever runs again."""
        self._loop, self._is_woken = asyncio.get_running_loop(), False
        self.waiters, self._watchers = deque(), []

    async def run(self) -> None:
        await keep_running(self._produce, "the producer")

    async def _produce(self) -> None:
        while True:
            try:
                pause_s = self._turn()
            except Exception as error:
                self.fail_waiters(Unavailable(f"the producer failed: {error!r}"))
                raise
            finally:
                self.wake_watchers()
            await self._sleeper.sleep(pause_s)

    async def next_turn(self, most_s: float) -> None:
        """Wait until the producer has had a turn, as callers of `start` do."""
        (watchers := self._watchers).append(watcher := Sleeper())
        try:
            await watcher.sleep(most_s)
        finally:
            watchers.remove(watcher)

    def wake_watchers(self) -> None:
        for watcher in self._watchers:
            watcher.wake()

    def _turn(self) -> float:
        filler, ring = self._filler, self._filler.ring
        self._is_woken = False
        while filler.refill(ring.size) | self._serve_waiters():  # not `or`: both must run
            if not self.waiters:
                break
        while filler.clock.notices:
            log.log(*filler.clock.notices.popleft())
        ring.call_when_below(self._low_level)
        self._may_pass_renewal()
        if (
            filler.clock.wants_witness
            or self._keeper.is_due()
            or (filler.out_of_window and ring.level < min(self._low_level, HURRY_BELOW))
        ):
            self._keeper.hurry()
        if not self.waiters:
            lasts_s = (ring.level - 1) * self._tick_s - SPARE_S
            return POLL_S if self._settings.on_clock_step == "refuse" else max(POLL_S, lasts_s)
        if _gives_up(health := self._health(), True):
            self.fail_waiters(health.shortage, lambda waiter: _gives_up(health, waiter.fails_fast))
        return max(MIN_SLEEP_S, min(POLL_S, filler.seconds_to_next_fill()))

    def _may_pass_renewal(self) -> bool:
        """False while a renewal is due, which a tight loop would starve. Else the taker may go on."""
        if self._keeper.is_due():
            return False
        self.taker.attach(self._filler.ring, self._keeper.due_mono)
        return True

    def _serve_waiters(self) -> bool:
        """Serve in order of arrival. True if any ID was taken, which made room for another refill."""
        took = False
        while self.waiters:
            waiter = self.waiters[0]
            if not waiter.done.done():
                runs = self._filler.ring.take_runs(waiter.missing)
                waiter.runs += runs
                waiter.missing -= sum(map(len, runs))
                took |= bool(runs)
                if waiter.missing:
                    break
                waiter.done.set_result(None)
            self.waiters.popleft()
        return took

    def fail_waiters(self, error: RingIdError, which: Callable[[_Waiter], bool] = lambda _: True) -> None:
        for waiter in self.waiters:
            if not waiter.done.done() and which(waiter):
                waiter.done.set_exception(type(error)(*error.args))
        self.waiters = deque(waiter for waiter in self.waiters if not waiter.done.done())

    def wake(self) -> None:
        """From any thread."""
        if self._loop and not self._is_woken:
            self._is_woken = True
            with suppress(RuntimeError):  # the loop is closed, and the window held is all there will be
                self._loop.call_soon_threadsafe(self._sleeper.wake)

    def take_now(self, count: int) -> list[range]:
        """Up to `count` IDs, refilling from the windows held, since the loop may be blocked. Any thread."""
        runs = self._filler.ring.take_runs(count)
        count -= sum(map(len, runs))
        while count:
            filled = self._filler.refill(INLINE_SLOTS)
            more = self._filler.ring.take_runs(count)
            runs += more
            count -= sum(map(len, more))
            if filled == INLINE_SLOTS or self._filler.out_of_window or self._filler.clock.notices:
                self.wake()
            if not filled and not more:
                break
        return runs

    async def take(self, count: int, fails_fast: bool) -> list[range]:
        """Exactly `count` IDs, behind the callers who are already waiting."""
        self._check_reachable(count)
        if not self._may_pass_renewal():
            self.wake()
            await asyncio.sleep(0)
        runs = [] if self.waiters else self.take_now(count)
        if missing := count - sum(map(len, runs)):
            await self._wait(missing, runs, fails_fast)
        return runs

    def _check_reachable(self, count: int) -> None:
        """A batch that is bound to time out would hold up every caller behind it until then."""
        settings, filler = self._settings, self._filler
        per_ms = (1 << settings.layout.bits["sequence"]) / settings.layout.tick_ms
        if count <= per_ms * settings.timeout * 1000:
            return
        now_ms = filler.clock.now_ms()
        reach_ms = max(
            [now_ms + settings.max_borrow * 1000, *(span.reach_ms for span in filler.spans(now_ms))]
        )
        from_ms = max(now_ms - settings.max_age * 1000, filler.last_issued_ms or 0)
        most = int(
            per_ms * (max(0, reach_ms - from_ms) + settings.timeout * 1000 + 2 * settings.layout.tick_ms)
        )
        if count > most:
            raise Unavailable(
                f"{count:,} IDs cannot be issued within {settings.timeout:g} s, even as far ahead as "
                f"max_borrow allows; the layout gives a node {per_ms * 1000:,.0f} a second: "
                "ask for fewer, or raise timeout"
            )

    async def _wait(self, missing: int, runs: list[range], fails_fast: bool) -> None:
        if _gives_up(health := self._health(), fails_fast):
            raise health.shortage
        if len(self.waiters) >= MAX_WAITERS:
            raise Unavailable(f"{MAX_WAITERS:,} calls are already waiting: {health.shortage}")
        waiter = _Waiter(missing, runs, asyncio.get_running_loop().create_future(), fails_fast)
        self.waiters.append(waiter)
        self.waits += 1
        self._sleeper.wake()
        try:
            async with running_timeout(self._settings.timeout):
                await waiter.done
        except TimeoutError:
            # A busy loop may have given the producer no turn. Those who came earlier have left by now.
            runs += (last := self.take_now(waiter.missing))
            if sum(map(len, last)) < waiter.missing:
                raise Unavailable(
                    f"waited {self._settings.timeout:g} s for IDs: {self._health().shortage}"
                ) from None
