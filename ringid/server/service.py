"""What a server offers, whatever the protocol: a node, segment counters, or both, behind tokens."""

import asyncio
import ssl
from collections import Counter
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from ringid._util import values
from ringid._util.background import SafeLog
from ringid._util.clocks import real_monotonic
from ringid._util.values import show
from ringid.errors import BY_CODE, ConfigError, InvalidRequest, RingIdError, Unauthorized, Unavailable
from ringid.node import Node
from ringid.node.health import EmptyRing
from ringid.server.access import Permit, Tokens
from ringid.server.warnings import Warnings
from ringid.settings import Settings

if TYPE_CHECKING:
    from ringid.counters import Segments

log = SafeLog()

IDLE_TIMEOUT_S = 300
ROUND_S = 0.02  # the large requests that are waiting share so much of the node's IDs, again and again
SMALLEST_PART = 64
LONGEST_S = 30  # for a large request, unless `timeout` is longer: its caller may have left by then
TAGS_PER_TURN = 500


def read_number(name: str, given: object) -> int:
    try:
        return values.read_int(given)
    except ValueError as error:
        raise InvalidRequest(f"{name} is {show(given)}: expected {error}") from None


@dataclass(frozen=True)
class Limits:
    """For each listener."""

    max_connections: int = 16_384
    idle_timeout_s: float | None = None  # None leaves it to the protocol
    request_timeout_s: float = 10  # from a request's first byte to its last


@dataclass
class Service:
    settings: Settings
    node: Node | None = None
    segments: "Segments | None" = None
    tokens: Tokens = field(default_factory=Tokens)
    tls: ssl.SSLContext | None = None
    no_auth: bool = False  # the operator means it to be open, to other hosts and to web pages
    has_chosen_layout: bool = False  # even if that is the default one
    limits: Limits = field(default_factory=Limits)
    errors: Counter[str] = field(default_factory=Counter)  # error replies, by class
    warnings: Warnings = field(default_factory=Warnings)
    _sharers: int = 0  # requests that are being taken in parts
    _gathering: asyncio.Lock = field(default_factory=asyncio.Lock)

    def admit(self, permit: Permit, gene: object, tag: object) -> tuple[int | None, str | None]:
        """Check a request's gene and tag as they came off the wire, and return them clean."""
        if tag is not None and not isinstance(tag, str):
            raise InvalidRequest(f"tag is {show(tag)}: expected text")
        permit.check(tag)
        if gene is None:
            return None, tag
        if tag is not None:
            raise InvalidRequest("a counter's IDs cannot carry a gene: give gene or tag, not both")
        return read_number("gene", gene), None

    def need_node(self) -> Node:
        if self.node is None:
            raise InvalidRequest("this server has only segment counters: give a tag")
        return self.node

    def need_segments(self) -> "Segments":
        if self.segments is None:
            raise InvalidRequest("this server has no segment counters: start it with --segments-url")
        return self.segments

    def runs_now(self, count: int, gene: int | None, tag: str | None) -> list[range]:
        """As many of `count` IDs as need no waiting."""
        if tag is None:
            return self.need_node().next_runs_nowait(count, gene)
        try:
            ids = [self.need_segments().next_id_nowait(tag)] if count == 1 else []
        except Unavailable:
            return []
        return [range(id, id + 1) for id in ids]

    async def runs(
        self, count: int, gene: int | None, tag: str | None, in_order: asyncio.Lock | None = None
    ) -> list[range]:
        """The node serves its callers in order of arrival, so a large request queues for one part at a time.

        No call passes an earlier one that has the same `in_order`.
        """
        if tag is not None:
            return await self.need_segments().next_runs(tag, count)
        settings, runs = self.need_node().settings, []
        per_s = 1000 * 2 ** settings.layout.bits["sequence"] / settings.layout.tick_ms
        give_up = real_monotonic() + (longest_s := max(LONGEST_S, settings.timeout))
        async with in_order or asyncio.Lock():
            self._sharers += 1
            try:
                # What cannot come within `timeout` even alone goes whole, for the node to refuse at once.
                while (part := max(SMALLEST_PART, int(per_s * ROUND_S / self._sharers))) < count and (
                    count <= per_s * settings.timeout
                ):
                    if real_monotonic() > give_up:
                        raise Unavailable(f"waited {longest_s:g} s for IDs, among {self._sharers:,} batches")
                    runs += await self._from_node(part, gene)
                    count -= part
            finally:
                self._sharers -= 1
        runs += await self._from_node(count, gene)
        return sorted(runs, key=lambda run: run.start)  # the fallback counter's come first

    async def _from_node(self, count: int, gene: int | None) -> list[range]:
        node = self.need_node()
        try:
            return await node.next_runs(count, gene, fail_fast=True)  # so the caller can try another server
        except ConfigError as error:
            # A store that turns on a server which it had let serve is that server's trouble alone. The
            # caller's settings are not at fault, and `Unavailable` sends it to another server.
            if node.health().if_empty is not EmptyRing.FATAL:
                raise Unavailable(str(error)) from None
            raise

    def decode(self, id: Any) -> dict[str, Any]:
        return self.settings.layout.decode(id).as_json()

    async def held(self) -> list[dict[str, Any]]:
        """Each tag's status. Many take long to gather, so the loop gets a turn between pieces."""
        found = []
        async with self._gathering:
            for entry in self.need_segments()._each_status():
                found.append(entry)
                if not len(found) % TAGS_PER_TURN:
                    await asyncio.sleep(0)
        return found

    async def status(self) -> dict[str, Any]:
        segments = await self.held() if self.segments else None
        node = self.node.status() if self.node else None
        return {
            "ready": node["ready"] if node else True,
            "node": node,
            "segments": segments,
            "errors": dict(self.errors),
        }

    def report(self, error: Exception, peer: str) -> RingIdError:
        """Count a request's failure, and return what its caller is told."""
        if not isinstance(error, RingIdError):
            log.error("a request failed", exc_info=error)  # without the request, which may hold a token
            error = RingIdError("the server failed on this request: see its log")
        elif isinstance(error, Unauthorized):  # TinyId's and some Redis clients never show the reason
            self.warnings.warn(type(error).__name__, f"refused a request from {peer}: {error}")
        self.count_error(error)
        return error

    def count_error(self, error: RingIdError) -> None:
        self.errors[BY_CODE[error.code].__name__] += 1
