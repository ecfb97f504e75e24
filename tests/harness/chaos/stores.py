"""The store of a run: its server, and what the faults that suit any store need of it."""

import asyncio
from contextlib import ExitStack, closing

from tests.harness.databases import MariaDbServer, PostgresServer
from tests.harness.servers import RedisServer
from tests.harness.topologies import WithSentinel, stranded

KEY = "ringid:default"


class Store:
    """A fault holds `lock` while it changes the store or has it stopped."""

    def __init__(self, folder):
        self.folder, self.lock, self._exits = folder, asyncio.Lock(), ExitStack()

    def use(self, server):
        """Start `server`, in place of the one before."""
        self._exits.close()
        self.server = self._exits.enter_context(server)

    def url_for(self, host):
        return self.url(host.to_store.port)

    def __exit__(self, *_):
        self._exits.close()


class Redis(Store):
    title = "Redis"

    def __enter__(self):
        self.use(RedisServer(self.folder, "--repl-diskless-sync-delay", 0))
        return self

    def url(self, port):
        return f"redis://127.0.0.1:{port}"

    def wipe(self):
        self.server.call("FLUSHALL")

    def overwrite(self, fields):
        with self.server.client() as client:
            client.pipeline().delete(KEY).hset(KEY, mapping=fields).execute()


class Sentinel(Store):
    """Nodes find their own way to its servers, and not through their host's link."""

    title = "Redis under Sentinel"

    def __enter__(self):
        self.topology = self._exits.enter_context(WithSentinel(self.folder, can_split=True))
        return self

    @property
    def server(self):
        return self.topology.primary

    def url(self, port):
        return self.topology.url

    def url_for(self, host):
        """Every second host is on the smaller side of a partition."""
        return stranded(self.topology.url) if host.index % 2 else self.topology.url

    def wipe(self):
        self.server.call("FLUSHALL")


class Database(Store):
    def __enter__(self):
        self.use(self.kind(self.folder))
        return self

    def url(self, port):
        return self.server.owner_url.replace(f":{self.server.port}/", f":{port}/")

    def wipe(self):
        self.server.execute("DROP TABLE IF EXISTS ringid_lease")

    def overwrite(self, fields):
        with closing(self.server.connect()) as db, db.cursor() as cursor:
            for statement in ("BEGIN", self.lock_table, "UPDATE ringid_lease SET value = NULL"):
                cursor.execute(statement)
            for field, value in fields.items():
                cursor.execute("UPDATE ringid_lease SET value = %s WHERE field = %s", (value, field))
            cursor.execute("COMMIT")


class Postgres(Database):
    title, kind = "PostgreSQL", PostgresServer
    lock_table, restore_options = "LOCK TABLE ringid_lease", ("--single-transaction",)


class MariaDb(Database):
    title, kind = "MariaDB", MariaDbServer
    lock_table, restore_options = "SELECT * FROM ringid_lease FOR UPDATE", ()


STORES = {"redis": Redis, "sentinel": Sentinel, "postgresql": Postgres, "mariadb": MariaDb}
