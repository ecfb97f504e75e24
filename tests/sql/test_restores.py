"""Each way in which a server goes back in time: a window is granted and lost, and must then be fenced off."""

import asyncio
import re
import time

import pytest

from ringid import Node, Segments, Serial, Unavailable, admin
from ringid.counters.serial_table import SerialTable
from tests.harness.databases import NAME, PASSWORD, MariaDbServer, PostgresCopy
from tests.harness.processes import ROOT, program
from tests.sql.support import copy_files, opened, prepare, start_from_the_copy, until, window_end_ms


async def found(server):
    await admin.init(server.owner_url, assume_new=True)


async def grant(url):
    """The end of a window that a node was granted."""
    async with Node(url, worker=1, timeout=30) as node:
        return window_end_ms(node)


async def assert_fenced(url, lost_ms):
    assert (await admin.inspect(url, timeout=30))["workers"] == []
    node = Node(url, worker=1, timeout=30)
    await node.start(wait=False)
    await until(lambda: window_end_ms(node))
    await node.close()
    assert node.status()["fence_ms"] > lost_ms


async def assert_refused(url, cause, write):
    async with opened(url) as store:
        for call in (store.read, lambda: store.write(write)):
            with pytest.raises(Unavailable, match=cause):
                await call()


async def a_write(server):
    async with opened(server.owner_url) as store:
        return await prepare(store, "a", "x")


async def next_second():
    """MySQL gives the time at which a table was made in whole seconds."""
    await asyncio.sleep(1.05 - time.time() % 1)


async def test_a_postgres_replica_is_refused_and_a_failover_to_it_repeats_nothing(postgres, tmp_path):
    await found(postgres)
    with PostgresCopy(tmp_path, postgres) as replica:
        await assert_refused(replica.owner_url, "read-only", await a_write(postgres))
        replica.detach()
        both = replica.owner_url.replace(f"/{NAME}", f",127.0.0.1:{postgres.port}/{NAME}")
        async with Node(both, worker=1, timeout=30) as running:
            postgres.kill()
            lost_ms = window_end_ms(running)
            before = await running.next_id()
            replica.promote()
            await until(lambda: running.status()["fence_ms"] > lost_ms)
            assert await running.next_id() > before
        async with Node(both, worker=1, timeout=30) as successor:
            assert successor.layout.decode(await successor.next_id()).time.timestamp() * 1000 > lost_ms


async def test_postgres_recovered_to_a_point_in_time(postgres, tmp_path):
    await found(postgres)
    backup = PostgresCopy(tmp_path, postgres)
    postgres.execute("SELECT pg_create_restore_point('before')")
    lost_ms = await grant(postgres.owner_url)
    postgres.execute("SELECT pg_switch_wal()")
    backup.recover_to("before")
    with backup:
        assert "recovery stopping at restore point" in backup.output()
        await assert_fenced(backup.owner_url, lost_ms)


async def test_a_postgres_database_replaced_by_a_copy_of_itself(postgres):
    """The copy has the same file nodes, in the same run of the server."""
    postgres.execute("CREATE DATABASE live OWNER app")
    url = postgres.owner_url.removesuffix(NAME) + "live"
    await admin.init(url, assume_new=True)
    postgres.execute("CREATE DATABASE copy TEMPLATE live OWNER app")
    lost_ms = await grant(url)
    postgres.execute("DROP DATABASE live")
    postgres.execute("ALTER DATABASE copy RENAME TO live")
    await assert_fenced(url, lost_ms)


async def test_a_logical_replica_is_refused(postgres):
    await found(postgres)
    postgres.execute("CREATE DATABASE subscriber OWNER app")
    url = postgres.owner_url.removesuffix(NAME) + "subscriber"
    await admin.init(url, assume_new=True)
    postgres.execute("CREATE PUBLICATION leases FOR TABLE ringid_lease")
    options = "create_slot = false, enabled = false, slot_name = NONE"
    with postgres.connect("subscriber") as subscriber:
        subscriber.execute(
            f"CREATE SUBSCRIPTION leases CONNECTION '{postgres.url}' PUBLICATION leases WITH ({options})"
        )
    await assert_refused(url, "logical replica", await a_write(postgres))


