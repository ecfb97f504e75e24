"""Runs transactions within a deadline, and names what went wrong.

A result is returned only once its COMMIT has been acknowledged. After a timeout, a cancellation or a broken
connection the transaction may still have committed, and its result is dropped.
"""

import asyncio
import concurrent.futures.thread
import os
import sqlite3
import ssl
import threading
from collections.abc import Callable
from typing import TypeVar

from sqlalchemy import Connection

from ringid.errors import ConfigError, RingIdError, Unavailable
from ringid.forks import lock_against_forks
from ringid.segments.engines import open_engine
from ringid.segments.tasks import Tasks
from ringid.urls import redact
from ringid.values import printable

T = TypeVar("T")

MAX_CONNECTIONS = 4
# A fetch outlives an impatient caller, or a short `timeout` could never be served.
MIN_DEADLINE_SECONDS = 5
MAX_CAUSE_LENGTH = 300

# Classes of SQLSTATE: bad data, a failed login, no such database or schema, a bad statement or privilege.
_POSTGRES_CONFIG = ("22", "23", "28", "3D", "3F", "42")
_MYSQL_CONFIG = {1044, 1045, 1049, 1054, 1130, 1142, 1143, 1264, 1267, 1364, 1366, 1406, 1698, 3159}
_SQLITE_CONFIG = ("SQLITE_ERROR", "SQLITE_NOTADB", "SQLITE_CANTOPEN", "SQLITE_READONLY")

# A child forked in the middle of a SQLite transaction inherits SQLite's note that the file is locked, and
# could never use that file again. So a fork waits for the transaction to end. Hooks run in reverse order of
# registration, so the transaction can still use the locks of logging and concurrent.futures meanwhile.
_sqlite_in_use = lock_against_forks()


class MissingTable(Exception):
    """The statement's table, or the whole SQLite file, does not exist."""


class Database:
    def __init__(self, url: str, timeout: float) -> None:
        self.engine = open_engine(url, timeout)
        self.name = f"the segments database at {redact(url)}"
        self._is_sqlite = self.engine.dialect.name == "sqlite"
        self._deadline_seconds = max(timeout, MIN_DEADLINE_SECONDS)
        self._connections = asyncio.Semaphore(1 if self._is_sqlite else MAX_CONNECTIONS)
        self._tasks = Tasks()

    async def run(self, work: Callable[[Connection], T], *, writes: bool = False, creates: bool = False) -> T:
        """Call `work` in a transaction of its own. Raises `MissingTable` or a `RingIdError`."""
        if self._is_sqlite and not creates and not os.path.exists(str(self.engine.url.database)):
            raise MissingTable  # connecting would leave an empty file at a mistyped path
        # A driver can take seconds to give up on a frozen server. In a task, it holds nobody up.
        task = self._tasks.spawn(self._in_turn(work, writes or creates))
        try:
            await asyncio.wait([task], timeout=self._deadline_seconds)
        finally:
            unfinished = task.cancel()
        if unfinished or task.cancelled():
            raise Unavailable(f"{self.name} did not answer within {self._deadline_seconds:g} s")
        try:
            return task.result()
        except RingIdError:
            raise
        except Exception as error:
            raise self._explain(error) from None

    async def close(self) -> None:
        await self._tasks.close()

    async def _in_turn(self, work: Callable[[Connection], T], writes: bool) -> T:
        async with self._connections:
            return await (self._transact_apart if self._is_sqlite else self._transact)(work, writes)

    async def _transact(self, work: Callable[[Connection], T], writes: bool) -> T:
        async with self.engine.connect() as connection:
            connection.info["writes"] = writes
            result = await connection.run_sync(work)
            await connection.commit()
        return result

    async def _transact_apart(self, work: Callable[[Connection], T], writes: bool) -> T:
        """On a thread and a loop of its own, so that it ends even while the caller's loop blocks or forks."""
        outcome: concurrent.futures.Future[T] = concurrent.futures.Future()

        def transact() -> None:
            with _sqlite_in_use:
                if outcome.set_running_or_notify_cancel():
                    try:
                        outcome.set_result(asyncio.run(self._transact(work, writes)))
                    except Exception as error:
                        outcome.set_exception(error)

        threading.Thread(target=transact, name="ringid-segments", daemon=True).start()
        try:
            return await asyncio.wrap_future(outcome)
        except asyncio.CancelledError:
            if not outcome.cancel():
                await asyncio.gather(asyncio.wrap_future(outcome), return_exceptions=True)
            raise

    def _explain(self, error: Exception) -> Exception:
        """The driver's own error says it best: SQLAlchemy's adds the statement and a link."""
        cause: BaseException = getattr(error, "orig", None) or error
        cause = cause.__cause__ or cause
        if isinstance(cause, sqlite3.Error):
            missing = str(cause).startswith("no such table")
            config = getattr(cause, "sqlite_errorname", "").startswith(_SQLITE_CONFIG)
        elif state := self.engine.dialect.name == "postgresql" and getattr(cause, "sqlstate", None):
            missing, config = state == "42P01", state.startswith(_POSTGRES_CONFIG)
        elif type(cause).__module__.startswith("pymysql") and cause.args:
            missing, config = cause.args[0] == 1146, cause.args[0] in _MYSQL_CONFIG
        else:  # a driver refusing its arguments, a certificate, or a server without the TLS asked for
            missing = False
            config = isinstance(cause, ValueError | ssl.SSLCertVerificationError) or "rejected SSL" in str(
                cause
            )
        if missing:
            return MissingTable()
        text = printable(" ".join(str(cause).split()))[:MAX_CAUSE_LENGTH] or type(cause).__name__
        if config:
            return ConfigError(f"{self.name} cannot be used: {text}")
        return Unavailable(f"{self.name} is unavailable: {text}")
