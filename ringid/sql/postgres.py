"""PostgreSQL, through asyncpg, from a URL that was written for libpq or for a framework.

Every call uses the simple query protocol. With parameters, asyncpg first sends the statement alone, and the
server holds a lock on the table until the values follow.
"""

import json
import os
import ssl
from collections.abc import Sequence
from contextlib import suppress
from typing import Any
from urllib.parse import urlencode

from ringid._util.hosts import NoAnswer, first_answer
from ringid._util.tasks import MAX_CLOSE_SECONDS
from ringid._util.values import show
from ringid.errors import ConfigError, RingIdError, Unavailable, missing_extra
from ringid.sql.session import MAX_IDLE_SECONDS, Busy, Fault, MissingTable, Row, Server, ServerSession
from ringid.sql.url import DatabaseUrl, Host, read_host, read_port

# For one transaction. A crash of one server process loses an unsynced commit, and the server runs on.
COMMIT_DURABLY = """CASE current_setting('synchronous_commit') WHEN 'off'
    THEN set_config('synchronous_commit', 'on', true) END"""
# It changes when a replica is promoted, and not at a crash. Some hosted services refuse to say.
TIMELINE = "('x' || left(pg_walfile_name(pg_current_wal_lsn()), 8))::bit(32)::int"
NOW_MS = "floor(extract(epoch FROM clock_timestamp()) * 1000)::bigint"

_SPARE_LOCKS = 0x72696E67  # "ring"
# Classes of SQLSTATE: bad data, a failed login, no such database or schema, a bad statement or privilege.
_CONFIG_STATES = ("22", "23", "28", "3D", "3F", "42")
# PgBouncer gives all its refusals one SQLSTATE, and asyncpg has none for a server without TLS.
_CONFIG_SIGNS = (
    *("authentication failed", "no such database", "no such user", "unsupported startup"),
    "rejected SSL",
)
# These tune the application's own driver or pool. Any option that is not named in this file or known to
# asyncpg goes to the server as a setting, and the server refuses an unknown one by name.
_IGNORED = (
    *("connect_timeout", "tcp_user_timeout", "socket_timeout", "load_balance_hosts"),
    *("keepalives", "keepalives_idle", "keepalives_interval", "keepalives_count"),
    *("prepared_statement_cache_size", "statement_cache_size", "prepare_threshold", "pgbouncer", "supa"),
    *("pool", "pool_timeout", "connection_limit", "conn_max_age", "conn_health_checks"),
    *("client_encoding", "encoding", "fallback_application_name", "sslcompression", "gssdelegation"),
)
_UNSUPPORTED = ("hostaddr", "replication", "require_auth", "requirepeer", "sslcertmode", "sslcrldir")
# The values that asyncpg can honour, of options that it does not know.
_CHOICES = {
    "channel_binding": ("disable", "prefer", "require"),
    "gssencmode": ("disable", "prefer"),
    "sslsni": ("1",),
}
_TLS_ALIASES = {"true": "require", "1": "require", "no-verify": "require", "false": "disable", "0": "disable"}


