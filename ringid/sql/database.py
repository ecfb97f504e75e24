"""Runs work on a database within a deadline, and decides how long each connection lives.

A result is returned only once its COMMIT has been acknowledged. After a timeout, a cancellation or a broken
connection the work may still have committed, and its result is dropped.

A server's connection is reused only while it is young, and any error ends the reuse of all of them, so that
none stays on a primary that has been replaced. A spare is older, and serves only when the server is full.
"""

import asyncio
import concurrent.futures
import math
import os
import sqlite3
from abc import ABC, abstractmethod
from contextlib import suppress
from typing import TypeVar
from urllib.parse import unquote

from ringid._util import urls
from ringid._util.tasks import Tasks
from ringid.errors import ConfigError, RingIdError, Unavailable
from ringid.lifecycle import forks, process, threads
from ringid.sql import sqlite
from ringid.sql.blocking import BlockingSession
from ringid.sql.mysql import Mysql
from ringid.sql.postgres import Postgres
from ringid.sql.session import Busy, Dialect, MissingTable, ServerSession, Session, Work
from ringid.sql.url import Place, parse, place_of

T = TypeVar("T")

MAX_CONNECTIONS = 4
REUSE_SECONDS = 5
MAX_SPARES = 8  # among all the processes that use a database
SPARE_SECONDS = 60  # after which a newer connection takes its place
MAX_SPARE_IDLE_SECONDS = 600
# A fetch outlives an impatient caller, or a short `timeout` could never be served.
MIN_DEADLINE_SECONDS = 5

_sqlite_in_use = forks.lock_against_forks()


def open_database(url: str, timeout: float, connections: int = MAX_CONNECTIONS) -> "Database":
    """The one that `segments_url` names. Connects to nothing, and raises `ConfigError`."""
    name, deadline_s = f"the segments database at {urls.redact(url)}", max(timeout, MIN_DEADLINE_SECONDS)
    try:
        if urls.scheme_of(url) in urls.SQL_DIALECTS:
            return ServerDatabase(url, name, deadline_s, REUSE_SECONDS, deadline_s + 1, connections)
        if urls.scheme_of(url) == "sqlite":
            return FileDatabase(url, name, deadline_s)
        raise ValueError("a URL that starts with sqlite:///, postgresql://, mysql:// or mariadb://")
    except ValueError as error:
        raise ConfigError(f"segments_url is '{urls.redact(url)}': expected {error}") from None


class _Connections:
    """Those of one event loop in one process. Each idle one has a task, which closes it as the loop ends."""

    def __init__(self, most: int) -> None:
        self.loop, self.process = asyncio.get_running_loop(), process.current()
        self.turns = asyncio.Semaphore(most)
        self.tasks = Tasks()
        self.idle: dict[ServerSession, asyncio.Task[None]] = {}
        self.young: dict[ServerSession, float] = {}  # and until when
        self.spare: ServerSession | None = None
        self.spare_due_mono = -math.inf

    def take(self, session: ServerSession | None) -> ServerSession | None:
        if session is None or session not in self.idle or session.is_closed:
            return None
        self.idle.pop(session).cancel()
        return session

    def take_young(self) -> ServerSession | None:
        young = [session for session, until_mono in self.young.items() if self.loop.time() < until_mono]
        return next(filter(self.take, reversed(young)), None)

    def put_back(self, session: ServerSession, idle_s: float) -> None:
        until_mono = min(self.loop.time() + idle_s, self.young.get(session, 0))
        if session is self.spare:
            until_mono = self.loop.time() + MAX_SPARE_IDLE_SECONDS
        self.idle[session] = self.tasks.spawn(self._idle(session, until_mono))

    def close(self, sessions: set[ServerSession]) -> None:
        for session in sessions:
            self.take(session)
            self.young.pop(session, None)
            self.tasks.spawn(session.close())  # the server may be frozen, and the caller's time up

    async def _idle(self, session: ServerSession, until_mono: float) -> None:
        with suppress(asyncio.CancelledError):
            await asyncio.sleep(until_mono - self.loop.time())
        if self.idle.get(session) is asyncio.current_task() and not self.process.is_forked:
            del self.idle[session]
            self.young.pop(session, None)
            await session.close()


class Database(ABC):
    """It serves one event loop at a time. It can be used after `close`, and in a forked child."""

    sql: type[Dialect]
    place: Place
    is_scratch = False  # for tests: its URL asks for counters to be made on first use

    def __init__(self, name: str, deadline_s: float | None, connections: int) -> None:
        self.name, self._deadline_s, self._most = name, deadline_s, connections
        self._hindrance = "has not answered, or a table is locked"
        self._connections: _Connections | None = None

    async def run(self, work: Work[T], *, creates: bool = False) -> T:
        """Call `work`, and commit any transaction that it began. It may be called again if nothing did."""

        async def committed(session: Session) -> T:
            session.may_repeat = session.may_linger = True
            result = await work(session)
            if session.in_transaction:
                await session.commit()
            return result

        connections = self._own()
        try:
            async with asyncio.timeout(self._deadline_s), connections.turns:
                return await self._run(connections, committed, creates)
        except TimeoutError:
            raise Unavailable(f"no result within {self._deadline_s:g} s: {self.delay_cause()}") from None

    async def close(self) -> None:
        await asyncio.sleep(0)  # a task that is cancelled before it begins would close nothing
        await self._own().tasks.close()

    def delay_cause(self) -> str:
        """Why a call that is under way has no result yet."""
        return f"{self.name} {self._hindrance}"

    def _own(self) -> _Connections:
        if earlier := self._connections:
            if earlier.process.is_forked:
                forks.keep_alive(earlier)
            elif earlier.loop is asyncio.get_running_loop():
                if earlier.process.is_same:
                    return earlier
                earlier.close(set(earlier.idle))
        self._connections = _Connections(self._most)
        return self._connections

    @abstractmethod
    async def _run(self, connections: _Connections, work: Work[T], creates: bool) -> T: ...


