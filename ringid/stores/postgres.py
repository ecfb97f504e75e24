"""`postgresql://`: the SQL of the lease table, and the proof that a restart was clean.

A restart lost nothing if the server needed no recovery, and went on from the shutdown of the very run that
the header names, less than a lease ago. An older shutdown may be that of a copy of the server's files. To
tell that run's shutdown from a later one, nodes note what the run looks like, beside the history.
"""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

from ringid.core import records
from ringid.core.records import HEADER_FIELD, Header, Reading, Write
from ringid.errors import RingIdError
from ringid.sql import postgres
from ringid.sql.session import Session
from ringid.stores.base import Outcome
from ringid.stores.sql import HISTORY_TABLE, TABLE, SqlStore

NOTE_FIELD = "run"
# For each version that was tested, the count of requested checkpoints, of which a shutdown is one.
_SHUTDOWNS = {
    **dict.fromkeys((15, 16), "pg_stat_get_bgwriter_requested_checkpoints()"),
    **dict.fromkeys((17, 18), "pg_stat_get_checkpointer_num_requested()"),
}
# It changes at a promotion, and when statistics are lost, as in a crash or a base backup.
_LINEAGE = f"{postgres.TIMELINE} || '.' || extract(epoch FROM (pg_stat_get_archiver()).stats_reset)"
_KEY = "namespace text, field text"


class PostgresStore(SqlStore):
    NOW_MS = postgres.NOW_MS
    # A server becomes a primary at most once in a run, so its timeline would add nothing.
    SERVER_RUN = "(extract(epoch FROM pg_postmaster_start_time()) * 1000000)::bigint::text"
    # A database that is made from a template has the template's file nodes.
    TABLE_IDENTITY = """(SELECT oid || '.' || pg_relation_filenode(to_regclass({table}))
        FROM pg_database WHERE datname = current_database())"""
    COLUMNS = {  # noqa: RUF012
        TABLE: f"{_KEY}, value text, made_in text NOT NULL, PRIMARY KEY (namespace, field)",
        HISTORY_TABLE: f"{_KEY}, value text NOT NULL, PRIMARY KEY (namespace, field)",
    }
    UNLESS_PRESENT = "ON CONFLICT (namespace, field) DO NOTHING"
    _noted = ""  # the latest incarnation that this object has noted

    async def _read(self, session: Session, fields: Sequence[str] | None) -> Reading:
        reading = await super()._read(session, fields)
        text = reading.fields.get(HEADER_FIELD)
        if text and f'"{reading.incarnation}"' not in text and (shutdowns := self._shutdowns(session)):
            with suppress(RingIdError):  # any doubt is fenced
                if header := records.decode({HEADER_FIELD: text})[0]:
                    return replace(reading, follows=await self._follows(session, reading, header, shutdowns))
        return reading

    async def _write(self, session: Session, write: Write) -> Outcome:
        outcome = await super()._write(session, write)
        shutdowns = self._shutdowns(session)
        if outcome is Outcome.WRITTEN and write.incarnation != self._noted and shutdowns:
            self._noted = write.incarnation
            with suppress(RingIdError):  # the next restart is then fenced
                note = await session.value(f"concat_ws(' ', {self.SERVER_RUN}, {_LINEAGE}, {shutdowns})")
                await self._write_history(session, NOTE_FIELD, note)
        return outcome

    def _shutdowns(self, session: Any) -> str | None:
        return None if self._durable else _SHUTDOWNS.get(session.version)

    async def _follows(
        self, session: Session, reading: Reading, header: Header, shutdowns: str
    ) -> str | None:
        """The shutdown was that run's if it is the only one since the note, or a lease ran until then."""
        earlier, _, note = (await self._read_history(session, NOTE_FIELD)).partition(" ")
        run, slash, moved_to = reading.incarnation.partition("/")
        table = await session.table(TABLE)
        lease_ran = f"""SELECT FROM {table} WHERE namespace = {self._quote(self.namespace)}
            AND substring(value FROM '"checkpoint_ms":([0-9]+)')::numeric
                > 1000 * (extract(epoch FROM checkpoint_time) + 1)"""
        is_clean = await session.fetch(
            f"""SELECT FROM pg_control_checkpoint()
            WHERE {self.SERVER_RUN} = {self._quote(run)} AND pg_last_wal_replay_lsn() IS NULL
            AND checkpoint_lsn = redo_lsn AND pg_postmaster_start_time() - checkpoint_time
                BETWEEN '0' AND '{header.lease_ms:d} ms'
            AND {_LINEAGE} = split_part({self._quote(note)}, ' ', 1)
            AND (({shutdowns} - 1)::text = split_part({self._quote(note)}, ' ', 2) OR EXISTS ({lease_ran}))"""
        )
        return earlier + slash + moved_to if is_clean else None

    def _update(self, table: str, write: Write, of_server: str, of_rows: str) -> list[str]:
        """The row is locked beforehand, or the UPDATE would read the clock and then wait for the lock."""
        field, header = self._row("f", write.field), self._row("h", HEADER_FIELD)
        return [
            f"SELECT FROM {table} f WHERE {field} FOR UPDATE",
            f"""UPDATE {table} f SET value = {self._quote(write.value)}
            FROM (SELECT * FROM {table} h WHERE {header} FOR SHARE) h
            WHERE {field} AND {of_rows} AND {of_server}""",
        ]

    async def _other_tables(self, session: Session, table: str) -> list[str]:
        rows = await session.fetch(
            f"""SELECT relnamespace::regnamespace || '.' || relname AS name FROM pg_class
            WHERE relname = '{TABLE}' AND relkind = 'r' AND relpersistence <> 't' ORDER BY 1"""
        )
        return [row["name"] for row in rows if row["name"] != table]
