"""Leases in a table of PostgreSQL or MySQL, with a row for each field.

Invariant: whatever takes a lock is one message to the server, which commits it without hearing from the
node again. So a node that is paused or cut off holds no lock. A connection lasts for one renewal, but for
a few spares.

A write is one UPDATE, which locks the header's row and the field's. An absent row cannot be locked, so it
is first inserted with a NULL value, which reads as absent.

The incarnation names the run of the server, and so changes at a restart, a failover or a recovery. A dump
restored into a running server makes the table anew, which the server shows as a new identity. That cannot
simply be added, because the first header is composed before the table exists. Instead each row notes the
table that it was made in, and the identity is added once the header is found in another.
"""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import ClassVar

from ringid._util import urls
from ringid._util.values import show
from ringid.core.records import HEADER_FIELD, Reading, Write
from ringid.errors import ConfigError, Unavailable
from ringid.sql.database import ServerDatabase
from ringid.sql.session import MissingTable, Session
from ringid.stores.base import Outcome, Store, judge

TABLE = "ringid_lease"
HISTORY_TABLE = "ringid_history"
# Connecting costs the server more than a statement does, so a write reuses the connection of its read.
LINGER_S = 0.01
MAX_LOCK_WAIT_S = 3


class SqlStore(Store):
    """A subclass gives its server's SQL."""

    NOW_MS: ClassVar[str]  # the real clock, which moves during a statement
    SERVER_RUN: ClassVar[str]
    TABLE_IDENTITY: ClassVar[str]  # of a `{table}`
    COLUMNS: ClassVar[dict[str, str]]  # by table
    UNLESS_PRESENT: ClassVar[str]  # ends an INSERT
    is_costly = True

    def __init__(self, url: str, namespace: str, durable: bool) -> None:
        self.name, self.namespace, self._durable = urls.redact(url), namespace, durable
        self.database = ServerDatabase(url, self.name, None, LINGER_S, MAX_LOCK_WAIT_S)
        self._quote = self.database.sql.quote

    @abstractmethod
    def _update(self, table: str, write: Write, of_server: str, of_rows: str) -> list[str]:
        """Set the field if both conditions hold, with its row `f` and the header's row `h` locked."""

    async def _other_tables(self, session: Session, table: str) -> list[str]:
        """The database's other lease tables."""
        return []

    async def read(self, fields: Sequence[str] | None = None) -> Reading:
        return await self.database.run(lambda session: self._read(session, fields))

    async def write(self, write: Write) -> Outcome:
        outcome = await self.database.run(lambda session: self._write(session, write))
        if outcome is Outcome.WRITTEN and write.field != HEADER_FIELD:
            await self.database.keep_spare()
        return outcome

    async def rivals(self, *, reserve: bool = False) -> list[str]:
        """A namespace is reserved by its header's row. Of two that add theirs at once, one sees the other."""

        async def look(session: Session) -> list[str]:
            if (found := await self._rivals(session)) or not reserve:
                return found
            await self._add_row(session, HEADER_FIELD)
            return await self._rivals(session)

        return await self.database.run(look)

    async def prepare(self) -> None:
        with suppress(ConfigError):  # a user who may not make it can still hold leases
            await self.database.run(
                lambda session: session.create(HISTORY_TABLE, self.COLUMNS[HISTORY_TABLE])
            )

    async def read_history(self, field: str) -> str:
        return await self.database.run(lambda session: self._read_history(session, field))

    async def write_history(self, field: str, text: str) -> None:
        await self.database.run(lambda session: self._write_history(session, field, text))

    async def close(self) -> None:
        await self.database.close()

    def _row(self, alias: str, field: str) -> str:
        return f"{alias}.namespace={self._quote(self.namespace)} AND {alias}.field={self._quote(field)}"

    def _identity(self, table: str) -> str:
        return self.TABLE_IDENTITY.format(table=self._quote(table))

    async def _read(self, session: Session, fields: Sequence[str] | None) -> Reading:
        table = await session.table(TABLE)
        named = f"AND f.field IN ({', '.join(map(self._quote, {HEADER_FIELD, *fields}))})" if fields else ""
        facts = f"{self.NOW_MS} AS now_ms, {session.sql.fault(table)} AS fault, {self.SERVER_RUN} AS run"
        try:
            rows = await session.fetch(
                f"""SELECT {facts}, {self._identity(table)} AS made_now, f.made_in, f.field, f.value
                FROM (SELECT 1) AS always LEFT JOIN {table} f ON f.namespace = {self._quote(self.namespace)}
                {named}"""
            )
        except MissingTable:
            rows = await session.fetch(f"SELECT {facts}")
        first = rows[0]
        session.refuse(first["fault"], table)
        if not first["run"] and not self._durable:
            raise ConfigError(
                f"{self.name} reports no uptime, so a restart that loses writes would go unnoticed: "
                "use another store, or set durable if it can lose none"
            )
        is_moved = any(row.get("field") == HEADER_FIELD and row["made_in"] != row["made_now"] for row in rows)
        incarnation = (first["run"] or "") + (f"/{first['made_now']}" if is_moved else "")
        found = {row["field"]: row["value"] for row in rows if row.get("value") is not None}
        if fields and HEADER_FIELD not in fields:
            found.pop(HEADER_FIELD, None)
        return Reading(int(first["now_ms"]), incarnation, found)

    async def _write(self, session: Session, write: Write) -> Outcome:
        session.may_repeat = False
        for is_first_try in (True, False):
            with suppress(MissingTable):
                if await session.execute(*self._write_statements(await session.table(TABLE), write)):
                    return Outcome.WRITTEN
            reading = await self._read(session, (HEADER_FIELD, write.field))
            outcome = judge(write, reading.fields, reading.incarnation, reading.now_ms)
            if outcome is not Outcome.WRITTEN:
                return outcome
            if is_first_try:
                for field in {HEADER_FIELD, write.field} - reading.fields.keys():
                    await self._add_row(session, field)
        return Outcome.CONFLICT

    def _write_statements(self, table: str, write: Write) -> list[str]:
        def holds(alias: str, value: str | None) -> str:
            return f"{alias}.value IS NULL" if value is None else f"{alias}.value={self._quote(value)}"

        run, _, moved_to = write.incarnation.partition("/")
        identity = self._identity(table)
        of_rows = [holds("h", write.old_header), holds("f", write.old_value)]
        of_rows += [f"{identity}={self._quote(moved_to) if moved_to else 'h.made_in'}"]
        of_rows += [f"h.made_in<>{self._quote(moved_to)}"] if moved_to else []
        if write.within_ms:
            of_rows.append(f"{self.NOW_MS} BETWEEN {write.within_ms[0]:d} AND {write.within_ms[1]:d}")
        of_server = (
            f"COALESCE({self.SERVER_RUN}, '')={self._quote(run)} AND {self.database.sql.fault(table)} IS NULL"
        )
        return self._update(table, write, of_server, " AND ".join(of_rows))

    async def _rivals(self, session: Session) -> list[str]:
        table, found = await session.table(TABLE), []
        for each in (table, *await self._other_tables(session, table)):
            where = "" if each == table else f" in {show(each)}"
            try:
                rows = await session.fetch(f"SELECT namespace FROM {each} WHERE field = '{HEADER_FIELD}'")
            except MissingTable:
                continue
            except ConfigError:
                if each == table:
                    raise
                found.append(f"one that this user may not read{where}")
                continue
            names = {row["namespace"] for row in rows} - ({self.namespace} if each == table else set())
            found += [show(name) + where for name in sorted(names)]
        return found

    async def _add_row(self, session: Session, field: str) -> None:
        def insert(table: str) -> str:
            row = f"{self._quote(self.namespace)}, {self._quote(field)}, {self._identity(table)}"
            return f"INSERT INTO {table} (namespace, field, made_in) VALUES ({row}) {self.UNLESS_PRESENT}"

        await self._insert(session, TABLE, insert)

    async def _read_history(self, session: Session, field: str) -> str:
        with suppress(MissingTable):
            table = await session.table(HISTORY_TABLE)
            for row in await session.fetch(f"SELECT value FROM {table} h WHERE {self._row('h', field)}"):
                return str(row["value"])
        return ""

    async def _write_history(self, session: Session, field: str, text: str) -> None:
        row = ", ".join(map(self._quote, (self.namespace, field, text)))
        or_set = f"{session.sql.OR_SET.format(key='namespace, field')} value = {self._quote(text)}"
        await self._insert(
            session, HISTORY_TABLE, lambda table: f"INSERT INTO {table} VALUES ({row}) {or_set}"
        )

    async def _insert(self, session: Session, name: str, insert: Callable[[str], str]) -> None:
        try:
            await session.execute(insert(await session.table(name)))
        except MissingTable:
            await session.create(name, self.COLUMNS[name])
            try:
                await session.execute(insert(await session.table(name)))
            except MissingTable:
                raise Unavailable(f"{self.name}: {name} was dropped just after it was made") from None