class ServerDatabase(Database):
    def __init__(
        self,
        url: str,
        name: str,
        deadline_s: float | None,
        idle_s: float,
        lock_wait_s: float,
        connections: int = MAX_CONNECTIONS,
    ) -> None:
        super().__init__(name, deadline_s, connections)
        parts = parse(url)
        self._server = (Mysql if urls.SQL_DIALECTS[urls.scheme_of(url)] == "mysql" else Postgres)(parts)
        self.sql = type(self._server)
        self.place = place_of(self.sql.DEFAULT_PORT, *self._server.hosts[0], parts.database)
        self._idle_s, self._lock_wait_s = idle_s, lock_wait_s
        self._tables: dict[str, str] = {}

    async def keep_spare(self) -> None:
        """Now and then set the latest connection aside, unless enough other processes have a spare."""
        connections = self._own()
        if connections.loop.time() < connections.spare_due_mono or not (session := connections.take_young()):
            return
        connections.spare_due_mono = connections.loop.time() + SPARE_SECONDS
        stays_young = False
        try:
            if old := connections.take(connections.spare):
                await old.close()
            with suppress(RingIdError):  # the server has no such locks
                if await session.become_spare(MAX_SPARES, MAX_SPARE_IDLE_SECONDS):
                    connections.spare = session
                stays_young = connections.spare is not session
        finally:
            if not stays_young:
                connections.young.pop(session, None)
            connections.put_back(session, self._idle_s)

    async def _run(self, connections: _Connections, work: Work[T], creates: bool) -> T:
        if session := connections.take_young():
            try:
                return await self._use(connections, session, work)
            except Unavailable:  # perhaps it broke while it was idle, as in a restart
                if not session.may_repeat:
                    raise
        try:
            session = await self._server.connect(self.name, self._lock_wait_s)
            session.tables = self._tables
            connections.young[session] = connections.loop.time() + REUSE_SECONDS
        except Exception as error:
            failure = error if isinstance(error, RingIdError) else self.sql.explain(error, self.name)
            if not (session := connections.take(connections.spare) if isinstance(failure, Busy) else None):
                raise failure from None
        return await self._use(connections, session, work)

    async def _use(self, connections: _Connections, session: ServerSession, work: Work[T]) -> T:
        try:
            result = await work(session)
        except BaseException:
            connections.close({session} | (connections.idle.keys() & connections.young.keys()))
            connections.young.clear()
            raise
        connections.put_back(session, self._idle_s if session.may_linger else 0)
        return result


class FileDatabase(Database):
    sql = sqlite.Sqlite

    def __init__(self, url: str, name: str, deadline_s: float) -> None:
        super().__init__(name, deadline_s, 1)
        self._hindrance = "is locked by another connection, or slow"
        self.is_scratch = url.endswith(option := "?create=true")
        self._path = sqlite.path_of(url.removesuffix(option), unquote).absolute()
        self.place = place_of(0, None, None, os.path.realpath(self._path))

    async def _run(self, connections: _Connections, work: Work[T], creates: bool) -> T:
        """SQLite waits only briefly for its file, since it cannot be interrupted. It then wrote nothing."""
        if not creates and not os.path.exists(self._path):  # connecting would leave an empty file there
            raise MissingTable(f"{self.name} does not exist")
        while True:
            with suppress(Busy):
                return await connections.tasks.spawn(self._apart(work))  # which `close` waits for

    async def _apart(self, work: Work[T]) -> T:
        """On a thread of its own, so that it ends even while the caller's loop blocks or forks."""
        outcome: concurrent.futures.Future[T] = concurrent.futures.Future()

        def transact() -> None:
            if outcome.set_running_or_notify_cancel():
                try:
                    with _sqlite_in_use, sqlite.connected(self._path) as connection:
                        result = BlockingSession(self.sql, self.name, connection.cursor()).run(work)
                    outcome.set_result(result)
                except sqlite3.Error as error:
                    outcome.set_exception(self.sql.explain(error, self.name))
                except Exception as error:
                    outcome.set_exception(error)

        threads.start(transact, "ringid-counters")
        try:
            return await asyncio.wrap_future(outcome)
        except asyncio.CancelledError:
            if not outcome.cancel():
                await asyncio.gather(asyncio.wrap_future(outcome), return_exceptions=True)
            raise
