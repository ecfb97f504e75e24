"""The store of a run: its server, and what the faults that suit any store need of it."""

import asyncio
import json
from contextlib import ExitStack

from tests.harness.databases import PostgresServer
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


class Postgres(Store):
    title = "PostgreSQL"

    def __enter__(self):
        self.use(PostgresServer(self.folder))
        return self

    def url(self, port):
        return self.server.owner_url.replace(f":{self.server.port}/", f":{port}/")

    def wipe(self):
        self.server.execute("DROP TABLE IF EXISTS ringid_lease")

    def overwrite(self, fields):
        with self.server.connect() as db, db.transaction():
            db.execute("LOCK TABLE ringid_lease")
            db.execute("UPDATE ringid_lease SET value = %s::jsonb ->> field", [json.dumps(fields)])


STORES = {"redis": Redis, "sentinel": Sentinel, "postgresql": Postgres}
