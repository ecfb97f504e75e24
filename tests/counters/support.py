"""A SQLite file that looks like the harness's servers, a faulty network, and a table on virtual time."""

import asyncio
import re
import selectors
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress

from ringid.counters import Segments
from ringid.errors import Unavailable
from tests.harness.children import start_child
from tests.harness.processes import ROOT

LEAF_DDL = """CREATE TABLE leaf_alloc (
    biz_tag varchar(128) NOT NULL DEFAULT '' PRIMARY KEY, max_id bigint NOT NULL DEFAULT 1,
    step int NOT NULL, description varchar(256), update_time timestamp NOT NULL DEFAULT CURRENT_TIMESTAMP)"""


class SqliteFile:
    """Its outage is another program that keeps the file locked."""

    scheme = "sqlite"

    def __init__(self, folder):
        self.path = folder / "ids.db"
        self.url = f"sqlite:///{self.path}"

    def connect(self):
        return sqlite3.connect(self.path, isolation_level=None, timeout=30, check_same_thread=False)

    def execute(self, sql, parameters=()):
        with closing(self.connect()) as connection:
            return connection.execute(sql.replace("%s", "?"), parameters).fetchall()

    def kill(self):
        self._blocker = self.connect()
        self._blocker.execute("BEGIN EXCLUSIVE")

    def start(self):
        self._blocker.close()


def fill_as_leaf(database, tag, max_id, step, table_options=""):
    database.execute(f"{LEAF_DDL} {table_options}")
    database.execute(
        "INSERT INTO leaf_alloc (biz_tag, max_id, step) VALUES (%s, %s, %s)", (tag, max_id, step)
    )


def documented_sql(table):
    """The guide's statements about that table."""
    blocks = re.findall(r"```sql\n(.*?)```", (ROOT / "docs/guide/counters.md").read_text("utf-8"), re.DOTALL)
    return [block for block in blocks if table in block]


def max_id(database):
    [(value,)] = database.execute("SELECT max_id FROM leaf_alloc")
    return value


async def until(condition):
    async with asyncio.timeout(30):
        while not condition():
            await asyncio.sleep(0.005)


class Proxy:
    """Stands before a server. It delays each request, and can withhold the reply to the next COMMIT."""

    def __init__(self, server, delay_seconds=0):
        self._server, self._delay_seconds = server, delay_seconds
        self._relays = set()
        self.opened = self.open = 0  # connections
        self.at_commit = None  # "cut" or "hang"
        self.withheld = asyncio.Event()

    async def __aenter__(self):
        self._listener = await asyncio.start_server(self._accept, "127.0.0.1", 0)
        port = self._listener.sockets[0].getsockname()[1]
        self.url = self._server.url.replace(f":{self._server.port}/", f":{port}/")
        return self

    async def __aexit__(self, *_):
        self._listener.close()
        for relay in self._relays:
            relay.cancel()
        await asyncio.gather(*self._relays, return_exceptions=True)

    def _accept(self, reader, writer):
        self._relays.add(asyncio.create_task(self._relay(reader, writer)))

    async def _relay(self, from_client, to_client):
        from_server, to_server = await asyncio.open_connection("127.0.0.1", self._server.port)
        fault = None

        async def requests():
            nonlocal fault
            updated = False
            with closing(to_server), suppress(OSError):
                while data := await from_client.read(65536):
                    updated = updated or b"leaf_alloc SET" in data  # aiomysql commits on connecting too
                    if self.at_commit and updated and re.search(rb"COMMIT\b", data):
                        fault, self.at_commit = self.at_commit, None
                    await asyncio.sleep(self._delay_seconds)
                    to_server.write(data)

        async def replies():
            with closing(to_client), suppress(OSError):
                while data := await from_server.read(65536):
                    if not fault:
                        to_client.write(data)
                        continue
                    self.withheld.set()
                    if fault == "cut":
                        return

        self.opened, self.open = self.opened + 1, self.open + 1
        await asyncio.gather(requests(), replies())
        self.open -= 1


class _SkippingSelector(selectors.DefaultSelector):
    now = 0.0

    def select(self, timeout=None):
        assert timeout is not None, "every task waits, and no timer is set"
        self.now += timeout
        return []


class _VirtualLoop(asyncio.SelectorEventLoop):
    def __init__(self):
        self._skipper = _SkippingSelector()
        super().__init__(self._skipper)

    def time(self):
        return self._skipper.now


class ModelTable:
    """Counters in a dict, each call taking `delay` seconds."""

    def __init__(self, step, delay):
        self.rows, self.step, self.delay = {"order": 1}, step, delay
        self.sizes, self.readings, self.in_flight, self.most_in_flight = [], 0, 0, 0
        self.is_down = False

    async def _call(self):
        await asyncio.sleep(self.delay)
        if self.is_down:
            raise Unavailable("the model is down")

    async def tags(self):
        self.readings += 1
        tags = set(self.rows)
        await self._call()
        return tags

    async def allocate(self, orders, waits):
        self.in_flight += 1
        self.most_in_flight = max(self.most_in_flight, self.in_flight)
        try:
            await self._call()
        finally:
            self.in_flight -= 1
        return [self._grant(order.tag, order.size) for order in orders]

    def _grant(self, tag, size):
        self.sizes.append(max(size, self.step))
        self.rows[tag] += self.sizes[-1]
        return range(self.rows[tag] - self.sizes[-1], self.rows[tag]), self.step


def on_virtual_time(step=1000, delay=0.05):
    """Makes a test of `async def story(segments, table)`: a real Segments over a ModelTable."""

    def decorate(story):
        async def main():
            table = ModelTable(step, delay)
            async with Segments("memory://") as segments:
                segments._table.tags, segments._table.allocate = table.tags, table.allocate
                await story(segments, table)

        def test():
            with asyncio.Runner(loop_factory=_VirtualLoop) as runner:
                runner.run(main())

        return test

    return decorate


async def take_steadily(segments, tag, per_second, seconds):
    """Take single IDs on a schedule, a millisecond's worth at a time. Returns how many were taken."""
    loop = asyncio.get_running_loop()
    began, taken, last, total = loop.time(), 0, -1, int(per_second * seconds)
    while taken < total:
        await asyncio.sleep(0.001)
        for _ in range(min(int((loop.time() - began) * per_second), total) - taken):
            previous, last = last, await segments.next_id(tag)
            assert last > previous
            taken += 1
    return taken


def in_a_child(story):
    """Fork, run the coroutine function `story` there on a new thread, and return its result as text."""

    def on_a_new_thread():
        with ThreadPoolExecutor(1) as thread:
            return repr(thread.submit(asyncio.run, story()).result(30))

    return start_child(on_a_new_thread)()
