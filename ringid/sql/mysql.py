"""MySQL and MariaDB, through aiomysql, from a URL that was written for any client of theirs."""

import math
import re
import ssl
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from ringid._util.values import read_bool, show
from ringid.errors import ConfigError, RingIdError, Unavailable, missing_extra
from ringid.sql.session import MAX_IDLE_SECONDS, Busy, Fault, MissingTable, Row, Server, ServerSession
from ringid.sql.url import DatabaseUrl

# MariaDB runs only the first comment, and MySQL only the second.
STATUS = "/*M! information_schema.global_status */ /*!50700 performance_schema.global_status */"
TABLE_FACTS = "information_schema.tables WHERE table_schema = DATABASE() AND table_name = {table}"

_ERRORS: dict[object, type[RingIdError]] = {
    1146: MissingTable,
    **dict.fromkeys((1040, 1203, 1226), Busy),
    **dict.fromkeys((1044, 1045, 1049, 1054, 1130, 1142, 1143, 1698, 3159), ConfigError),  # access, names
    **dict.fromkeys((1062, 1264, 1267, 1364, 1366, 1406), ConfigError),  # values
}
_OPTIONS = (
    "unix_socket",
    "ssl_mode",
    "ssl_ca",
    "ssl_cert",
    "ssl_key",
    "ssl_verify_cert",
    "ssl_verify_identity",
)
_SPELLINGS = {"sslmode": "ssl_mode", "ssl": "ssl_mode", "sslaccept": "ssl_mode", "socket": "unix_socket"}
# These tune the application's own driver or pool.
_IGNORED = (
    *("charset", "encoding", "collation", "connect_timeout", "read_timeout", "write_timeout", "reconnect"),
    *("pool", "pool_timeout", "connection_limit", "conn_max_age", "conn_health_checks", "auth_plugin"),
)
_TLS_MODES = ("disabled", "preferred", "required", "verify_ca", "verify_identity")
_TLS_ALIASES = {
    "disable": "disabled",
    "false": "disabled",
    "prefer": "preferred",
    "require": "required",
    "true": "required",
    "verify_full": "verify_identity",
    "strict": "verify_identity",
}


class MysqlSession(ServerSession):
    @property
    def is_closed(self) -> bool:
        return bool(self._connection.is_lost)

    async def close(self) -> None:
        try:
            with suppress(Exception):
                await self._connection.ensure_closed()
        finally:
            self._connection.close()

    async def become_spare(self, count: int, idle_s: int) -> bool:
        most = "LEAST(@@max_connections, COALESCE(NULLIF(@@max_user_connections, 0), @@max_connections))"
        tries = (f"({10 * n} <= {most} AND GET_LOCK('ringid spare {n}', 0))" for n in range(1, count + 1))
        if is_spare := bool(await self.value(" OR ".join(tries))):
            await self.execute(f"SET wait_timeout = {idle_s}")
        return is_spare

    async def _fetch(self, query: str) -> list[Row]:
        async with self._connection.cursor() as cursor:
            await cursor.execute(query)
            names = [column[0] for column in cursor.description]
            return [dict(zip(names, row, strict=True)) for row in await cursor.fetchall()]

    async def _execute(self, statements: Sequence[str]) -> int:
        async with self._connection.cursor() as cursor:
            await cursor.execute(";".join(statements))
            while await cursor.nextset():
                pass
            return int(cursor.rowcount)


