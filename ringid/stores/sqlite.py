"""`sqlite:///`: leases for the processes of one host.

Each operation has a connection of its own and a rollback journal. WAL with a connection that was held
across a fork repeats values.
"""

import os
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path

from ringid._util import urls
from ringid._util.clocks import ReadClock
from ringid.core.records import HEADER_FIELD, Reading, Write
from ringid.errors import ConfigError, RingIdError, Unavailable
from ringid.lifecycle import forks
from ringid.stores.base import HISTORY_SUFFIX, Busy, Outcome, Store, judge
from ringid.stores.file_queue import FileQueue

BUSY_TIMEOUT_S = 0.5  # for one try, which a fork and an exit must wait out
INCARNATION = "sqlite"
_CREATE = """CREATE TABLE IF NOT EXISTS ringid (
    namespace TEXT NOT NULL, field TEXT NOT NULL, value TEXT NOT NULL, PRIMARY KEY (namespace, field))"""
_REPLACE = "REPLACE INTO ringid VALUES (?, ?, ?)"
_ERRORS: dict[int, type[RingIdError]] = {
    sqlite3.SQLITE_BUSY: Busy,
    sqlite3.SQLITE_LOCKED: Busy,
    sqlite3.SQLITE_IOERR: Unavailable,
    sqlite3.SQLITE_FULL: Unavailable,
}

# SQLite tracks file locks in process memory. A child forked during an operation would see the file as
# locked for ever, so a fork waits for the operation to end.
_operation = forks.lock_against_forks()


class SqliteStore(Store):
    is_local = True

    def __init__(self, url: str, namespace: str, wall: ReadClock) -> None:
        self.path = Path(os.path.expanduser(url.removeprefix("sqlite:///")))
        if not self.path.is_absolute() or "?" in url or "\0" in url:
            raise urls.bad_url(
                url,
                "an absolute path and no options, such as sqlite:////var/lib/ringid.db with four slashes "
                "(a relative path would give each working folder a store of its own)",
            )
        self.name = urls.redact(url)
        self._namespace = namespace
        self._wall = wall
        self._queue = FileQueue(f"{self.path}-queue", self.name)

    async def read(self, fields: Sequence[str] | None = None) -> Reading:
        return await self._queue.run(lambda: self._read(self._namespace, fields), writes=False)

    async def write(self, write: Write) -> Outcome:
        return await self._queue.run(lambda: self._write(write), writes=True)

    async def read_history(self, field: str) -> str:
        name = self._namespace + HISTORY_SUFFIX
        reading = await self._queue.run(lambda: self._read(name, [field]), writes=False)
        return reading.fields.get(field, "")

    async def write_history(self, field: str, text: str) -> None:
        await self._queue.run(lambda: self._write_history(field, text), writes=True)

    def _write_history(self, field: str, text: str) -> None:
        with self._transaction("BEGIN IMMEDIATE") as db:
            db.execute(_CREATE)
            db.execute(_REPLACE, (self._namespace + HISTORY_SUFFIX, field, text))

    def _read(self, namespace: str, fields: Sequence[str] | None) -> Reading:
        found: dict[str, str] = {}
        if os.path.exists(self.path):
            with self._transaction("BEGIN") as db:
                if db.execute("SELECT 1 FROM sqlite_master WHERE name = 'ringid'").fetchone():
                    found = self._select(db, namespace, fields)
        return Reading(int(self._wall() * 1000), INCARNATION, found)

    def _write(self, write: Write) -> Outcome:
        with self._transaction("BEGIN IMMEDIATE") as db:
            db.execute(_CREATE)
            found = self._select(db, self._namespace, (HEADER_FIELD, write.field))
            outcome = judge(write, found, INCARNATION, int(self._wall() * 1000))
            if outcome is Outcome.WRITTEN:
                db.execute(_REPLACE, (self._namespace, write.field, write.value))
        return outcome

    def _select(self, db: sqlite3.Connection, namespace: str, fields: Sequence[str] | None) -> dict[str, str]:
        named = f" AND field IN ({','.join('?' * len(fields))})" if fields else ""
        query = "SELECT field, value FROM ringid WHERE namespace = ?" + named
        return dict(db.execute(query, (namespace, *(fields or ()))))

    @contextmanager
    def _transaction(self, begin: str) -> Iterator[sqlite3.Connection]:
        try:
            with (
                _operation,
                closing(sqlite3.connect(self.path, timeout=BUSY_TIMEOUT_S, isolation_level=None)) as db,
            ):
                db.execute("PRAGMA synchronous = EXTRA")
                db.execute("PRAGMA fullfsync = ON")  # on macOS a plain fsync stops short of the drive
                db.execute(begin)
                yield db
                db.execute("COMMIT")
        except sqlite3.Error as error:
            primary_code = getattr(error, "sqlite_errorcode", 0) & 0xFF
            raise _ERRORS.get(primary_code, ConfigError)(f"{self.name}: {error}") from None
