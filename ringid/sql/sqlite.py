"""SQLite: the file that a URL names, and a connection whose commits reach the disk.

Each transaction has a connection of its own. WAL with a connection that was held across a fork repeats
values.
"""

import os
import re
import sqlite3
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from ringid.errors import ConfigError, RingIdError, Unavailable
from ringid.sql.session import Busy, Dialect, MissingTable

BUSY_SECONDS = 0.5  # for one try, which a fork and an exit must wait out
_ERRORS: dict[int, type[RingIdError]] = {
    sqlite3.SQLITE_BUSY: Busy,
    sqlite3.SQLITE_LOCKED: Busy,
    sqlite3.SQLITE_IOERR: Unavailable,
    sqlite3.SQLITE_FULL: Unavailable,
}


class Sqlite(Dialect):
    NAME = "sqlite"
    BEGIN = "BEGIN IMMEDIATE"
    FOR_UPDATE = SKIP_LOCKED = ""

    @staticmethod
    def quote(text: str) -> str:
        return "'" + text.replace("'", "''") + "'"

    @staticmethod
    def classify(error: BaseException) -> type[RingIdError]:
        if str(error).startswith("no such table"):
            return MissingTable
        return _ERRORS.get(getattr(error, "sqlite_errorcode", 0) & 0xFF, ConfigError)


def path_of(url: str, decode: Callable[[str], str] = str) -> Path:
    """It may be relative. Raises `ValueError`, which says what is expected."""
    match = re.fullmatch(r"(?i)sqlite(?:\+\w+)?:///([^?\0]+)", url)
    if not match or match[1] == ":memory:":
        raise ValueError("a file and no options, such as sqlite:///~/ids.db")
    path = Path(os.path.expanduser(decode(match[1])))
    if re.search(r"\s#", match[1]) and not os.path.exists(path):
        raise ValueError("no comment after the path. If the # is part of the file's name, make that file")
    return path


@contextmanager
def connected(path: Path) -> Iterator[sqlite3.Connection]:
    """Raises the driver's errors. The caller holds a lock that a fork waits for.

    SQLite tracks file locks in process memory, so a child that was forked during a transaction would see the
    file as locked for ever.
    """
    with closing(sqlite3.connect(path, timeout=BUSY_SECONDS, isolation_level=None)) as connection:
        connection.execute("PRAGMA synchronous = EXTRA")
        connection.execute("PRAGMA fullfsync = ON")  # on macOS a plain fsync stops short of the drive
        try:
            yield connection
        finally:
            connection.rollback()  # closing would keep the lock for as long as a traceback holds a cursor
