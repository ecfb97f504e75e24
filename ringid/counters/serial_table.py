"""The table `ringid_serial`: a row for each text around a number, holding the last number given.

Only `create` makes the table. If taking a number did, a table that was dropped would give a second number 1.
"""

import asyncio
from contextlib import suppress
from typing import Any
from weakref import WeakValueDictionary

from ringid._util.values import MAX_ID, show
from ringid.counters.pattern import MAX_PATTERN_LENGTH
from ringid.errors import ConfigError, RingIdError, Unavailable
from ringid.sql.blocking import ApplicationSession
from ringid.sql.database import open_database
from ringid.sql.mysql import Mysql
from ringid.sql.postgres import COMMIT_DURABLY, Postgres
from ringid.sql.session import MissingTable, Session
from ringid.sql.url import Place

TABLE = "ringid_serial"
MAX_CONNECTIONS = 8
MAX_REMEMBERED = 100_000
# %Y takes twice its room.
_COLUMNS = f"name VARCHAR({2 * MAX_PATTERN_LENGTH}) NOT NULL, last_number BIGINT NOT NULL, PRIMARY KEY (name)"

# The highest committed number that this process has had, by database, table and counter, oldest first.
highest: dict[tuple[Place, str, str], int] = {}


class SerialTable:
    """It serves one event loop."""

    def __init__(self, url: str, timeout: float) -> None:
        self.database = open_database(url, timeout, MAX_CONNECTIONS)
        self._timeout = timeout
        # Calls for one counter take turns here rather than at its row, where each would need a connection.
        self._turns: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()

    async def create(self) -> bool:
        """Make the table, and return whether it was missing."""
        return await self.database.run(_create, creates=True)

    async def next_serial(self, name: str) -> int:
        """A failure is not retried: it may have committed, and that would leave a gap that nobody saw."""
        has_turn = False
        try:
            async with asyncio.timeout(self._timeout), self._turns.setdefault(name, asyncio.Lock()):
                has_turn = True
                table, number = await self.database.run(lambda session: self._next(session, name))
        except TimeoutError:
            cause = (
                self.database.delay_cause() if has_turn else "earlier calls for the counter are still waiting"
            )
            raise Unavailable(f"gave up on {show(name)} after {self._timeout:g} s: {cause}") from None
        except MissingTable:
            raise _no_table(self.database.name, name) from None
        key = self.database.place, table, name
        highest[key] = max(number, highest.get(key, 0))
        if len(highest) > MAX_REMEMBERED:
            del highest[next(iter(highest))]
        return number

    async def close(self) -> None:
        await self.database.close()

    async def _next(self, session: Session, name: str) -> tuple[str, int]:
        table = await session.table(TABLE)
        seen = highest.get((self.database.place, table, name), 0)
        # The usual case in one statement. A connection has checked the table within the last few seconds.
        if session.sql is Postgres and table in session.fit:
            session.may_repeat = False
            for row in await session.fetch(
                f"""UPDATE {table} SET last_number = last_number + 1
                WHERE name = {session.quote(name)} AND last_number >= {seen:d}
                AND current_setting('transaction_isolation') = 'read committed'
                RETURNING last_number, {COMMIT_DURABLY}"""
            ):
                return table, row["last_number"]
        await session.require_fit(table)
        return table, await _advance(session, table, name, seen, begins=True)


def create_on(connection: Any) -> bool:
    """`SerialTable.create` on the application's connection, outside a transaction."""
    return ApplicationSession(connection).run(_create)


def next_on(connection: Any, name: str) -> int:
    """A number in the application's transaction. That may be rolled back, so it is not remembered."""
    own = ApplicationSession(connection)

    async def take(session: Session) -> int:
        await session.require_fit(table := await session.table(TABLE))
        return await _advance(session, table, name, highest.get((own.place, table, name), 0), begins=False)

    try:
        return own.run(take)
    except MissingTable:
        raise _no_table(own.name, name) from None


async def _create(session: Session) -> bool:
    await session.require_fit(await session.table(TABLE))
    return await session.create(TABLE, _COLUMNS)


async def _lock(session: Session, table: str, quoted: str, may_be_new: bool, begins: bool) -> None:
    """A write, which also makes the row.

    On MySQL, two that wait for a new row deadlock if it is rolled back. So they queue for a named lock.
    """
    queue = None
    if (
        session.sql is Mysql
        and may_be_new
        and not await session.fetch(f"SELECT 1 FROM {table} WHERE name = {quoted}")
    ):
        with suppress(RingIdError):  # the server has no such locks
            name = f"CONCAT('ringid ', CRC32(DATABASE()), ' ', CRC32({quoted}))"
            queue = await session.value(f"GET_LOCK({name}, @@innodb_lock_wait_timeout)") and name
    if begins:
        await session.begin()
    or_lock = f"{session.sql.OR_SET.format(key='name')} last_number = {TABLE}.last_number"
    try:
        await session.execute(f"INSERT INTO {table} (name, last_number) VALUES ({quoted}, 0) {or_lock}")
    finally:
        if queue:
            with suppress(Exception):  # a connection that has broken holds no lock
                await session.execute(f"DO RELEASE_LOCK({queue})")


async def _advance(session: Session, table: str, name: str, seen: int, *, begins: bool) -> int:
    """On a connection that commits each statement, another may come between the read and the write."""
    await _lock(session, table, quoted := session.quote(name), not seen, begins)
    earlier = None
    while True:
        rows = await session.fetch(
            f"SELECT last_number FROM {table} WHERE name = {quoted} {session.sql.FOR_UPDATE}"
        )
        if len(rows) != 1 or (last := rows[0]["last_number"]) == earlier:
            raise ConfigError(f"the counter {show(name)} is not one row that can be updated: check {TABLE}")
        if not isinstance(last, int) or not 0 <= last < MAX_ID:
            raise ConfigError(f"the counter {show(name)} is at {show(last)}: expected 0 to {MAX_ID - 1}")
        if last < seen:
            raise ConfigError(
                f"the counter {show(name)} has gone back from {seen} to {last}, as after a restore: "
                f"set its last_number in {TABLE} to the highest that was issued"
            )
        if await session.execute(
            f"UPDATE {table} SET last_number = {last + 1} WHERE name = {quoted} AND last_number = {last}"
        ):
            return last + 1
        earlier = last


def _no_table(database: str, name: str) -> ConfigError:
    return ConfigError(
        f"{database} has no table {TABLE}: make it with `ringid serial init`. If it "
        "was dropped, that repeats numbers, unless you first stop its users and then insert a row "
        f"with the name {show(name)} and the last_number that was issued"
    )
