"""`postgresql://`: the SQL of the lease table."""

from ringid.core.records import HEADER_FIELD, Write
from ringid.sql import postgres
from ringid.sql.session import Session
from ringid.stores.sql import HISTORY_TABLE, TABLE, SqlStore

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
