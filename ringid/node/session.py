"""What a `Node` owns while it is open, and what it keeps from one opening to the next."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from random import Random

from ringid._util.background import SafeLog
from ringid._util.clocks import ReadClock
from ringid._util.deadline_clock import DeadlineClock
from ringid.core.filler import FORKED, Filler
from ringid.core.lease import Applicant
from ringid.errors import RingIdError, Unavailable
from ringid.lifecycle import process
from ringid.node import readings
from ringid.node.fallback import Fallback, open_counter
from ringid.node.health import EmptyRing, Health, assess
from ringid.node.keeper import Keeper, shortest_safe_lease
from ringid.node.producer import MIN_SLEEP_S, Producer
from ringid.settings import Settings
from ringid.stores import open_store
from ringid.stores.base import Store

log = SafeLog()


@dataclass
class Carryover:
    floor_ms: int = 0  # the next session issues only above this time
    applicant: Applicant | None = None  # what the last one learnt of the namespace
    starts_short: bool = False  # whether to ask for short checkpoints at first
    store_loop: asyncio.AbstractEventLoop | None = None  # any connection of the store belongs to it


class NodeSession:
    def __init__(
        self,
        settings: Settings,
        store: Store,
        filler: Filler,
        rng: Random,
        fallback: Fallback | None,
        carryover: Carryover,
    ) -> None:
        self.settings, self.store, self.filler = settings, store, filler
        self.rng, self.fallback = rng, fallback
        self.keeper = Keeper(
            settings, store, filler, rng, carryover.applicant, starts_short=carryover.starts_short
        )
        self.producer = Producer(settings, filler, self.keeper, self.health)
        self.keeper.on_change = self._lease_changed
        self.tasks: list[asyncio.Task[None]] = []
        self._carryover = carryover
        self._is_prepared = not fallback
        self._has_been_ready = False
        self._used_until_ms = 0

    def health(self) -> Health:
        return assess(readings.snapshot(self.settings, self.filler, self.keeper, self.fallback))

    def trouble(self) -> RingIdError | None:
        return None if (health := self.health()).if_empty is EmptyRing.SERVED else health.cause

    def _lease_changed(self) -> None:
        self._carryover.applicant = self.keeper.me
        self.producer.wake_here()

    def run_here(self) -> None:
        if not self.tasks and self.settings.lease < (shortest := shortest_safe_lease(self.settings)):
            log.warning(
                "a lease of %g s is too short for the fence's margin and a max_skew of %g s, so calls "
                "may have to wait: raise it to %.3g s or lower max_skew",
                *(self.settings.lease, self.settings.max_skew, shortest),
            )
        for task in self.tasks:
            with suppress(RuntimeError):  # its loop is closed
                task.cancel()
        self.producer.move_here()
        jobs = [self.producer.run(), self._keep_lease()]
        jobs += [self.fallback.attend(self.trouble)] if self.fallback else []
        self.tasks = list(map(asyncio.create_task, jobs))

    async def _bring_store_here(self) -> None:
        loop = asyncio.get_running_loop()
        if self._carryover.store_loop not in (None, loop):
            with suppress(RuntimeError):  # a connection cannot say goodbye without its loop
                await self.store.close()
        self._carryover.store_loop = loop

    async def _keep_lease(self) -> None:
        await self._bring_store_here()
        if self.fallback and not self._is_prepared:
            try:
                await self.fallback.start()  # first, or the namespace would record a mistyped tag for good
                self._is_prepared = True
            except RingIdError as error:
                self.filler.close(error)
            self.producer.wake_watchers()
        await self.keeper.run()

    async def until_prepared(self) -> None:
        """Wait until the fallback counter, if there is one, has been looked up."""
        self.settings.layout.check_issuable(self.filler.clock.now_ms())
        await asyncio.sleep(0)
        while not self._is_prepared:
            if self.filler.closed:
                raise self.health().shortage
            await self.producer.next_turn(self.settings.timeout)

    async def until_ready(self) -> None:
        """Wait for the first IDs: for `timeout`, and for as long as the lease rule makes the node wait."""
        await self.until_prepared()
        clock, filler, keeper = DeadlineClock(self.settings.timeout), self.filler, self.keeper
        began, began_mono = clock.now(), filler.clock.monotonic()
        floor_s = min((filler.floor_ms - filler.clock.now_ms()) / 1000, self.settings.lease)
        while not (self._has_been_ready or (filler.ring.level and keeper.has_headroom)):
            if (health := self.health()).if_empty is EmptyRing.FATAL or health.state == "closed":
                raise health.shortage
            imposed_s = max(0.0, keeper.expected_by_mono - began_mono, floor_s)
            left_s = began + self.settings.timeout + imposed_s - clock.now()
            if left_s <= 0 or keeper.has_rival:
                if self.fallback or filler.ring.level:
                    return
                raise health.shortage
            await self.producer.next_turn(
                max(MIN_SLEEP_S, min(left_s, clock.tick_s, filler.seconds_to_next_fill()))
            )
            filler.refill(filler.ring.size)
        self._has_been_ready = True  # once one call is through, the rest queue

    def stop(self, reason: Unavailable) -> None:
        self._used_until_ms = self.filler.close(reason)
        self._carryover.floor_ms = max(self._carryover.floor_ms, self._used_until_ms)

    async def close(self) -> None:
        self.producer.fail_waiters(self.health().shortage)
        self.producer.wake_watchers()
        for task in self.tasks:
            task.cancel()
        await asyncio.wait(self.tasks)
        await self._bring_store_here()  # the keeper's task may have been cancelled before it got that far
        await self.keeper.release(self._used_until_ms)
        self._carryover.applicant = self.keeper.me
        if self.fallback:
            await self.fallback.close()


def session_maker(
    settings: Settings,
    carryover: Carryover,
    wall: ReadClock,
    monotonic: ReadClock,
    given_store: Store | None,
    given_rng: Random | None,
) -> Callable[[], NodeSession]:
    """The sessions of one process share a store. A forked child opens its own."""
    made_in = process.current()
    store, rng = given_store or open_store(settings, wall), given_rng or Random()
    counter = open_counter(settings) if settings.fallback_tag else None

    def make() -> NodeSession:
        nonlocal made_in, store, rng
        if made_in.is_forked:
            if given_store:
                raise Unavailable(FORKED)
            store, rng, made_in = open_store(settings, wall), Random(), process.current()
        filler = Filler(settings, wall, monotonic, rng, carryover.floor_ms)
        return NodeSession(
            settings, store, filler, rng, Fallback(settings, counter) if counter else None, carryover
        )

    return make
