"""An HTTP server on uvloop, as `ringid serve` runs it, on a thread of the test's process."""

import asyncio
import http.client
import socket
import sqlite3
import ssl
import threading
import uuid
from contextlib import AsyncExitStack, closing

import httpx

from ringid.cli.common import new_loop
from ringid.counters import Segments
from ringid.node import Node
from ringid.server.http import HttpServer
from ringid.server.service import Limits, Service
from ringid.settings import Settings
from tests.server.wire import skip

MASTER, ORDERS_ONLY = "the-master-secret", "the-orders-secret"
TOKENS = [MASTER, f"{ORDERS_ONLY} order"]
_UNUSED_TRUST = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)  # spares each client loading the system's


def bearer(token):
    return {"authorization": f"Bearer {token}"}


class Site:
    """`tags` maps each counter to its first ID; None means no segments. `settings` go to the node."""

    def __init__(
        self, folder, *, node=True, tags=None, tokens=(), limits=None, tls=None, wait=True, **settings
    ):
        self.database = folder / f"{uuid.uuid4().hex}.db"
        self._loop = new_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()
        self._stack = AsyncExitStack()
        self.service = Service(Settings(), tls=tls, limits=limits or Limits())
        self.service.has_chosen_layout = "layout" in settings
        if tokens:
            self.service.tokens.add("\n".join(tokens), "the test")
        self.run(self._start(node, tags, wait, settings))
        self.url = f"http{'s' if tls else ''}://127.0.0.1:{self.port}"
        self.client = httpx.Client(base_url=self.url, timeout=30, trust_env=False, verify=_UNUSED_TRUST)
        self.get = self.client.get

    async def _start(self, has_node, tags, wait, settings):
        service, settings = self.service, {"timeout": 60} | settings  # long enough for a busy machine
        if tags is not None:
            url = settings.get("segments_url") or f"sqlite:///{self.database}"
            service.segments = Segments(url, timeout=settings["timeout"])
            await self._stack.enter_async_context(service.segments)
            for tag, start in tags.items():
                await service.segments.create(tag, start)
        if has_node:
            service.node = Node(**{"url": f"memory://{uuid.uuid4().hex}"} | settings)
            service.settings = service.node.settings
            await service.node.start(wait=wait)
            self._stack.push_async_callback(service.node.close)
        self.server = HttpServer(service)
        _, self.port = await self.server.start(("127.0.0.1", 0))
        self._stack.push_async_callback(self.server.stop)

    def begin(self, coroutine):
        return asyncio.run_coroutine_threadsafe(coroutine, self._loop)

    def run(self, coroutine):
        return self.begin(coroutine).result(60)

    def skip(self, seconds):
        async def on_the_loop():
            skip(self.server, seconds)

        self.run(on_the_loop())

    def sql(self, statement, *parameters):
        with closing(sqlite3.connect(self.database, timeout=30)) as db, db:
            return db.execute(statement, parameters).fetchall()

    def taken(self):
        """Everything that handing out an ID would change."""
        status = self.run(self.service.status())
        return status["node"]["issued"], status["segments"], self.sql("SELECT max_id FROM leaf_alloc")

    def connect(self):
        return Wire(socket.create_connection(("127.0.0.1", self.port), timeout=30))

    def close(self):
        self.client.close()
        self.run(self._stack.aclose())
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()


def get(path, headers=""):
    return f"GET {path} HTTP/1.1\r\nhost: localhost\r\n{headers}\r\n".encode()


class Wire:
    """A bare connection, for what an HTTP client would refuse to send."""

    def __init__(self, connection):
        self.socket, self.send = connection, connection.sendall
        self._file = connection.makefile("rb")

    def reply(self):
        """The status, the headers and the body."""
        status = int(self._file.readline().split()[1])
        headers = http.client.parse_headers(self._file)
        return status, headers, self._file.read(int(headers["content-length"]))

    def has_ended(self):
        """Waits for the next byte."""
        try:
            return self._file.read(1) == b""
        except ConnectionResetError:
            return True

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._file.close()
        self.socket.close()
