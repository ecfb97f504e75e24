"""`Node`: one lease, one ring, and the calls that take IDs from it."""

from collections.abc import Callable
from random import Random
from typing import Any, Unpack

from ringid._util import arrays, runs
from ringid._util.clocks import ReadClock, real_monotonic, real_wall
from ringid._util.values import SMALL_BATCH, check_count
from ringid.core.ring import Ring, TakesFromRing
from ringid.errors import ConfigError, RingIdError
from ringid.lifecycle.states import Lifecycle, Managed
from ringid.node import readings
from ringid.node.fallback import Fallback
from ringid.node.health import EmptyRing, Health
from ringid.node.session import Carryover, NodeSession, session_maker
from ringid.settings import Settings, SettingsArguments
from ringid.stores.base import Store


class Node(Managed[NodeSession], TakesFromRing, through="next_id_nowait"):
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
        self.carryover = Carryover()
        make = session_maker(self.settings, self.carryover, wall_clock, monotonic_clock, store, rng)
        self.lifecycle = Lifecycle("node", make)
        self._attach()

    def _attach(self) -> NodeSession:
        """Point the shortcuts at the latest session. Those of an earlier one give nothing, and lead here."""
        session = self.session
        self._take_one: Callable[[int | None], int | None] = session.producer.taker.take
        self._taker.attach(session.filler.ring)
        return session

    @property
    def ring(self) -> Ring:
        return self.session.filler.ring

    @property
    def store(self) -> Store:
        return self.session.store

    # Taking IDs. No ID is zero, so `or` tells an ID from None.

    def next_id_nowait(self, gene: int | None = None) -> int:
        """One ID, from any thread. Raises `Unavailable` rather than wait for the clock or the store."""
        gene = None if gene is None else self.layout.gene_of(gene)
        session = self._attach()
        if id := session.filler.ring.take(gene):
            return id
        if found := session.producer.take_now(1):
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
            session = self.lifecycle.session
            for run in () if session.keeper.is_due() else session.filler.ring.take_runs(count):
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
        fail_fast = fail_fast or bool(self.settings.fallback_tag)
        if (
            self.lifecycle.runs_elsewhere
            and sum(map(len, found := self.next_runs_nowait(count, gene))) == count
        ):
            return found
        session = await self.lifecycle.open(
            NodeSession.until_prepared if fail_fast else NodeSession.until_ready
        )
        self._attach()
        try:
            return self._add_genes(await session.producer.take(count, fail_fast), gene)
        except RingIdError as error:
            return await self._fallback_for(error, gene).take(count, error)

    async def next_array(self, count: int, gene: int | None = None) -> "arrays.IdArray":
        """Up to 100,000,000 increasing IDs as a numpy array of int64. `timeout` applies to each million."""
        return await arrays.fill_async(count, lambda part: self.next_runs(part, gene))

    def next_runs_nowait(self, count: int, gene: int | None = None) -> list[range]:
        """As many of `count` IDs as need no waiting, perhaps none. From any thread."""
        count = check_count(count)
        gene = None if gene is None else self.layout.gene_of(gene)
        producer = self.session.producer
        return [] if producer.waiters else self._add_genes(producer.take_now(count), gene)

    def _add_genes(self, found: list[range], gene: int | None) -> list[range]:
        if gene is not None:
            return runs.with_gene(found, gene)
        bits = self.layout.bits["gene"]
        return list(runs.with_spread_genes(found, bits, self.session.rng)) if bits else found

    def _fallback_for(self, error: RingIdError, gene: int | None) -> Fallback:
        """The fallback, if it may stand in for `error`. A node that is merely busy does not use it."""
        fallback = self.session.fallback
        if not fallback or self.health().state in ("ready", "degraded", "closed"):
            raise error
        if gene is not None:
            raise type(error)(f"{error}; fallback IDs cannot carry a gene")
        return fallback

    async def start(self, *, wait: bool = True) -> None:
        """Open the node. With `wait=False` it goes on trying for a lease in the background."""
        await self.lifecycle.start(NodeSession.until_ready if wait else NodeSession.until_prepared)

    # Looking at it.

    def health(self) -> Health:
        """The node's state, its cause, since when, and how long it can serve without the store."""
        return self.session.health()

    def trouble(self) -> RingIdError | None:
        """Why the node cannot issue snowflake IDs now, or None if it can or is merely busy."""
        return self.session.trouble()

    def fatal_error(self) -> ConfigError | None:
        """A fault in the settings that no retry will mend."""
        health = self.health()
        return ConfigError(*health.shortage.args) if health.if_empty is EmptyRing.FATAL else None

    def known_failure(self) -> RingIdError | None:
        """The error that a call would get after its wait, when the store has already said no."""
        health = self.health()
        return (
            health.cause if health.if_empty is EmptyRing.REFUSED and not self.settings.fallback_tag else None
        )

    def status(self) -> dict[str, Any]:
        """The node's state and counters, as plain values. It does no I/O."""
        parts = self.session
        return readings.status(self.settings, parts.filler, parts.keeper, parts.fallback, parts.producer)
