"""`mysql://`: the SQL of the lease table on MySQL and MariaDB."""

from ringid.core.records import HEADER_FIELD, Write
from ringid.sql.mysql import STATUS, TABLE_FACTS
from ringid.stores.sql import HISTORY_TABLE, TABLE, SqlStore

_KEY = "namespace VARCHAR(64), field VARCHAR(64)"


class MysqlStore(SqlStore):
    NOW_MS = "FLOOR(UNIX_TIMESTAMP(SYSDATE(3)) * 1000)"
    # The uptime is counted to the start of the statement, so the difference is exactly the server's start.
    SERVER_RUN = f"""(SELECT CONCAT_WS('.', @@hostname, @@port, @@server_id,
        UNIX_TIMESTAMP() - CAST(variable_value AS SIGNED)) FROM {STATUS}
        WHERE variable_name = 'Uptime' AND variable_value <> '')"""
    TABLE_IDENTITY = (
        f"(SELECT CAST(UNIX_TIMESTAMP(create_time) AS CHAR) COLLATE utf8mb4_bin FROM {TABLE_FACTS})"
    )
    COLUMNS = {  # noqa: RUF012
        TABLE: f"{_KEY}, value TEXT, made_in VARCHAR(64) NOT NULL, PRIMARY KEY (namespace, field)",
        HISTORY_TABLE: f"{_KEY}, value MEDIUMTEXT NOT NULL, PRIMARY KEY (namespace, field)",
    }
    UNLESS_PRESENT = "ON DUPLICATE KEY UPDATE namespace = namespace"

    def _update(self, table: str, write: Write, of_server: str, of_rows: str) -> list[str]:
        """The header is locked first, and shared. Its own writers would deadlock if they shared it too.

        The binary log keeps the UPDATE's text, so what concerns the server is worked out beforehand. SYSDATE
        makes it keep the rows too, or a replica would judge the conditions anew.
        """
        first, second = "fh" if write.field == HEADER_FIELD else "hf"
        return [
            f"SET @fit = ({of_server})",
            f"UPDATE {table} {first} STRAIGHT_JOIN {table} {second} SET f.value={self._quote(write.value)} "
            f"WHERE {self._row('h', HEADER_FIELD)} AND {self._row('f', write.field)} "
            f"AND {of_rows} AND @fit AND SYSDATE()",
        ]