class PostgresSession(ServerSession):
    @property
    def is_closed(self) -> bool:
        return bool(self._connection.is_closed())

    @property
    def version(self) -> int:
        return int(self._connection.get_server_version().major)

    async def close(self) -> None:
        """This cancels an abandoned statement, or those that wait for a lock would fill the server."""
        with suppress(Exception):
            await self._connection.close(timeout=MAX_CLOSE_SECONDS)

    async def become_spare(self, count: int, idle_s: int) -> bool:
        """Not behind a pooler, which shows its own process IDs, and would pass the lock to other clients."""
        query = f"""SELECT FROM pg_roles, pg_database, generate_series(1, least({count},
                least(current_setting('max_connections')::int,
                    nullif(rolconnlimit, -1), nullif(datconnlimit, -1)) / 10)) AS n
            WHERE rolname = session_user AND datname = current_database() AND CASE pg_backend_pid()
                WHEN {self._connection.get_server_pid():d} THEN pg_try_advisory_lock({_SPARE_LOCKS}, n) END"""
        return bool(await self.value(f"EXISTS ({query})"))

    async def _fetch(self, query: str) -> list[Row]:
        """COPY is the one way in which asyncpg returns rows from a simple query."""
        chunks: list[bytes] = []

        async def keep(chunk: bytes) -> None:
            chunks.append(bytes(chunk))

        as_json = f"WITH found AS ({query}) SELECT row_to_json(found.*) FROM found"
        await self._connection.copy_from_query(as_json, output=keep)
        lines = (
            b"".join(chunks).replace(b"\\\\", b"\\").splitlines()
        )  # in JSON, COPY escapes only backslashes
        return list(json.loads(b"[%b]" % b",".join(lines)))

    async def _execute(self, statements: Sequence[str]) -> int:
        """Statements in one message form one transaction, unless one of them begins a longer one."""
        settings = ("SET TRANSACTION ISOLATION LEVEL READ COMMITTED", f"SELECT {COMMIT_DURABLY}")
        count = (await self._connection.execute(";".join((*settings, *statements)))).rpartition(" ")[2]
        return int(count) if count.isdigit() else 0


def _is_table(condition: str) -> str:
    return f"EXISTS (SELECT FROM pg_class c WHERE oid = to_regclass({{table}}) AND {condition})"


class Postgres(Server):
    NAME = "postgresql"
    DEFAULT_PORT = 5432
    BEGIN = f"BEGIN; SET LOCAL idle_in_transaction_session_timeout = '{MAX_IDLE_SECONDS}s'"
    LOCATE = """SELECT quote_ident(current_schema()) AS schema,
        (SELECT relnamespace::regnamespace || '.' || relname FROM pg_class
            WHERE oid = to_regclass({table})) AS found"""
    FAULTS = (
        Fault("pg_is_in_recovery()", Unavailable, "it is a read-only replica, so name the primary"),
        Fault(
            "current_setting('transaction_read_only')::bool", Unavailable, "its transactions are read-only"
        ),
        Fault(
            "EXISTS (SELECT FROM pg_subscription_rel WHERE srrelid = to_regclass({table}))",
            Unavailable,
            "{table} is a logical replica, so name the publisher or drop the subscription",
        ),
        Fault(_is_table("relkind <> 'r'"), ConfigError, "{table} is not a plain table"),
        Fault(
            _is_table("relpersistence <> 'p'"),
            ConfigError,
            "{table} is UNLOGGED, and a crash would empty it: run ALTER TABLE {table} SET LOGGED",
        ),
        # A restore adds the key last. What was written before that would be joined by the dump's rows.
        Fault(
            _is_table("NOT EXISTS (SELECT FROM pg_index WHERE indrelid = c.oid AND indisunique)"),
            Unavailable,
            "{table} has no primary key, as in the middle of a restore",
        ),
    )

    @staticmethod
    def quote(text: str) -> str:
        return "E'" + text.replace("\\", "\\\\").replace("'", "''") + "'"

    @staticmethod
    def classify(error: BaseException) -> type[RingIdError]:
        state = str(getattr(error, "sqlstate", None) or getattr(error, "pgcode", ""))
        is_config = state.startswith(_CONFIG_STATES) or any(sign in str(error) for sign in _CONFIG_SIGNS)
        return {"42P01": MissingTable, "53300": Busy}.get(state, ConfigError if is_config else Unavailable)

    def __init__(self, url: DatabaseUrl) -> None:
        options = {name: value for name, value in url.options.items() if name not in _IGNORED}
        for name in options.keys() & _UNSUPPORTED:
            raise ValueError(f"no {name}, which the driver, asyncpg, does not support")
        chosen = {name: options.pop(name, values[0]).lower() for name, values in _CHOICES.items()}
        for name, value in chosen.items():
            if value not in _CHOICES[name]:
                raise ValueError(f"{name} to be {' or '.join(_CHOICES[name])}, not {show(value)}")
        self.hosts = _hosts(url, options)
        if len(self.hosts) > 1:
            options["target_session_attrs"] = "read-write"
        schema = options.pop("currentSchema", options.pop("schema", "public"))
        if schema != "public":  # PgBouncer refuses a search path, so the usual one is left unsaid
            options.setdefault("search_path", schema)
        self._arguments = {
            "user": url.user or None,
            "database": url.database or None,
            "ssl": _tls(options, binds_channel=chosen["channel_binding"] == "require"),
            # asyncpg takes libpq's options (sslmode, sslrootcert and so on) only as part of a DSN.
            "dsn": f"postgresql://?{urlencode({'application_name': 'ringid'} | options)}",
            # Behind PgBouncer, a named statement outlives its client and collides with the next one's.
            "statement_cache_size": 0,
        }
        try:
            import asyncpg  # type: ignore[import-untyped]
        except ImportError:
            raise missing_extra("PostgreSQL", "postgres") from None
        self._driver, self._password = asyncpg, url.password

    async def connect(self, name: str, lock_wait_s: float) -> ServerSession:
        """Of several hosts, to one that takes writes."""
        connection = await (self._find_primary() if len(self.hosts) > 1 else self._connect(self.hosts[0]))
        return PostgresSession(Postgres, name, connection)

    async def _connect(self, host: Host) -> Any:
        login = {"host": host[0], "port": host[1], "password": self._password() or None}
        return await self._driver.connect(**login, **self._arguments)

    async def _find_primary(self) -> Any:
        try:
            _, connection = await first_answer(self.hosts, self._connect, lambda late: late.terminate())
        except NoAnswer as none:
            failures = [
                self.explain(error, f"{host}:{port or 5432}") for (host, port), error in none.failures
            ]
            kinds = set(map(type, failures))
            kind = next(each for each in (ConfigError, Busy, Unavailable) if each in kinds)
            raise kind("; ".join(map(str, failures))) from None
        return connection