async def test_a_mariadb_replica_is_refused_and_a_failover_to_it_is_fenced(mariadb, tmp_path):
    with MariaDbServer(tmp_path, "--server-id=2") as replica:
        log, position, *_ = mariadb.execute("SHOW MASTER STATUS")[0]
        replica.execute(
            f"""CHANGE MASTER TO master_host = '127.0.0.1', master_port = {mariadb.port},
            master_user = '{NAME}', master_password = '{PASSWORD}',
            master_log_file = '{log}', master_log_pos = {position}"""
        )
        replica.execute("START SLAVE")
        await found(mariadb)
        replica.execute("SELECT MASTER_POS_WAIT(%s, %s, 25)", mariadb.execute("SHOW MASTER STATUS")[0][:2])
        write = await a_write(mariadb)
        await assert_refused(replica.owner_url, "it is a replica", write)
        replica.execute("STOP SLAVE")
        replica.execute("SET GLOBAL read_only = ON")
        await assert_refused(replica.url, "read-only", write)  # as an administrator, who could write
        lost_ms = await grant(mariadb.owner_url)
        replica.execute("SET GLOBAL read_only = OFF")
        assert (await admin.inspect(replica.owner_url))["fence_due"]
        await assert_fenced(replica.owner_url, lost_ms)


async def test_mariadb_recovered_to_a_point_in_time_from_a_dump_and_its_log(mariadb):
    await found(mariadb)
    dump, (log, start, *_) = mariadb.dump(), mariadb.execute("SHOW MASTER STATUS")[0]
    await admin.init(mariadb.owner_url, namespace="replayed", assume_new=True)
    stop = mariadb.execute("SHOW MASTER STATUS")[0][1]
    lost_ms = await grant(mariadb.owner_url)
    await next_second()
    span = (f"--start-position={start}", f"--stop-position={stop}")
    mariadb.restore(dump + mariadb.run(program("mariadb-binlog"), *span, mariadb.home / "data" / log))
    assert (await admin.inspect(mariadb.owner_url, namespace="replayed"))["fence_due"]
    await assert_fenced(mariadb.owner_url, lost_ms)


async def test_mariadb_started_from_an_old_copy_of_its_files(mariadb):
    await found(mariadb)
    mariadb.stop()
    copy_files(mariadb)
    mariadb.start()
    lost_ms = await grant(mariadb.owner_url)
    start_from_the_copy(mariadb)
    await assert_fenced(mariadb.owner_url, lost_ms)


async def test_a_dump_restored_into_a_running_server_is_fenced_each_time(server):
    await found(server)
    for _ in range(2):  # the second dump is of a table that was itself restored
        dump = server.dump()
        lost_ms = await grant(server.owner_url)
        await next_second()
        server.restore(dump)
        assert (await admin.inspect(server.owner_url))["fence_due"]
        await assert_fenced(server.owner_url, lost_ms)
        server.execute("DELETE FROM ringid_lease WHERE field <> 'header'")


@pytest.mark.parametrize("wipe", ["DROP TABLE", "TRUNCATE", "DELETE FROM"])
async def test_a_missing_or_emptied_table_is_a_wipe(server, wipe):
    await found(server)
    lost_ms = await grant(server.owner_url)
    server.execute(f"{wipe} ringid_lease")
    await assert_fenced(server.owner_url, lost_ms)


async def test_the_manuals_backup_and_restore_leave_running_nodes_alone(server):
    """The dump has every counter, and no lease."""
    manual = (ROOT / "docs/operate/stores.md").read_text("utf-8").replace("NAME", NAME)
    leave_out = re.findall(
        r"--exclude-table=\w+" if server.scheme == "postgresql" else r"--ignore-table=[\w.]+", manual
    )
    await found(server)
    await SerialTable(server.owner_url, 60).create()
    async with Node(server.owner_url, timeout=30) as node, Segments(server.owner_url, timeout=30) as segments:
        await segments.create("order", step=10)
        await segments.reserve("order")
        assert await Serial("INV-{n}", segments_url=server.owner_url, timeout=30).anext() == "INV-1"
        before, dump = await node.next_id(), server.dump(*leave_out)
        server.execute("DROP TABLE leaf_alloc, ringid_serial")
        server.restore(dump)
        assert "left as it is" in await admin.init(server.owner_url)
        state = await admin.inspect(server.owner_url)
        assert (state["fence_due"], state["fence_ms"], len(state["workers"])) == (False, 0, 1)
        assert await node.next_id() > before
    assert server.execute("SELECT last_number, max_id FROM ringid_serial, leaf_alloc") == [(1, 11)]