class Mysql(Server):
    NAME = "mysql"
    DEFAULT_PORT = 3306
    BEGIN = "START TRANSACTION"
    SKIP_LOCKED = "/*M!100600 SKIP LOCKED */ /*!80001 SKIP LOCKED */"
    OR_SET = "ON DUPLICATE KEY UPDATE"
    TABLE_OPTIONS = "ENGINE=InnoDB CHARACTER SET utf8mb4 COLLATE utf8mb4_bin"
    # An administrator can write in spite of read_only. Only MariaDB tells every user that it replicates.
    FAULTS = (
        Fault(
            "@@read_only OR @@innodb_read_only", Unavailable, "it is a read-only replica, so name the primary"
        ),
        Fault(
            "FALSE /*M! OR EXISTS (SELECT 1 FROM information_schema.global_status "
            "WHERE variable_name = 'Slaves_running' AND variable_value <> '0') */",
            Unavailable,
            "it is a replica, so name the primary or stop the replication",
        ),
        Fault(
            f"EXISTS (SELECT 1 FROM {TABLE_FACTS} AND NOT engine <=> 'InnoDB')",
            ConfigError,
            "{table} is not an InnoDB table, so it could lose a write: run ALTER TABLE {table} ENGINE=InnoDB",
        ),
    )

    @staticmethod
    def quote(text: str) -> str:
        """What a backslash means depends on sql_mode, and what other bytes mean on the character set."""
        return f"'{text}'" if re.fullmatch(r"[ -&(-\[\]-~]*", text) else f"_utf8mb4 X'{text.encode().hex()}'"

    @staticmethod
    def classify(error: BaseException) -> type[RingIdError]:
        return _ERRORS.get(error.args[0] if error.args else None, Unavailable)

    def __init__(self, url: DatabaseUrl) -> None:
        spelt = {name.replace("-", "_"): value for name, value in url.options.items()}
        options = {_SPELLINGS.get(name, name): value for name, value in spelt.items() if name not in _IGNORED}
        if read_bool(options.pop("ssl_disabled", "false")):
            options["ssl_mode"] = "disabled"
        for name in options.keys() - _OPTIONS:
            raise ValueError(f"options among {', '.join(_OPTIONS)}, not {show(name)}")
        if len(url.hosts) > 1:
            raise ValueError("one host, since MySQL does not always tell a client which is the primary")
        if not url.database:
            raise ValueError("a database name after the host")
        self.hosts, mode = url.hosts, _tls_mode(options)
        self._arguments: dict[str, Any] = {
            "host": url.hosts[0][0] or "localhost",
            "port": url.hosts[0][1] or self.DEFAULT_PORT,
            "user": url.user,
            "db": url.database,
            "unix_socket": options.get("unix_socket"),
            "tls": None if mode == "preferred" and "unix_socket" in options else _tls(mode, options),
            "needs_tls": mode not in ("disabled", "preferred"),
        }
        try:
            from ringid.sql.mysql_login import log_in
        except ImportError:
            raise missing_extra("MySQL", "mysql") from None
        self._log_in, self._password = log_in, url.password

    async def connect(self, name: str, lock_wait_s: float) -> ServerSession:
        connection = await self._log_in(password=self._password(), **self._arguments)
        session, wait_s = MysqlSession(Mysql, name, connection), math.ceil(lock_wait_s)
        try:
            await session.execute(
                # By the server's defaults, a transaction could be open already, or begin at each COMMIT.
                "SET completion_type = 0, autocommit = 1",
                "COMMIT",
                "SET SESSION TRANSACTION ISOLATION LEVEL REPEATABLE READ",
                # Outside strict mode, a value that does not fit its column is cut to fit. In a zone with
                # summer time, one hour a year would read as another.
                "SET sql_mode = 'STRICT_ALL_TABLES,NO_ENGINE_SUBSTITUTION', time_zone = '+00:00'",
                # The server does not notice that a client has left a statement which waits for a lock.
                f"SET lock_wait_timeout = {wait_s}, innodb_lock_wait_timeout = {wait_s}, "
                f"wait_timeout = {MAX_IDLE_SECONDS}",
            )
        except BaseException:
            connection.close()
            raise
        return session


def _tls_mode(options: dict[str, str]) -> str:
    """`ssl_mode` decides. Without it, the other options imply one, as they do for PyMySQL."""
    cert, identity = (options.get(f"ssl_verify_{what}") for what in ("cert", "identity"))
    if identity and read_bool(identity):
        implied = "verify_identity"
    elif cert:
        implied = "verify_ca" if read_bool(cert) else "required"
    elif "ssl_ca" in options:
        implied = "verify_ca" if identity else "verify_identity"
    else:
        implied = "required" if "ssl_cert" in options else "preferred"
    mode = options.get("ssl_mode", implied).lower().replace("-", "_")
    mode = _TLS_ALIASES.get(mode, mode)
    if mode not in _TLS_MODES:
        raise ValueError(f"an ssl_mode among {', '.join(_TLS_MODES)}")
    # `ssl=true&ssl_verify_cert=true` asks for both.
    return max(mode, implied, key=_TLS_MODES.index) if (cert or identity) and "verify" in implied else mode


def _tls(mode: str, options: dict[str, str]) -> ssl.SSLContext | None:
    if mode == "disabled":
        return None
    try:
        if mode.startswith("verify"):
            context = ssl.create_default_context(cafile=options.get("ssl_ca"))
            context.check_hostname = mode == "verify_identity"
            context.verify_flags &= ~ssl.VERIFY_X509_STRICT  # it refuses the authority that MySQL generates
        else:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
            context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
        if "ssl_cert" in options:
            context.load_cert_chain(options["ssl_cert"], options.get("ssl_key"))
    except OSError as error:
        raise ValueError(f"readable PEM files in ssl_ca, ssl_cert and ssl_key ({error})") from None
    return context