def _hosts(url: DatabaseUrl, options: dict[str, str]) -> list[Host]:
    """As in libpq, the options `host` and `port` override the URL's own. Either may be a list, or repeat."""

    def listed(name: str) -> list[str]:
        options.pop(name, None)
        return [part for value in url.query.get(name, ()) for part in value.split(",")]

    hosts = [read_host(text) for text in listed("host")] or [(name, None) for name, _ in url.hosts]
    ports = [read_port(text) for text in listed("port")] or [port for _, port in url.hosts]
    if len(ports) not in (1, len(hosts)):
        raise ValueError("one port, or one for each host")
    ports *= len(hosts) // len(ports)
    return [(name, own or port) for (name, own), port in zip(hosts, ports, strict=True)]


def _tls(options: dict[str, str], binds_channel: bool) -> ssl.SSLContext | None:
    """Rewrites the options for asyncpg, and returns a context where they cannot say what is wanted.

    asyncpg has no channel binding, whose purpose is to expose a server that is not the one named. Checking
    the certificate and the host name does that too.
    """
    if mode := options.pop("ssl", None):
        options.setdefault("sslmode", mode)
    if mode := options.get("sslmode", "").lower():
        options["sslmode"] = _TLS_ALIASES.get(mode, mode)
    roots = options.get("sslrootcert")
    for name in options.keys() & {"sslrootcert", "sslcert", "sslkey", "sslcrl"}:
        options[name] = os.path.expanduser(options[name])
    if not binds_channel and roots != "system":
        return None
    asker = "channel_binding=require" if binds_channel else "sslrootcert=system"
    if options.get("sslmode") == "disable":
        raise ValueError(f"no sslmode=disable beside {asker}")
    options["sslmode"] = "verify-full"
    if roots not in (None, "system"):
        return None
    for name in options.keys() & {"sslcrl", "ssl_min_protocol_version", "ssl_max_protocol_version"}:
        raise ValueError(f"a file in sslrootcert, since {name} is set beside {asker}")
    context = ssl.create_default_context()
    context.set_alpn_protocols(["postgresql"])
    if "sslcert" in options:
        try:
            context.load_cert_chain(options["sslcert"], options.get("sslkey"), options.get("sslpassword", ""))
        except OSError as error:
            raise ValueError(f"readable PEM files in sslcert and sslkey ({error})") from None
    return context
