from contextlib import ExitStack, closing
from pathlib import Path

from ringid import Settings, admin
from ringid.admin.doctor import counters, databases
from tests.counters.support import LEAF_DDL
from tests.harness.databases import NAME, OWNER, PASSWORD, MariaDbServer, PostgresCopy
from tests.harness.processes import MissingProgram, free_port, wait_until
from tests.sql.support import opened


async def troubles(url, **settings):
    async with opened(url) as store:
        found = await databases.check(store, Settings(url, timeout=30, **settings))
    return {each.check: each.level for each in found if each.level != "ok"}


async def test_an_owner_passes_before_and_after_init_and_nothing_is_created(server):
    assert await troubles(server.owner_url) == {}
    assert not server.execute("SELECT 1 FROM information_schema.tables WHERE table_name LIKE 'ringid%'")
    await admin.init(server.owner_url, assume_new=True)
    assert await troubles(server.owner_url) == {}


async def test_another_user_needs_the_table_and_three_privileges(server):
    is_mysql = server.scheme == "mysql"
    guest = "guest@'127.0.0.1'" if is_mysql else "guest"
    server.execute(f"CREATE USER {guest} {'IDENTIFIED BY' if is_mysql else 'PASSWORD'} '{PASSWORD}'")
    if is_mysql:
        server.execute(f"GRANT SELECT ON {NAME}.* TO {guest}")
    url = server.owner_url.replace(f"//{OWNER}:", "//guest:")
    assert await troubles(url) == {"permissions": "error"}
    await admin.init(server.owner_url, assume_new=True)
    server.execute(f"GRANT SELECT, INSERT ON ringid_lease TO {guest}")
    assert await troubles(url) == {"permissions": "error"}
    server.execute(f"GRANT UPDATE ON ringid_lease TO {guest}")
    assert await troubles(url) == {}
    assert "created" in await admin.init(url, namespace="guests", assume_new=True)


async def test_row_security_and_a_missing_privilege_are_found_for_leases_and_counters(postgres):
    await admin.init(postgres.url, assume_new=True)
    postgres.execute(LEAF_DDL)
    settings = Settings(segments_url=postgres.owner_url, timeout=30)
    assert "grant the user SELECT and UPDATE on leaf_alloc" in str(await counters.check(settings, None))
    postgres.execute(f"GRANT SELECT, UPDATE ON leaf_alloc TO {OWNER}")
    assert "grant the user INSERT on leaf_alloc" in str(await counters.check(settings, None))
    postgres.execute(f"GRANT SELECT, INSERT, UPDATE ON ringid_lease, leaf_alloc TO {OWNER}")
    assert (await counters.check(settings, None)).level == "ok"
    for table in ("ringid_lease", "leaf_alloc"):
        postgres.execute(f"ALTER TABLE {table} ENABLE ROW LEVEL SECURITY")
    assert "row security hides" in str(await counters.check(settings, None))
    assert await troubles(postgres.owner_url) == {"permissions": "error"}
    postgres.execute("CREATE POLICY anyone ON ringid_lease USING (true)")
    assert await troubles(postgres.owner_url) == {"permissions": "warning"}


async def test_durable_is_an_error_on_a_server_that_does_not_sync(server):
    assert await troubles(server.owner_url, durable=True) == {"persistence": "error"}


async def test_a_nearly_full_server_is_a_warning(server):
    with ExitStack() as connections:
        for _ in range(91):
            connections.enter_context(closing(server.connect()))
        assert await troubles(server.owner_url) == {"connections": "warning"}


async def test_a_replica_that_may_lag_is_a_warning_and_with_durable_an_error(postgres, tmp_path):
    with PostgresCopy(tmp_path, postgres):
        wait_until(lambda: postgres.execute("SELECT 1 FROM pg_stat_replication"))
        assert await troubles(postgres.owner_url) == {"replicas": "warning"}
        assert (await troubles(postgres.owner_url, durable=True))["replicas"] == "error"


async def test_galera_is_a_warning(tmp_path):
    if not (provider := Path("/usr/lib/galera/libgalera_smm.so")).exists():
        raise MissingProgram("Galera is not installed; it comes with Debian's mariadb-server")
    options = [f"--wsrep-provider={provider}", "--wsrep-on", "--binlog-format=ROW"]
    options += ["--wsrep-cluster-address=gcomm://", f"--wsrep-node-address=127.0.0.1:{(port := free_port())}"]
    options += [f"--wsrep-provider-options=gmcast.listen_addr=tcp://127.0.0.1:{port};gcache.size=1M"]
    with MariaDbServer(tmp_path, *options) as server:
        assert await troubles(server.owner_url) == {"galera": "warning"}


async def test_a_lease_table_in_another_schema_is_a_warning(postgres):
    postgres.execute(f"CREATE SCHEMA tenant AUTHORIZATION {OWNER}")
    await admin.init(postgres.owner_url + "?schema=tenant", assume_new=True)
    found = await troubles(postgres.owner_url)
    postgres.execute("DROP SCHEMA tenant CASCADE")
    assert found == {"schema": "warning"}
