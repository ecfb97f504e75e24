"""`Serial`: numbers that people read out, each from one short transaction.

All of a process's `Serial` objects share ringid's loop and each database's connections. So they are cheap
to make, need no closing, and serve any thread and any event loop.
"""

import os
from contextlib import suppress
from datetime import UTC, datetime, tzinfo
from datetime import date as Date  # `date` is an argument's name
from functools import lru_cache
from typing import TYPE_CHECKING, Any
from weakref import WeakSet
from zoneinfo import ZoneInfo, available_timezones

from ringid import configured
from ringid._util.values import show, unquote
from ringid.counters.memory import MemoryCounters
from ringid.counters.pattern import Pattern
from ringid.counters.tables import open_serials, read_source
from ringid.errors import ConfigError, InvalidRequest
from ringid.lifecycle import loop, process

if TYPE_CHECKING:
    from ringid.counters.serial_table import SerialTable

MAX_DATABASES = 64


class Serial:
    """Numbers such as `ORD-20261227-0001235`, from the pattern `ORD-%Y%m%d-{n:06}{check}`.

    `segments_url` and `timeout` come from the arguments, else from `ringid.configure`, else from the
    environment.
    """

    def __init__(
        self,
        pattern: str,
        zone: str | tzinfo = "UTC",
        *,
        segments_url: str | None = None,
        timeout: float | str | None = None,
    ) -> None:
        self._pattern, self.zone = Pattern(pattern), _read_zone(zone)
        self.pattern = pattern
        self._url, self._timeout = segments_url, timeout
        self._chosen: tuple[object, SerialTable | MemoryCounters] | None = None
        if segments_url:
            self._table()

    def __repr__(self) -> str:
        return f"Serial({self.pattern!r}, zone={str(self.zone)!r})"

    def next(self, *, date: Date | None = None, connection: Any = None) -> str:
        """The next number of the counter for `date`, or for today.

        With `connection`, a SQLAlchemy session or connection or a Django connection, it is taken inside the
        caller's transaction. The counter is then locked until the commit, and a rollback gives it back.
        """
        day = self._day(date)
        if (connection := self._usual_connection() if connection is None else connection) is not None:
            from ringid.counters.serial_table import next_on

            return self._pattern.format(day, next_on(connection, self._pattern.name(day)))
        return loop.run(self._next(self._table(), day))

    async def anext(self, *, date: Date | None = None) -> str:
        """`next` for a coroutine, on any asyncio loop."""
        if self._usual_connection() is not None:  # Django's belongs to the thread that runs its queries
            from asgiref.sync import sync_to_async

            return await sync_to_async(self.next)(date=date)
        return await loop.arun(self._next(self._table(), self._day(date)))

    def parse(self, text: str) -> str:
        """The number as it was issued, whatever its letter case, spaces and dashes. Raises `InvalidId`."""
        return self._pattern.parse(text)

    def _day(self, date: Date | None) -> Date:
        """A `datetime` without a zone is read as one in this object's."""
        if date is None:
            return datetime.now(self.zone).date()
        if not isinstance(date, Date) or date != date:  # pandas' missing time passes for one
            raise InvalidRequest(f"date is {show(date)}: expected a date or a datetime")
        if isinstance(date, datetime):
            return (date.astimezone(self.zone) if date.tzinfo else date).date()
        return date

    def _usual_connection(self) -> Any:
        return configured.serial_connection() if configured.serial_connection and not self._url else None

    async def _next(self, table: "SerialTable | MemoryCounters", day: Date) -> str:
        loop.keep(tables := process.current().local(_Tables), tables.close)
        return self._pattern.format(day, await table.next_serial(self._pattern.name(day)))

    def _table(self) -> "SerialTable | MemoryCounters":
        """Looked up at each call, since a `Serial` is often made at import, before the settings are."""
        url = self._url or configured.arguments().get("segments_url")
        timeout = self._timeout if self._timeout is not None else configured.arguments().get("timeout")
        key = (
            (tables := process.current().local(_Tables)),
            url or os.environ.get("RINGID_SEGMENTS_URL"),
            timeout,
        )
        if not (chosen := self._chosen) or chosen[0] != key:
            chosen = self._chosen = key, tables.open(*read_source(None, url, timeout), os.getcwd())
        return chosen[1]


class _Tables:
    """One process's. A forked child neither uses nor closes its parent's connections."""

    def __init__(self) -> None:
        self._opened: WeakSet[SerialTable | MemoryCounters] = WeakSet()
        self.open = lru_cache(MAX_DATABASES)(self._open)

    def _open(self, url: str, timeout: float, _folder: str) -> "SerialTable | MemoryCounters":
        """The working folder is part of the cache's key, since a SQLite path may be relative."""
        self._opened.add(table := open_serials(url, timeout))
        return table

    async def close(self) -> None:
        """Say goodbye at exit, or a server logs each connection as aborted."""
        for table in list(self._opened):
            await table.close()


def _read_zone(zone: str | tzinfo) -> tzinfo:
    if isinstance(zone, tzinfo):
        return zone
    name = unquote(str(zone)).replace(" ", "_")
    if name.upper() == "UTC":
        return UTC
    with suppress(KeyError, ValueError, OSError):
        return ZoneInfo(name)
    for known in available_timezones():
        if known.lower() == name.lower():
            return ZoneInfo(known)
    raise ConfigError(f"zone is {show(zone)}: expected the name of a time zone, such as Asia/Shanghai or UTC")
