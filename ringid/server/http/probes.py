"""Asks the store and the database on behalf of the status page and the readiness check.

However many requests arrive, each probe has one asking in flight, and its answer is reused for a while.
"""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import TYPE_CHECKING, Any, Generic, TypeVar

from ringid import admin
from ringid._util.values import MAX_ID
from ringid.errors import RingIdError, Unavailable
from ringid.server.service import Service

if TYPE_CHECKING:
    from ringid.counters.counter import Counter

REUSE_S = 1.0
PATIENCE_S = 2.0
GLANCE_S = 0.25
MAX_RETRIES = 100  # failing counters, at each reading
FAILING = ("degraded", "unavailable")

_Answer = TypeVar("_Answer")


class CachedProbe(Generic[_Answer]):
    def __init__(self, whom: str, ask: Callable[[], Awaitable[_Answer]]) -> None:
        self._whom, self._ask = whom, ask
        self._asking: asyncio.Task[_Answer | RingIdError] | None = None
        self._earlier: asyncio.Task[_Answer | RingIdError] | None = None  # the asking before, if it is recent
        self._asked_mono = self._answered_mono = 0.0

    async def answer(self) -> _Answer | RingIdError:
        return await self._result(self._ask_if_stale(), PATIENCE_S)

    async def glance(self) -> _Answer | RingIdError:
        """For a page that keeps asking, and must keep its pace while an answer is slow or never comes."""
        asking = self._ask_if_stale()
        patience_s = self._asked_mono + PATIENCE_S - _now_mono()
        if (earlier := self._earlier) and patience_s > 0 and not asking.done():
            await asyncio.wait([asking], timeout=GLANCE_S)
            return await self._result(asking if asking.done() else earlier, 0)
        return await self._result(asking, patience_s)

    def _ask_if_stale(self) -> "asyncio.Task[_Answer | RingIdError]":
        age_s = _now_mono() - self._answered_mono
        if not self._asking or (self._asking.done() and age_s >= REUSE_S):
            self._earlier = self._asking if age_s < REUSE_S + PATIENCE_S else None
            self._asking, self._asked_mono = asyncio.create_task(self._run()), _now_mono()
        return self._asking

    async def _result(
        self, asking: "asyncio.Task[_Answer | RingIdError]", patience_s: float
    ) -> _Answer | RingIdError:
        if not asking.done() and patience_s > 0:
            await asyncio.wait([asking], timeout=patience_s)
        if not asking.done() or asking.cancelled():
            return Unavailable(f"{self._whom} has not answered within {PATIENCE_S:g} s")
        return asking.result()

    async def _run(self) -> _Answer | RingIdError:
        try:
            return await self._ask()
        except RingIdError as error:
            return error
        finally:
            self._answered_mono = _now_mono()

    async def close(self) -> None:
        if self._asking and self._asking.cancel():
            await asyncio.wait([self._asking])


def _now_mono() -> float:
    return asyncio.get_running_loop().time()


class Probes:
    def __init__(self, service: Service) -> None:
        self._service = service
        self.leases = CachedProbe("the store", self._read_leases)
        self.counters = CachedProbe("the database", self._read_counters)
        self.supply = CachedProbe("the database", self._try_counters)
        self._looking_up = asyncio.Lock()
        self._last_seen: set[str] = set()  # the table's tags, when it last had any

    async def trouble(self) -> str | None:
        """Why no ID can be issued now, or None if one can. With a node, that is about the node."""
        if node := self._service.node:
            return None if (health := node.health()).is_ready else str(health.cause)
        failure = await self.supply.answer()
        return None if failure is None else str(failure)

    async def issuer(self, id: int) -> str:
        """A sentence on who issued it. The store is asked about one ID at a time."""
        settings = self._service.settings
        try:
            async with (
                asyncio.timeout(PATIENCE_S),
                self._looking_up,
                admin.open_timed_store(settings) as timed,
            ):
                return str((await admin.find_issuer(timed, settings, id))["answer"])
        except TimeoutError:
            return f"who issued it is not known: the store has not answered within {PATIENCE_S:g} s"
        except RingIdError as error:
            return f"who issued it is not known: {error}"

    async def _read_leases(self) -> dict[str, Any]:
        settings = self._service.settings
        async with admin.open_timed_store(settings) as timed:  # not the node's, whose renewals must not queue
            return admin.report(settings, timed.store.name, await timed.look())

    async def _read_counters(self) -> "tuple[dict[str, Counter], set[str]]":
        """The table by tag, and the tags that have gone from it."""
        segments, fallback_tag = self._service.need_segments(), self._service.settings.fallback_tag
        states = {held["tag"]: held["state"] for held in await self._service.held()}
        rows = await segments.counters()
        await asyncio.sleep(0)  # with many tags, that was a long turn
        stored = {row.tag: row for row in rows}
        self._last_seen = set(stored) or self._last_seen
        # A fault that needs a person is tried again only for a caller, so it would be shown after its end.
        with suppress(TimeoutError):
            async with asyncio.timeout(GLANCE_S / 2):
                for tag in [tag for tag in stored if states.get(tag) in FAILING][:MAX_RETRIES]:
                    with suppress(RingIdError):
                        await segments.warm(tag)
        return stored, {*states, *filter(None, [fallback_tag]), *self._last_seen} - stored.keys()

    async def _try_counters(self) -> None:
        """Only a tag that is in use is fetched, so that a health check leaves no gap in any other."""
        segments, status = self._service.need_segments(), await self._service.held()
        if any(held["left"] for held in status):
            return
        usable = {row.tag for row in await segments.counters() if row.max_id != MAX_ID and row.step}
        if not usable:
            raise Unavailable("no counter has IDs left: make one with `ringid segment create`")
        if in_use := usable.intersection(held["tag"] for held in status):
            await segments.warm(min(in_use))

    async def close(self) -> None:
        await asyncio.gather(self.leases.close(), self.counters.close(), self.supply.close())
