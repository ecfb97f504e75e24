"""Checks of a PostgreSQL or MySQL store: permissions, connections, persistence and replicas."""

import asyncio
from contextlib import suppress

from ringid._util.values import show
from ringid.admin.doctor.findings import Finding, error, ok, warning
from ringid.errors import ConfigError, RingIdError
from ringid.settings import Settings
from ringid.sql.mysql import STATUS
from ringid.sql.postgres import Postgres
from ringid.sql.session import MissingTable, Row, Session
from ringid.stores.base import Store
from ringid.stores.sql import TABLE, SqlStore
from ringid.stores.timed import MIN_DEADLINE_S

NEARLY_FULL_SHARE = 0.9

_UNSET_DURABLE = "unset durable, so that each restart, failover and restore is fenced"
# What any user may read. Oracle's MySQL does not count its replicas for one, which gives NULL.
_FACTS = {
    "postgresql": f"""SELECT
        (SELECT sum(numbackends) FROM pg_stat_database) AS connections,
        current_setting('max_connections')::int AS max_connections,
        CASE WHEN NOT current_setting('fsync')::bool THEN 'fsync is off' END AS unsynced,
        (SELECT count(*) FROM pg_stat_replication) AS replicas,
        current_setting('synchronous_standby_names') <> ''
            AND current_setting('synchronous_commit') <> 'local' AS waits_for_replicas,
        (SELECT min(relnamespace::regnamespace::text) FROM pg_class
            WHERE relname = '{TABLE}' AND oid IS DISTINCT FROM to_regclass('{TABLE}')) AS other_schema,
        false AS is_galera""",
    "mysql": f"""SELECT
        (SELECT variable_value FROM {STATUS} WHERE variable_name = 'Threads_connected') AS connections,
        @@max_connections AS max_connections,
        CASE WHEN @@innodb_flush_log_at_trx_commit IN (0, 2) THEN 'innodb_flush_log_at_trx_commit is not 1'
            WHEN @@log_bin AND @@sync_binlog <> 1 THEN 'sync_binlog is not 1' END AS unsynced,
        (SELECT variable_value FROM {STATUS} WHERE variable_name = 'Slaves_connected') AS replicas,
        EXISTS (SELECT 1 FROM {STATUS} WHERE variable_value = 'ON' AND variable_name
            IN ('Rpl_semi_sync_master_status', 'Rpl_semi_sync_source_status')) AS waits_for_replicas,
        NULL AS other_schema,
        EXISTS (SELECT 1 FROM {STATUS} WHERE variable_name = 'wsrep_ready' AND variable_value = 'ON')
            AS is_galera""",
}


async def check(store: Store, settings: Settings) -> list[Finding]:
    """Nothing, for a store of another kind."""
    if not isinstance(store, SqlStore):
        return []

    async def look(session: Session) -> tuple[Finding, Row]:
        permissions = await check_use(session, TABLE, "value") or await _may_create(store, session)
        return permissions, (await session.fetch(_FACTS[session.sql.NAME]))[0]

    try:
        async with asyncio.timeout(max(MIN_DEADLINE_S, settings.timeout)):
            permissions, facts = await store.database.run(look)
    except (RingIdError, TimeoutError) as failure:
        return [error("server", str(failure) or "the database stopped answering", "run doctor again")]
    found = [permissions, _connections(facts), _persistence(settings, facts), _replicas(settings, facts)]
    if schema := facts["other_schema"]:
        message = f"the schema {show(schema)} has another {TABLE}, whose nodes can issue the same IDs"
        found.append(warning("schema", message, "give every node the same search_path, and drop the other"))
    if facts["is_galera"]:
        message = "this is a Galera cluster, in which several servers take writes and a read may be stale"
        found.append(warning("galera", message, "send all nodes and counters to one server at a time"))
    return found


async def check_use(session: Session, name: str, column: str, inserts: bool = True) -> Finding | None:
    """Rehearse the statements that a table gets, on no row. None if it does not exist."""
    table = await session.table(name)
    insert = [f"INSERT INTO {table} SELECT * FROM {table} WHERE 1 = 0"] * inserts
    try:
        await session.execute(*insert, f"UPDATE {table} SET {column} = {column} WHERE 1 = 0")
    except MissingTable:
        return None
    except ConfigError as failure:
        privileges = "SELECT, INSERT and UPDATE" if inserts else "SELECT and UPDATE"
        return error("permissions", str(failure), f"grant the user {privileges} on {name}")
    if session.sql is Postgres and await session.value(f"row_security_active({session.quote(table)})"):
        has_policy = await session.fetch(
            f"SELECT FROM pg_policy WHERE polrelid = {session.quote(table)}::regclass"
        )
        return (warning if has_policy else error)(
            "permissions",
            f"row security {'may hide' if has_policy else 'hides'} the rows of {name} from this user",
            f"run ALTER TABLE {name} DISABLE ROW LEVEL SECURITY, or connect as a user who bypasses it",
        )
    return ok("permissions", f"the user can read and write {name}")


async def _may_create(store: SqlStore, session: Session) -> Finding:
    with suppress(ConfigError):
        if session.sql is not Postgres:
            create = session.quote(f"CREATE TABLE {TABLE} ({store.COLUMNS[TABLE]})")
            await session.execute(f"PREPARE rehearsal FROM {create}")
        if session.sql is not Postgres or await session.value(
            "has_schema_privilege(current_schema(), 'CREATE')"
        ):
            return ok("permissions", f"the user can create {TABLE}")
    message = f"{TABLE} does not exist, and the user may not create it"
    return error("permissions", message, "run `ringid init` as the database's owner, and grant its use")


def _connections(facts: Row) -> Finding:
    used, most = int(facts["connections"]), facts["max_connections"]
    message = f"{used:,} of {most:,} connections are in use"
    if used > NEARLY_FULL_SHARE * most:
        advice = "raise max_connections, or shrink the application's pools"
        return warning("connections", f"{message}, and each renewal needs a free one", advice)
    return ok("connections", message)


def _persistence(settings: Settings, facts: Row) -> Finding:
    if not settings.durable:
        return ok("persistence", "a restart, a failover and a restored dump are each fenced")
    if facts["unsynced"]:
        message = f"durable is set, but {facts['unsynced']}, so a crash can lose writes and repeat IDs"
        return error("persistence", message, _UNSET_DURABLE)
    message = "every commit reaches the disk, but with durable set a restored backup is not fenced"
    return warning("persistence", message, f"stop every node for a lease at a restore; or {_UNSET_DURABLE}")


def _replicas(settings: Settings, facts: Row) -> Finding:
    if facts["replicas"] is None:
        message = "this server does not say whether it has replicas, so they are unchecked"
        return warning("replicas", message, _UNSET_DURABLE) if settings.durable else ok("replicas", message)
    message = f"the server has {facts['replicas']} attached"
    if not int(facts["replicas"]):
        return ok("replicas", message)
    if settings.durable:
        message += ": with durable set, a failover to one that lags can repeat IDs"
        return (warning if facts["waits_for_replicas"] else error)("replicas", message, _UNSET_DURABLE)
    if facts["waits_for_replicas"]:
        return ok("replicas", f"{message}, and waits for them before a commit counts")
    message += ": a failover is safe only if the old primary stops at once"
    return warning("replicas", message, "have the failover stop the old primary before it promotes a replica")
