"""Sends each call to the current server, and moves to the next when that one fails.

Repeating a call is safe: a reply that was lost leaves a gap, never a duplicate.
"""

import asyncio
import math
import ssl
import weakref
from collections.abc import Callable, Coroutine
from contextlib import suppress
from functools import partial
from typing import Any

from ringid._util import urls
from ringid._util.clocks import real_monotonic
from ringid._util.deadline_clock import DeadlineClock
from ringid._util.retry import Backoff
from ringid.client.addresses import servers_in, token_of, trusting
from ringid.client.direct import DirectLines, OtherNode, Target
from ringid.client.exchange import BadReply, is_ours
from ringid.client.link import Link
from ringid.client.messages import identity_in
from ringid.errors import ConfigError, RingIdError, Unavailable
from ringid.lifecycle import process
from ringid.protocol import DEFAULT_PORT
from ringid.settings import Settings

FIRST_PAUSE_S = 0.02
MAX_PAUSE_S = 0.25
SILENCE = "no reply in time"

Failures = dict[int, Unavailable]  # by the position of the server
Run = Callable[[Coroutine[Any, Any, Any]], Any]  # runs it on the client's loop, and blocks meanwhile


class Failover:
    def __init__(self, settings: Settings) -> None:
        url = settings.url or ""
        if not settings.names_servers:
            raise urls.bad_url(url, "tcp://HOST:PORT,HOST:PORT or tls://")
        self._addresses = servers_in(url, DEFAULT_PORT)
        self._tls = trusting(settings.tls_ca) if urls.scheme_of(url) == "tls" else None
        self._settings = settings
        self._current = 0
        self._links: dict[int, Link] = {}
        self._opened: weakref.WeakSet[Link] = weakref.WeakSet()  # a replaced link may still have calls
        self._connecting: dict[int, asyncio.Task[Link]] = {}
        self.share_s = settings.timeout / len(self._addresses)  # a frozen server leaves time for the others
        self.clock = DeadlineClock(self.share_s)
        self._latest: Failures = {}  # of the last call to meet any, until a server answers
        self._target: Target | None = None  # where the latest link leads, once a blocking call has asked
        self._identifying: asyncio.Task[None] | None = None
        self._direct = DirectLines(self._tls, settings, self.clock.tick_s)
        self._process = process.current()  # in which the connections were made
        self.is_closed = False

    async def call(
        self,
        method: str,
        params: list[Any],
        is_counter: bool = False,
        spent_s: float = 0,
        failures: Failures | None = None,
    ) -> Any:
        """`spent_s` and `failures` are those of an attempt that was made on another thread."""
        clock, servers = self.clock, len(self._addresses)
        now = clock.now()
        deadline = now + self._settings.timeout - spent_s
        failures = failures or {}
        index, attempts, backoff = self._current, 0, None
        while not self.is_closed:
            if not self._process.is_same:
                self._forget_connections()
            due = min(deadline, now + self.share_s)
            try:
                link = self._links.get(index)
                if link is None or not link.is_usable:
                    link = await self._wait_for_link(index, due)
                result = await link.call(method, params, due)
            except (Unavailable, OSError) as error:
                self._note(index, error, is_counter, failures)
            else:
                self._latest = {}
                return result
            attempts += 1
            backoff = backoff or Backoff(FIRST_PAUSE_S, MAX_PAUSE_S)
            wait_s = 0 if attempts % servers else backoff.pause_s()
            if clock.now() + wait_s + 0.001 >= deadline:
                raise self._error(failures, index)
            if wait_s:
                await clock.sleep(wait_s)
            # A counter's call goes round by itself, since its errors do not move the other calls.
            index, now = (index + 1) % servers if is_counter else self._current, clock.now()
        raise Unavailable("the client is closed")

    def call_blocking(self, method: str, params: list[Any], is_counter: bool, run: Run) -> Any:
        """`call`, whose first attempt is made on this thread once the current server is known."""
        began, target = real_monotonic(), self._target
        failures: Failures = {}
        if target and target.identity and target.position == self._current and self._process.is_same:
            try:
                return self._direct.call(target, method, params, began + self.share_s)
            except BlockingIOError:
                pass
            except OtherNode:
                self._target = None  # ask again, since a node can change its worker ID
            except BadReply:
                self._leave(target.position)
                raise
            except (Unavailable, OSError) as error:
                if not is_ours(error):
                    raise
                if isinstance(error, OSError):
                    self._target = None
                    self._direct.drop_idle()
                if isinstance(error, Unavailable | TimeoutError):  # else it may have been closed as idle
                    self._note(target.position, error, is_counter, failures)
        spent_s = real_monotonic() - began
        if target and failures and spent_s + 0.001 >= self._settings.timeout:
            raise self._error(failures, target.position)

        async def go_on() -> Any:
            result = await self.call(method, params, is_counter, spent_s, failures)
            if not is_counter:  # a token for counters alone may not ask for the status
                self._learn_target()
            return result

        return run(go_on())

    def _forget_connections(self) -> None:
        """After a restore they are dead, or shared with other copies."""
        self._process, self._target = process.current(), None
        self._direct.drop_idle()
        for link in self._links.values():
            link.retire()

    def _learn_target(self) -> None:
        index, link = self._current, self._links.get(self._current)
        is_known = self._target and self._target.position == index
        if link and not is_known and (not self._identifying or self._identifying.done()):
            self._identifying = asyncio.create_task(self._identify(index, link))

    async def _identify(self, index: int, link: Link) -> None:
        with suppress(RingIdError, OSError):
            status = await link.call("status", [], self.clock.now() + self.share_s)
            if link.address and self._links[index] is link:
                self._target = Target(index, self._addresses[index][0], link.address, identity_in(status))

    def _note(self, index: int, error: Unavailable | OSError, is_counter: bool, failures: Failures) -> None:
        """Record a failed attempt and leave its server unless only a counter is at fault."""
        if isinstance(error, ssl.SSLCertVerificationError):
            raise ConfigError(f"{self._name(index)}: {error.verify_message}: check tls_ca") from None
        if isinstance(error, Unavailable):
            failures[index] = error
        elif isinstance(error, TimeoutError):
            failures.setdefault(index, Unavailable(SILENCE))
        else:
            failures[index] = Unavailable(str(error) or "the connection failed")
        self._latest = failures
        if not (is_counter and isinstance(error, Unavailable)):
            self._leave(index)

    def latest_error(self, otherwise: str | None = None) -> Unavailable:
        """For a caller whose time ran out while a call was still trying: what is known of the cause."""
        if failures := self._latest.copy():
            return self._error(failures, next(reversed(failures)))
        return Unavailable(f"{self._name(self._current)}: {otherwise or SILENCE}")

    def _error(self, failures: Failures, last: int) -> Unavailable:
        causes = "; ".join(f"{self._name(index)}: {error}" for index, error in failures.items())
        return type(failures[last])(causes)

    def _name(self, index: int) -> str:
        return urls.format_address(self._addresses[index])

    def _leave(self, index: int) -> None:
        if self._current == index:
            self._current = (index + 1) % len(self._addresses)

    async def _wait_for_link(self, index: int, due: float) -> Link:
        """Calls share one attempt. It outlives them, so that impatient callers too leave a dead server."""
        attempt = self._connecting.get(index)
        if attempt is None or attempt.done():
            attempt = self._connecting[index] = asyncio.create_task(self._connect(index))
            attempt.add_done_callback(partial(self._leave_if_failed, index))
        async with self.clock.until(due):
            await asyncio.wait([attempt])
        if attempt.cancelled():
            raise TimeoutError
        return attempt.result()

    def _leave_if_failed(self, index: int, attempt: asyncio.Task[Link]) -> None:
        if attempt.cancelled() or attempt.exception():
            self._leave(index)

    async def _connect(self, index: int) -> Link:
        loop, new_link = asyncio.get_running_loop(), partial(Link, partial(self._leave, index), self.clock)
        async with self.clock.until(self.clock.now() + self.share_s):
            _, link = await loop.create_connection(new_link, *self._addresses[index], ssl=self._tls)
            self._opened.add(link)
            try:
                if token := token_of(self._settings):
                    await link.call("auth", [token], math.inf)
            except BaseException:
                link.abort()
                raise
        self._links[index], self._target = link, None
        return link

    def close(self) -> None:
        self.is_closed = True
        self._direct.close()
        for attempt in self._connecting.values():
            attempt.cancel()
        for link in list(self._opened):
            link.abort()
