"""The table `ringid_serial`: a row for each text around a number, holding the last number given.

Only `create` makes the table. If taking a number did, a table that was dropped would give a second number 1.
"""

import asyncio
import math
from weakref import WeakValueDictionary

import sqlalchemy as sa
from sqlalchemy.dialects import mysql, postgresql, sqlite
from sqlalchemy.schema import CreateTable

from ringid._util.values import MAX_ID, show
from ringid.counters.durability import COMMIT_DURABLY, require_durable
from ringid.counters.pattern import MAX_PATTERN_LENGTH
from ringid.errors import ConfigError, RingIdError, Unavailable
from ringid.sql.database import Database
from ringid.sql.failures import MissingTable

MAX_CONNECTIONS = 8
# On PostgreSQL, how long after `_advance` has checked the table a single statement will do.
TRUST_SECONDS = 5

RINGID_SERIAL = sa.Table(
    "ringid_serial",
    sa.MetaData(),
    sa.Column("name", sa.String(2 * MAX_PATTERN_LENGTH), primary_key=True),  # %Y takes twice its room
    sa.Column("last_number", sa.BigInteger, nullable=False),
    mysql_engine="InnoDB",
    mysql_charset="utf8mb4",
    mysql_collate="utf8mb4_bin",
)
_column = RINGID_SERIAL.c
_FIRST = {"name": sa.bindparam("counter"), "last_number": 1}
_NEXT = {"last_number": _column.last_number + 1}
_ADVANCE = {
    "mysql": mysql.insert(RINGID_SERIAL).values(_FIRST).on_duplicate_key_update(_NEXT),
    "postgresql": postgresql.insert(RINGID_SERIAL)
    .values(_FIRST)
    .on_conflict_do_update(index_elements=["name"], set_=_NEXT),
    "sqlite": sqlite.insert(RINGID_SERIAL)
    .values(_FIRST)
    .on_conflict_do_update(index_elements=["name"], set_=_NEXT),
}
_LAST = sa.select(_column.last_number).where(_column.name == sa.bindparam("counter"))

# PostgreSQL's usual case in one statement. It changes nothing where `_advance` has more to do or to say.
_ADVANCE_AT_ONCE = f"""
    UPDATE ringid_serial SET last_number = last_number + 1
    WHERE name = $1 AND last_number >= 0 AND current_setting('transaction_isolation') = 'read committed'
    RETURNING last_number, {COMMIT_DURABLY}"""


class SerialTable:
    """It serves one event loop."""

    def __init__(self, url: str, timeout: float) -> None:
        self.database = Database(url, timeout, reuses=True, connections=MAX_CONNECTIONS)
        self._timeout = timeout
        self._trusted_until_mono = -math.inf
        # Calls for one counter take turns here rather than at its row, where each would need a connection.
        self._turns: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()

    async def create(self) -> bool:
        """Make the table, and return whether it was missing."""
        if await self._exists():
            return False
        try:
            await self.database.run(lambda db: db.execute(CreateTable(RINGID_SERIAL)), creates=True)
        except RingIdError:
            if await self._exists():  # another process has just made it
                return False
            raise
        return True

    async def next_serial(self, name: str) -> int:
        """A failure is not retried: it may have committed, and that would leave a gap that nobody saw."""
        has_turn = False
        try:
            async with asyncio.timeout(self._timeout), self._turns.setdefault(name, asyncio.Lock()):
                has_turn = True
                return await self._next(name)
        except TimeoutError:
            cause = (
                self.database.delay_cause() if has_turn else "earlier calls for the counter are still waiting"
            )
            raise Unavailable(f"gave up on {show(name)} after {self._timeout:g} s: {cause}") from None
        except MissingTable:
            raise ConfigError(
                f"{self.database.name} has no table ringid_serial: make it with `ringid serial init`. If it "
                "was dropped, that repeats numbers, unless you first stop its users and then insert a row "
                f"with the name {show(name)} and the last_number that was issued"
            ) from None

    async def close(self) -> None:
        await self.database.close()

    async def _next(self, name: str) -> int:
        now_mono = asyncio.get_running_loop().time()
        if now_mono < self._trusted_until_mono and (
            last := await self.database.value_of(_ADVANCE_AT_ONCE, name)
        ):
            return int(last)
        number = await self.database.run(lambda db: _advance(db, name), writes=True)
        if self.database.dialect == "postgresql":
            self._trusted_until_mono = now_mono + TRUST_SECONDS
        return number

    async def _exists(self) -> bool:
        try:
            await self.database.run(lambda db: db.scalar(_LAST, {"counter": ""}))
        except MissingTable:
            return False
        return True


def _advance(db: sa.Connection, name: str) -> int:
    require_durable(db, RINGID_SERIAL)
    db.execute(_ADVANCE[db.dialect.name], {"counter": name})
    number = db.scalar(_LAST, {"counter": name})
    if not isinstance(number, int) or number < 1:  # SQLite overflows to a float
        raise ConfigError(f"the counter {show(name)} would give {show(number)}: expected 1 to {MAX_ID}")
    return number
