"""Runs transactions within a deadline, and names what went wrong.

A result is returned only once its COMMIT has been acknowledged. After a timeout, a cancellation or a broken
connection the transaction may still have committed, and its result is dropped.
"""

import asyncio
import concurrent.futures.thread
import logging
import os
from collections.abc import Awaitable, Callable
from typing import Any, TypeVar

from sqlalchemy import Connection
from sqlalchemy.exc import OperationalError
from sqlalchemy.ext.asyncio import AsyncConnection

from ringid._util.urls import redact
from ringid.errors import RingIdError, Unavailable
from ringid.lifecycle import threads
from ringid.lifecycle.forks import keep_alive, lock_against_forks
from ringid.sql.connections import ConnectionLost, Connections
from ringid.sql.engines import open_engine
from ringid.sql.failures import MissingTable, explain

T = TypeVar("T")

MAX_CONNECTIONS = 4
REUSE_SECONDS = 5
# A fetch outlives an impatient caller, or a short `timeout` could never be served.
MIN_DEADLINE_SECONDS = 5

# A child forked in the middle of a SQLite transaction inherits SQLite's note that the file is locked, and
# could never use that file again. So a fork waits for the transaction to end. Hooks run in reverse order of
# registration, so the transaction can still use the locks of logging and concurrent.futures meanwhile.
_sqlite_in_use = lock_against_forks()


# A pool logs a traceback when it tidies up after a server that has died. Callers get the cause in one line.
_NO_LOG = logging.Logger("ringid.sql.pool", logging.CRITICAL + 1)


class Database:
    """It serves one event loop at a time. It can be used after `close`, and in a forked child.

    With `reuses`, a server's connection serves one transaction after another for `REUSE_SECONDS`.
    """

    def __init__(
        self, url: str, timeout: float, *, reuses: bool = False, connections: int = MAX_CONNECTIONS
    ) -> None:
        self.engine = open_engine(url, timeout)
        self.engine.pool.logger = _NO_LOG
        self.name = f"the segments database at {redact(url)}"
        self.dialect = self.engine.dialect.name
        self._is_sqlite = self.dialect == "sqlite"
        self._deadline_seconds = max(timeout, MIN_DEADLINE_SECONDS)
        self._most = 1 if self._is_sqlite else connections
        self._timeout, self._reuses = timeout, reuses
        self._is_locked = False  # whether the latest SQLite transaction found the file locked
        self._connections: Connections | None = None

    async def run(self, work: Callable[[Connection], T], *, writes: bool = False, creates: bool = False) -> T:
        """Call `work` in a transaction of its own. Raises `MissingTable` or a `RingIdError`.

        If a reused connection turns out to be broken, `work` is called again on a new one.
        """
        if self._is_sqlite and not creates and not os.path.exists(str(self.engine.url.database)):
            raise MissingTable  # connecting would leave an empty file at a mistyped path
        return await self._within_deadline(lambda on: on.run_sync(_transact, work, writes or creates))

    async def value_of(self, statement: str, *arguments: object) -> Any:
        """Run one statement that commits by itself, in asyncpg's notation. Only for PostgreSQL."""

        async def fetch(connection: AsyncConnection) -> Any:
            driver: Any = connection.sync_connection.connection.driver_connection  # type: ignore[union-attr]
            if driver.is_closed():
                raise ConnectionLost("the server closed the connection")
            try:
                # Keeping its description saves a round trip. It has no name, so it is no session's state:
                # with its cache off, asyncpg sends the text again with each run.
                if not (described := connection.info.get(statement)):
                    described = connection.info[statement] = await driver.prepare(statement, name="")
                return await described.fetchval(*arguments)
            except asyncio.CancelledError:
                await connection.invalidate()  # as SQLAlchemy does, which also cancels it on the server
                raise

        return await self._within_deadline(fetch)

    async def close(self) -> None:
        await self._own().tasks.close()

    def delay_cause(self) -> str:
        """Why a call that is under way has no result yet."""
        if self._is_locked:
            return f"{self.name} is locked by another connection"
        if self._connections and self._connections.queued:
            return (
                f"{self._connections.queued:,} transactions are waiting their turn: "
                f"ringid runs {self._most} at a time on {self.name}"
            )
        return f"{self.name} has not answered"

    def _own(self) -> Connections:
        if earlier := self._connections:
            if earlier.pid != os.getpid():
                keep_alive((earlier, self.engine.pool))
            elif earlier.loop is asyncio.get_running_loop():
                return earlier
            self.engine.sync_engine.dispose(close=False)  # the pool has a lock that is tied to a loop
            self.engine.pool.logger = _NO_LOG
        self._connections = Connections(self.engine, self._most, REUSE_SECONDS if self._reuses else 0)
        return self._connections

    async def _within_deadline(self, work: Callable[[AsyncConnection], Awaitable[T]]) -> T:
        connections = self._own()
        # A driver can take seconds to give up on a frozen server. In a task, it holds nobody up.
        task = connections.tasks.spawn(self._in_turn(connections, work))
        try:
            await asyncio.wait([task], timeout=self._deadline_seconds)
        finally:
            unfinished = task.cancel()
        if unfinished or task.cancelled():
            raise Unavailable(f"no result within {self._deadline_seconds:g} s: {self.delay_cause()}")
        try:
            return task.result()
        except RingIdError:
            raise
        except Exception as error:
            raise explain(error, self.dialect, self.name) from None

    async def _in_turn(self, connections: Connections, work: Callable[[AsyncConnection], Awaitable[T]]) -> T:
        connections.queued += 1
        try:
            await connections.turns.acquire()
        finally:
            connections.queued -= 1
        try:
            return await (self._when_unlocked(work) if self._is_sqlite else connections.use(work))
        finally:
            connections.turns.release()

    async def _when_unlocked(self, work: Callable[[AsyncConnection], Awaitable[T]]) -> T:
        """SQLite waits only briefly for its file, since it cannot be interrupted. It then wrote nothing."""
        loop = asyncio.get_running_loop()
        until_mono = loop.time() + self._timeout
        self._is_locked = False
        while True:
            try:
                return await self._apart(work)
            except OperationalError as error:
                self._is_locked = getattr(error.orig, "sqlite_errorname", "").startswith("SQLITE_BUSY")
                if not self._is_locked or loop.time() >= until_mono:
                    raise

    async def _apart(self, work: Callable[[AsyncConnection], Awaitable[T]]) -> T:
        """On a thread and a loop of its own, so that it ends even while the caller's loop blocks or forks."""
        outcome: concurrent.futures.Future[T] = concurrent.futures.Future()

        async def connected() -> T:
            async with self.engine.connect() as connection:
                return await work(connection)

        def transact() -> None:
            with _sqlite_in_use:
                if outcome.set_running_or_notify_cancel():
                    try:
                        outcome.set_result(asyncio.run(connected()))
                    except Exception as error:
                        outcome.set_exception(error)

        threads.start(transact, "ringid-counters")
        try:
            return await asyncio.wrap_future(outcome)
        except asyncio.CancelledError:
            if not outcome.cancel():
                await asyncio.gather(asyncio.wrap_future(outcome), return_exceptions=True)
            raise


def _transact(db: Connection, work: Callable[[Connection], T], writes: bool) -> T:
    db.info["writes"] = writes
    try:
        result = work(db)
    except Exception as error:
        if db.invalidated:
            cause = getattr(error, "orig", error)
            raise ConnectionLost from cause.__cause__ or cause
        raise
    db.commit()
    return result
