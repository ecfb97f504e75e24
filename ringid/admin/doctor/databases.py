"""Checks of a PostgreSQL or MySQL store: permissions, connections, persistence and replicas."""

import asyncio

from ringid._util.values import show
from ringid.admin.doctor.findings import Finding, error, ok, warning
from ringid.errors import ConfigError, RingIdError
from ringid.settings import Settings
from ringid.sql.failures import MissingTable
from ringid.stores.base import Store
from ringid.stores.mysql import STATUS
from ringid.stores.sql import TABLE, Row, Session, SqlStore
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
            WHERE relname = '{TABLE}' AND oid IS DISTINCT FROM to_regclass('{TABLE}')) AS other_schema""",
    "mysql": f"""SELECT
        (SELECT variable_value FROM {STATUS} WHERE variable_name = 'Threads_connected') AS connections,
        @@max_connections AS max_connections,
        CASE WHEN @@innodb_flush_log_at_trx_commit IN (0, 2) THEN 'innodb_flush_log_at_trx_commit is not 1'
            WHEN @@log_bin AND @@sync_binlog <> 1 THEN 'sync_binlog is not 1' END AS unsynced,
        (SELECT variable_value FROM {STATUS} WHERE variable_name = 'Slaves_connected') AS replicas,
        EXISTS (SELECT 1 FROM {STATUS} WHERE variable_value = 'ON' AND variable_name
            IN ('Rpl_semi_sync_master_status', 'Rpl_semi_sync_source_status')) AS waits_for_replicas,
        NULL AS other_schema""",
}
_REHEARSE_WRITE = f"""INSERT INTO {TABLE} SELECT * FROM {TABLE} WHERE false;
    UPDATE {TABLE} SET value = value WHERE false"""


async def check(store: Store, settings: Settings) -> list[Finding]:
    """Nothing, for a store of another kind."""
    if not isinstance(store, SqlStore):
        return []
    try:
        async with asyncio.timeout(max(MIN_DEADLINE_S, settings.timeout)), store.session() as session:
            permissions = await _permissions(store, session)
            (facts,) = await session.fetch(_FACTS[store.DIALECT])
    except (RingIdError, TimeoutError) as failure:
        return [error("server", str(failure) or "the database stopped answering", "run doctor again")]
    found = [permissions, _connections(facts), _persistence(settings, facts), _replicas(settings, facts)]
    if schema := facts["other_schema"]:
        message = f"the schema {show(schema)} has another {TABLE}, whose nodes can issue the same IDs"
        found.append(warning("schema", message, "give every node the same search_path, and drop the other"))
    return found


async def _permissions(store: SqlStore, session: Session) -> Finding:
    try:
        await session.execute(_REHEARSE_WRITE)
    except ConfigError as failure:
        return error("permissions", str(failure), f"grant the user SELECT, INSERT and UPDATE on {TABLE}")
    except MissingTable:
        if await _may_create(store, session):
            return ok("permissions", f"the user can create {TABLE}")
        message = f"{TABLE} does not exist, and the user may not create it"
        return error("permissions", message, "run `ringid init` as the database's owner, and grant its use")
    return ok("permissions", f"the user can read and write {TABLE}")


async def _may_create(store: SqlStore, session: Session) -> bool:
    if store.DIALECT == "postgresql":
        (row,) = await session.fetch("SELECT has_schema_privilege(current_schema(), 'CREATE') AS allowed")
        return bool(row["allowed"])
    try:
        await session.execute(f"PREPARE rehearsal FROM {session.quote(store.CREATE)}")
    except ConfigError:
        return False
    return True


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
