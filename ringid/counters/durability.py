"""Makes sure that a counter's commit outlives a crash, or refuses its table."""

import sqlalchemy as sa

from ringid.errors import ConfigError
from ringid.sql.engines import MAX_IDLE_SECONDS

# For PostgreSQL. Like the other setting below, it lasts for one transaction.
COMMIT_DURABLY = """
    CASE current_setting('synchronous_commit') WHEN 'off'
        THEN set_config('synchronous_commit', 'on', true) END"""

# Each gives a row that begins with a name if the table can lose a commit or ignores row locks.
_WEAKNESS = {
    "mysql": """
        SELECT t.engine FROM information_schema.tables t JOIN information_schema.engines e USING (engine)
        WHERE t.table_schema = DATABASE() AND t.table_name = :name AND e.transactions <> 'YES'""",
    "postgresql": f"""
        SELECT CASE WHEN relpersistence <> 'p' THEN 'UNLOGGED' END, {COMMIT_DURABLY},
            set_config('idle_in_transaction_session_timeout', '{MAX_IDLE_SECONDS}s', true)
        FROM pg_class WHERE oid = to_regclass(:name)""",
}


def require_durable(db: sa.Connection, table: sa.Table) -> None:
    query = _WEAKNESS.get(db.dialect.name)
    if query and (weakness := db.scalar(sa.text(query), {"name": table.name})):
        raise ConfigError(
            f"{table.name} is {weakness}, so it could repeat IDs after a crash: "
            "make it ENGINE=InnoDB on MySQL, or SET LOGGED on PostgreSQL"
        )
