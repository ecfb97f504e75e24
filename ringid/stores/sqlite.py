"""`sqlite:///`: leases for the processes of one host."""

import os
import sqlite3
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from ringid._util import urls
from ringid._util.clocks import ReadClock
from ringid._util.values import show
from ringid.core.records import HEADER_FIELD, Reading, Write
from ringid.errors import Unavailable
from ringid.lifecycle import forks
from ringid.sql.sqlite import Sqlite, connected, path_of
from ringid.stores.base import HISTORY_SUFFIX, Outcome, Store, judge
from ringid.stores.file_queue import FileQueue
from ringid.stores.witness import Witness

INCARNATION = "sqlite"
_CREATE = """CREATE {}TABLE ringid (
    namespace TEXT NOT NULL, field TEXT NOT NULL, value TEXT NOT NULL, PRIMARY KEY (namespace, field))"""
_REPLACE = "REPLACE INTO ringid VALUES (?, ?, ?)"

_operation = forks.lock_against_forks()


class SqliteStore(Store):
    is_local = True

    def __init__(self, url: str, namespace: str, wall: ReadClock) -> None:
        self.path = path_of(url)
        if not self.path.is_absolute():
            raise ValueError(
                "an absolute path, such as sqlite:///~/ids.db "
                "(a relative path would give each working folder a store of its own)",
            )
        self.name = urls.redact(url)
        self._namespace = namespace
        self._wall = wall
        self.queue = FileQueue(f"{os.path.realpath(self.path)}-queue", self.name)

    async def read(self, fields: Sequence[str] | None = None) -> Reading:
        return await self.queue.run(lambda notes: self._read(self._namespace, fields, notes), writes=False)

    async def write(self, write: Write) -> Outcome:
        """Its thread outlives a cancellation, and must not claim a worker ID after the release."""
        given_up = threading.Event()
        try:
            return await self.queue.run(lambda notes: self._write(write, notes, given_up), writes=True)
        finally:
            given_up.set()

    async def rivals(self, *, reserve: bool = False) -> list[str]:
        return await self.queue.run(lambda _: self._rivals(reserve), writes=reserve)

    async def read_history(self, field: str) -> str:
        name = self._namespace + HISTORY_SUFFIX
        reading = await self.queue.run(lambda _: self._read(name, [field], None), writes=False)
        return reading.fields.get(field, "")

    async def write_history(self, field: str, text: str) -> None:
        await self.queue.run(lambda _: self._write_history(field, text), writes=True)

    def _write_history(self, field: str, text: str) -> None:
        with self._transaction(writes=True) as db:
            db.execute(_REPLACE, (self._namespace + HISTORY_SUFFIX, field, text))

    def _read(self, namespace: str, fields: Sequence[str] | None, notes: BinaryIO | None) -> Reading:
        with self._transaction(writes=False) as db:
            found = self._select(db, namespace, fields)
            forgotten_ms = Witness(notes, namespace).forgotten_ms(found, fields)
        return Reading(int(self._wall() * 1000), INCARNATION, found, forgotten_ms=forgotten_ms)

    def _write(self, write: Write, notes: BinaryIO | None, given_up: threading.Event) -> Outcome:
        with self._transaction(writes=True) as db:
            if given_up.is_set():  # if it is set later, the next read waits for this transaction
                return Outcome.CONFLICT
            found = self._select(db, self._namespace, (HEADER_FIELD, write.field))
            witness, now_ms = Witness(notes, self._namespace), int(self._wall() * 1000)
            if write.field != HEADER_FIELD and witness.forgotten_ms(found, (HEADER_FIELD, write.field)):
                return Outcome.CONFLICT  # the file was replaced after the read
            outcome = judge(write, found, INCARNATION, now_ms)
            if outcome is Outcome.WRITTEN:
                db.execute(_REPLACE, (self._namespace, write.field, write.value))
                witness.note(write, now_ms)
        return outcome

    def _rivals(self, reserve: bool) -> list[str]:
        """A namespace is reserved by an empty header in its history, which no other reader looks at."""
        with self._transaction(writes=reserve) as db:
            rows = db.execute("SELECT namespace FROM ringid WHERE field = ?", (HEADER_FIELD,))
            others = {name.removesuffix(HISTORY_SUFFIX) for (name,) in rows} - {self._namespace}
            if reserve and not others:
                db.execute(_REPLACE, (self._namespace + HISTORY_SUFFIX, HEADER_FIELD, ""))
        return sorted(map(show, others))

    def _select(self, db: sqlite3.Connection, namespace: str, fields: Sequence[str] | None) -> dict[str, str]:
        named = f" AND field IN ({','.join('?' * len(fields))})" if fields else ""
        query = "SELECT field, value FROM ringid WHERE namespace = ?" + named
        return dict(db.execute(query, (namespace, *(fields or ()))))

    @contextmanager
    def _transaction(self, *, writes: bool) -> Iterator[sqlite3.Connection]:
        """To a reader, a missing file or table is an empty one. A writer shuts readers out of the notes."""
        path = self.path if writes or os.path.exists(self.path) else Path(":memory:")
        try:
            with _operation, connected(path) as db:
                db.execute("BEGIN EXCLUSIVE" if writes else "BEGIN")
                if not db.execute("SELECT 1 FROM sqlite_master WHERE name = 'ringid'").fetchone():
                    db.execute(_CREATE.format("" if writes else "TEMP "))
                yield db
                db.execute("COMMIT")
        except OSError as error:
            raise Unavailable(f"{self.name}: the file beside it, ending in -queue: {error}") from None
        except sqlite3.Error as error:
            raise Sqlite.explain(error, self.name) from None
