"""`Node`: one lease, one ring, and the calls that take IDs from it."""

import asyncio
import os
from collections.abc import Callable
from contextlib import suppress
from random import Random
from typing import Any, Self, Unpack

from ringid._util import arrays, runs
from ringid._util.background import SafeLog
from ringid._util.clocks import ReadClock, real_monotonic, real_wall
from ringid._util.values import SMALL_BATCH, check_count
from ringid.core.filler import FORKED, Filler
from ringid.core.lease import Applicant
from ringid.core.ring import TakesFromRing
from ringid.errors import ConfigError, InvalidRequest, RingIdError, Unavailable
from ringid.lifecycle import forks
from ringid.node import readings
from ringid.node.fallback import Fallback
from ringid.node.health import EmptyRing, Health, assess
from ringid.node.keeper import Keeper, shortest_safe_lease
from ringid.node.producer import MIN_SLEEP_S, Producer
from ringid.settings import Settings, SettingsArguments
from ringid.stores import open_store
from ringid.stores.base import Store

log = SafeLog()


class Node(TakesFromRing, through="next_id_nowait"):
    """Issues IDs in this process: `async with Node("redis://localhost") as node`.

    An awaited call opens a node that was never opened, or that a forked child has inherited.
    `settings` are those of `Settings`. The clocks (in seconds), `store` and `rng` are for tests.
    """

    def __init__(
        self,
        url: str | None = None,
        *,
        wall_clock: ReadClock = real_wall,
        monotonic_clock: ReadClock = real_monotonic,
        store: Store | None = None,
        rng: Random | None = None,
        **settings: Unpack[SettingsArguments],
    ) -> None:
        super().__init__()
        self.settings = Settings.load(url, **settings)
        self.layout = self.settings.layout
        if self.layout.bits["datacenter"] and self.settings.datacenter is None:
            most = 2 ** self.layout.bits["datacenter"] - 1
            raise ConfigError(f"this layout has a datacenter field: set datacenter, from 0 to {most}")
        self._is_plain = not self.layout.bits["gene"]
        self.store = store or open_store(self.settings, wall_clock)
        self._wall, self._monotonic = wall_clock, monotonic_clock
        self._rng = rng or Random()
        self._has_own_store = store is None
        self._opens_on_use = True
        self._owes_wait = False  # a call has opened it, so calls wait as `start` does until it is ready
        self._pid = os.getpid()
        self._tasks: list[asyncio.Task[None]] = []
        self._is_starting = False
        self._closing: asyncio.Task[None] | None = None
        self.starts_short = False  # whether the next opening asks for short checkpoints at first
        self.floor_ms = 0  # the next opening issues only above this time
        self._assemble(None)
        self._filler.close(Unavailable("the node is not open: use `async with`, or await start()"))
        forks.watch(self)

    def _assemble(self, earlier: Applicant | None) -> None:
        tag = self.settings.fallback_tag
        self._fallback = Fallback(self.settings, tag) if tag else None
        self._filler = Filler(self.settings, self._wall, self._monotonic, self._rng, self.floor_ms)
        self._keeper = Keeper(
            self.settings, self.store, self._filler, self._rng, earlier, starts_short=self.starts_short
        )
        self._producer = Producer(self.settings, self._filler, self._keeper, self.health)
        self._ring = self._filler.ring
        self._take_one: Callable[[int | None], int | None] = self._producer.take_one
        self._taker.attach(self._ring)

    @property
    def filler(self) -> Filler:
        """The current opening's, for the blocking classes."""
        return self._filler

    # Taking IDs. No ID is zero, so `or` tells an ID from None.

    def next_id_nowait(self, gene: int | None = None) -> int:
        """One ID, from any thread. Raises `Unavailable` rather than wait for the clock or the store."""
        gene = None if gene is None else self.layout.gene_of(gene)
        if id := self._ring.take(gene):
            return id
        if found := self._producer.take_now(1):
            return self._add_genes(found, gene)[0][0]
        error = self.health().shortage
        return self._fallback_for(error, gene).take_now(error)

    async def next_id(self, gene: int | None = None) -> int:
        """One ID. With `gene`, its low bits equal that key's."""
        return self._take_one(gene) or (await self.next_runs(1, gene))[0][0]

    async def next_ids(self, count: int, gene: int | None = None) -> list[int]:
        """`count` increasing IDs, at most 10,000,000."""
        ids: list[int] = []
        if gene is None and self._is_plain and type(count) is int and 0 < count <= SMALL_BATCH:
            for run in () if self._keeper.is_due() else self._ring.take_runs(count):
                ids += run
            if len(ids) == count:
                return ids
            count -= len(ids)
        return runs.flatten(await self.next_runs(count, gene), ids)

    async def next_runs(self, count: int, gene: int | None = None, *, fail_fast: bool = False) -> list[range]:
        """The same as `next_ids`, as ranges, which cost almost nothing per ID.

        With `fail_fast`, a node without a lease raises once the store refuses one, and not at `timeout`.
        """
        count = check_count(count)
        gene = None if gene is None else self.layout.gene_of(gene)
        fail_fast = fail_fast or bool(self._fallback)
        await self._run_here()
        if self._owes_wait and not fail_fast:
            await self._until_ready(lambda: self._owes_wait)  # once one call is through, the rest queue
            self._owes_wait = False
        try:
            return self._add_genes(await self._producer.take(count, fail_fast), gene)
        except RingIdError as error:
            return await self._fallback_for(error, gene).take(count, error)

    async def next_array(self, count: int, gene: int | None = None) -> "arrays.IdArray":
        """Up to 100,000,000 increasing IDs as a numpy array of int64. `timeout` applies to each million."""
        return await arrays.fill_async(count, lambda part: self.next_runs(part, gene))

    def next_runs_nowait(self, count: int, gene: int | None = None) -> list[range]:
        """As many of `count` IDs as need no waiting, perhaps none. From any thread."""
        count = check_count(count)
        gene = None if gene is None else self.layout.gene_of(gene)
        return [] if self._producer.waiters else self._add_genes(self._producer.take_now(count), gene)

    def _add_genes(self, found: list[range], gene: int | None) -> list[range]:
        if gene is not None:
            return runs.with_gene(found, gene)
        bits = self.layout.bits["gene"]
        return list(runs.with_spread_genes(found, bits, self._rng)) if bits else found

    def _fallback_for(self, error: RingIdError, gene: int | None) -> Fallback:
        """The fallback, if it may stand in for `error`. A node that is merely busy does not use it."""
        if not self._fallback or self.health().state in ("ready", "degraded", "closed"):
            raise error
        if gene is not None:
            raise type(error)(f"{error}; fallback IDs cannot carry a gene")
        return self._fallback

    # Opening and closing.

    async def start(self, *, wait: bool = True) -> None:
        """Open the node. With `wait=False` it goes on trying for a lease in the background."""
        await self._follow_process_and_loop()
        if self._closing or (self._is_starting and self._filler.is_closed):
            raise InvalidRequest("the node has not finished closing")
        if self._tasks:
            return await self._until_ready() if wait else None
        if self._ring.is_inherited:
            if not self._has_own_store:
                raise Unavailable(FORKED)
            self.store, self._rng = open_store(self.settings, self._wall), Random()
        self.layout.check_issuable(self._wall() * 1000)
        self._assemble(self._keeper.me)
        if self.settings.lease < (shortest := shortest_safe_lease(self.settings)):
            log.warning(
                "a lease of %g s is too short for the fence's margin and a max_skew of %g s, so calls "
                "may have to wait: raise it to %.3g s or lower max_skew",
                *(self.settings.lease, self.settings.max_skew, shortest),
            )
        self._tasks = [asyncio.create_task(self._producer.run())]
        self._is_starting, self._opens_on_use = True, False
        try:
            if self._fallback:
                self._tasks.append(asyncio.create_task(self._fallback.attend(self.trouble)))
                await self._fallback.start()  # first, or the namespace would record a mistyped tag for good
            if not self._filler.is_closed:
                self._tasks.append(asyncio.create_task(self._keeper.run()))
            await asyncio.sleep(0)
            if wait:
                await self._until_ready()
        except BaseException:
            await self._stop()
            raise
        finally:
            self._is_starting = False

    async def _run_here(self) -> None:
        """Make sure that the background tasks run, unless the node was closed."""
        await self._follow_process_and_loop()
        if self._opens_on_use:
            self._owes_wait = True
            try:
                await self.start(wait=False)
            except BaseException:
                self._opens_on_use = True
                raise

    async def _follow_process_and_loop(self) -> None:
        """The lease outlives the loop that took it, so the tasks go on in the next `asyncio.run`."""
        self._after_fork()  # in case of a fork that ran no hooks
        if self._tasks and self._tasks[0].get_loop().is_closed():
            self._producer.waiters.clear()
            self._closing, self._is_starting = None, False
            jobs = [self._producer.run(), self._renew_on_a_new_connection()]
            jobs += [self._fallback.attend(self.trouble)] if self._fallback else []
            self._tasks = list(map(asyncio.create_task, jobs))
            await asyncio.sleep(0)

    async def _renew_on_a_new_connection(self) -> None:
        with suppress(RuntimeError):  # the old one cannot say goodbye without its loop
            await self.store.close()
        await self._keeper.run()

    async def _until_ready(self, is_needed: Callable[[], bool] = lambda: True) -> None:
        loop, keeper = asyncio.get_running_loop(), self._keeper
        timeout_s = self.settings.timeout
        began, began_mono = loop.time(), self._monotonic()
        floor_s = min((self.floor_ms - self._filler.clock.now_ms()) / 1000, self.settings.lease)
        while is_needed() and not (self._ring.level and keeper.has_headroom):
            if (health := self.health()).if_empty is EmptyRing.FATAL or health.state == "closed":
                raise health.shortage
            imposed_s = max(0.0, keeper.expected_by_mono - began_mono, floor_s)
            left_s = began + timeout_s + imposed_s - loop.time()
            if left_s <= 0 or keeper.has_rival:
                if self._fallback or self._ring.level:
                    return
                raise health.shortage
            await self._producer.next_turn(max(MIN_SLEEP_S, min(left_s, self._filler.seconds_to_next_fill())))
            self._filler.refill(self._ring.size)

    async def close(self) -> None:
        """Stop issuing and give the worker ID back."""
        await self._follow_process_and_loop()
        self._opens_on_use = self._owes_wait = False
        await self._stop()

    async def _stop(self) -> None:
        used_until_ms = self._filler.close(Unavailable("the node is closed"))
        if not self._ring.is_inherited:
            self.floor_ms = max(self.floor_ms, used_until_ms)
        if self._tasks:
            self._closing = self._closing or asyncio.create_task(self._wind_down(used_until_ms))
            await asyncio.shield(self._closing)

    async def _wind_down(self, used_until_ms: int) -> None:
        try:
            self._producer.fail_waiters(self.health().shortage)
            self._producer.wake_watchers()
            for task in self._tasks:
                task.cancel()
            await asyncio.wait(self._tasks)
            await self._keeper.release(used_until_ms)
            if self._fallback:
                await self._fallback.close()
        finally:
            self._tasks, self._closing = [], None

    async def __aenter__(self) -> Self:
        await self.start()
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    def _after_fork(self) -> None:
        if not self._ring.is_inherited or self._pid == os.getpid():
            return
        self._filler.abandon()
        self._producer.waiters.clear()
        forks.keep_alive(vars(self).copy())
        self._opens_on_use |= bool(self._tasks) and not self._closing
        self._tasks, self._closing, self._is_starting, self._pid = [], None, False, os.getpid()

    # Looking at it.

    def health(self) -> Health:
        """The node's state, its cause, since when, and how long it can serve without the store."""
        return assess(readings.snapshot(self.settings, self._filler, self._keeper, self._fallback))

    def trouble(self) -> RingIdError | None:
        """Why the node cannot issue snowflake IDs now, or None if it can or is merely busy."""
        return None if (health := self.health()).if_empty is EmptyRing.SERVED else health.cause

    def fatal_error(self) -> ConfigError | None:
        """A fault in the settings that no retry will mend."""
        health = self.health()
        return ConfigError(*health.shortage.args) if health.if_empty is EmptyRing.FATAL else None

    def known_failure(self) -> RingIdError | None:
        """The error that a call would get after its wait, when the store has already said no."""
        health = self.health()
        return health.cause if health.if_empty is EmptyRing.REFUSED and not self._fallback else None

    def status(self) -> dict[str, Any]:
        """The node's state and counters, as plain values. It does no I/O."""
        return readings.status(self.settings, self._filler, self._keeper, self._fallback, self._producer)
