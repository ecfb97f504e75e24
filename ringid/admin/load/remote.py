"""Callers that are connections. They are bare protocols, so that a request costs no task and no future."""

import asyncio
import ssl
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from time import perf_counter_ns
from typing import Any

from ringid._util import urls
from ringid._util.urls import Address
from ringid.admin.load.driver import SECOND_NS, Caller, Driver
from ringid.admin.load.plan import Plan, token_to_send
from ringid.admin.load.wires import Wire
from ringid.client.exchange import BadReply, OtherProtocol
from ringid.errors import ConfigError, RingIdError, Unavailable

MAX_OPENING = 128  # at once, which the smallest usual listen queue holds
RETRY_S = 0.25
SWEEP_S = 0.25


@asynccontextmanager
async def open_connections(plan: Plan, process: int, driver: Driver) -> AsyncIterator[None]:
    pool = _Pool(plan, driver)
    connections = [
        _Connection(pool, plan.addresses[number % len(plan.addresses)])
        for number in plan.connections_of(process)
    ]
    driver.callers += connections
    sweeper = asyncio.create_task(pool.sweep(connections))
    try:
        await asyncio.gather(*(connection.open() for connection in connections))
        if driver.fatal or not driver.idle:
            raise driver.fatal or Unavailable("no connection: " + "; ".join(driver.tally.messages.values()))
        yield
    finally:
        pool.is_closed = True
        for task in (sweeper, *pool.reopening):
            task.cancel()
        for connection in connections:
            connection.abort()


class _Pool:
    def __init__(self, plan: Plan, driver: Driver) -> None:
        self.driver, self.settings, self.tls = driver, plan.settings(), plan.tls()
        self.opening = asyncio.Semaphore(MAX_OPENING)
        self.reopening: set[asyncio.Task[None]] = set()
        self.is_closed = False
        self._plan = plan

    def new_wire(self, address: Address) -> Wire:
        if self._plan.wire is None:
            raise ValueError("the plan is for a run in process")
        return self._plan.wire(address, self._plan.batch, self._plan.tag, token_to_send(self.settings))

    async def sweep(self, connections: list["_Connection"]) -> None:
        """One timer for all, since one for each request would cost as much as the request."""
        while True:
            await asyncio.sleep(SWEEP_S)
            overdue_ns = perf_counter_ns() - self.settings.timeout * SECOND_NS
            for connection in connections:
                if connection.due_ns and connection.sent_ns < overdue_ns:
                    connection.abort(TimeoutError(f"no reply in {self.settings.timeout:g} s"))


class _Connection(Caller, asyncio.Protocol):
    """It stays with its address, and connects again when it is cut."""

    def __init__(self, pool: _Pool, address: Address) -> None:
        self._pool, self._driver, self._address = pool, pool.driver, address
        self._transport: asyncio.Transport | None = None
        self._greeted: asyncio.Future[None] | None = None
        self._failure: Exception | None = None
        self._is_open = False
        self.sent_ns = 0

    async def open(self, delay_s: float = 0) -> None:
        pool, loop = self._pool, asyncio.get_running_loop()
        await asyncio.sleep(delay_s)
        self._failure, self.last_id = None, -1  # order is not promised across a server's restart
        try:
            self._wire = pool.new_wire(self._address)
            async with pool.opening, asyncio.timeout(pool.settings.timeout):
                await loop.create_connection(lambda: self, *self._address, ssl=pool.tls)
                if self._wire.greeting and self._transport:
                    self._greeted = loop.create_future()
                    self._transport.write(self._wire.greeting)
                    await self._greeted
            if self._failure or not self._transport:
                raise self._failure or ConnectionError("the server closed the connection")
        except ssl.SSLCertVerificationError as error:
            self._retry(ConfigError(f"{error.verify_message}: check tls_ca"))
        except (OSError, RingIdError) as error:
            self._retry(error if str(error) else type(error)("the connection was not made"))
        else:
            self._is_open = True
            self._driver.offer(self, perf_counter_ns())

    def _retry(self, error: Exception) -> None:
        self.abort()
        if not self._pool.is_closed:
            self._note(error)
            self._pool.reopening.add(task := asyncio.create_task(self.open(RETRY_S)))
            task.add_done_callback(self._pool.reopening.discard)

    def _note(self, error: Exception) -> None:
        self._driver.note_error(error, f"{urls.format_address(self._address)}: ")

    def connection_made(self, transport: Any) -> None:
        self._transport = transport

    def send(self, due_ns: int, now_ns: int) -> None:
        self.due_ns, self.sent_ns = due_ns, now_ns
        if self._transport and not self._transport.is_closing():  # else `connection_lost` ends the request
            self._transport.write(self._wire.request())

    def data_received(self, data: bytes) -> None:
        now_ns, driver = perf_counter_ns(), self._driver
        try:
            reply = self._wire.feed(data)
        except (BadReply, OtherProtocol) as error:
            return self.abort(error)
        except RingIdError as error:
            if not self.due_ns:
                return self.abort(error)
            self._note(error)
        else:
            if reply is None:
                return None
            if not self.due_ns:
                return self.abort(BadReply("a reply came unasked")) if self._is_open else self._end_greeting()
            driver.note_ids(self, reply)
        driver.finish(self, now_ns)
        return driver.offer(self, now_ns)

    def _end_greeting(self) -> None:
        if self._greeted and not self._greeted.done():
            self._greeted.set_result(None)

    def abort(self, failure: Exception | None = None) -> None:
        self._failure = self._failure or failure
        if self._transport:
            self._transport.abort()

    def connection_lost(self, exc: Exception | None) -> None:
        was_open, self._is_open, self._transport = self._is_open, False, None
        self._end_greeting()
        if was_open and not self._pool.is_closed:
            if self.due_ns:
                self._driver.finish(self, perf_counter_ns())
            else:
                self._driver.idle.remove(self)
            self._retry(self._failure or ConnectionError("the server closed the connection"))
