"""Sends each call to the current server, and moves to the next when that one fails.

Repeating a call is safe: a reply that was lost leaves a gap, never a duplicate.
"""

import asyncio
import math
import ssl
from typing import Any

from ringid import urls
from ringid.errors import ConfigError, Unavailable
from ringid.net.link import Link
from ringid.net.protocol import DEFAULT_PORT
from ringid.settings import Settings
from ringid.values import show

FIRST_PAUSE_S = 0.02
MAX_PAUSE_S = 0.25


class Failover:
    def __init__(self, settings: Settings) -> None:
        url = settings.url or ""
        try:
            if not settings.names_servers or "@" in url:
                raise ValueError("tcp://HOST:PORT,HOST:PORT or tls://, with any token in the token setting")
            scheme, _, hosts = url.partition("://")
            self._addresses = urls.read_addresses(hosts.replace(f"{scheme}://", "").rstrip("/"), DEFAULT_PORT)
        except ValueError as error:
            raise urls.bad_url(url, str(error)) from None
        try:
            self._tls = ssl.create_default_context(cafile=settings.tls_ca) if scheme == "tls" else None
        except OSError as error:
            raise ConfigError(f"tls_ca is {show(settings.tls_ca)}: {error.strerror}") from None
        self._settings = settings
        self._current = 0
        self._links: dict[int, Link] = {}
        self._connecting = [asyncio.Lock() for _ in self._addresses]
        self.is_closed = False

    async def call(self, method: str, params: list[Any]) -> Any:
        loop, timeout_s, servers = asyncio.get_running_loop(), self._settings.timeout, len(self._addresses)
        deadline = loop.time() + timeout_s
        failures: dict[int, Unavailable] = {}
        attempts, pause_s = 0, FIRST_PAUSE_S
        while not self.is_closed:
            index = self._current
            # Each server gets a share of the time, so that a frozen one leaves some for the others.
            due = min(deadline, loop.time() + timeout_s / servers)
            try:
                link = self._links.get(index)
                if link is None or not link.is_usable:
                    async with asyncio.timeout_at(due):
                        link = await self._connect(index)
                return await link.call(method, params, due)
            except Unavailable as error:
                failures[index] = error
            except TimeoutError:
                failures.setdefault(index, Unavailable("no reply in time"))
            except ssl.SSLCertVerificationError as error:
                raise ConfigError(f"{self._name(index)}: {error.verify_message}: check tls_ca") from None
            except OSError as error:
                failures[index] = Unavailable(str(error) or "the connection failed")
            if self._current == index:
                self._current = (index + 1) % servers
            attempts += 1
            wait_s = 0 if attempts % servers else pause_s
            if loop.time() + wait_s + 0.001 >= deadline:
                causes = "; ".join(f"{self._name(index)}: {error}" for index, error in failures.items())
                raise type(failures[index])(causes)
            if wait_s:
                await asyncio.sleep(wait_s)
                pause_s = min(2 * pause_s, MAX_PAUSE_S)
        raise Unavailable("the client is closed")

    def _name(self, index: int) -> str:
        return urls.format_address(self._addresses[index])

    async def _connect(self, index: int) -> Link:
        async with self._connecting[index]:
            link = self._links.get(index)
            if link is None or not link.is_usable:
                loop = asyncio.get_running_loop()
                _, link = await loop.create_connection(Link, *self._addresses[index], ssl=self._tls)
                try:
                    if self._settings.token:
                        await link.call("auth", [self._settings.token], math.inf)
                    if self.is_closed:
                        raise ConnectionError("the client is closed")
                except BaseException:
                    link.abort()
                    raise
                self._links[index] = link
            return link

    def close(self) -> None:
        self.is_closed = True
        for link in self._links.values():
            link.abort()
