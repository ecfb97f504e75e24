"""What every protocol's listener does: accept connections, put TLS on them, sweep them, and stop.

It accepts them itself, because asyncio's server shows no connection until its TLS handshake has ended, and
those that never end could take every descriptor.
"""

import asyncio
import socket
from abc import ABC, abstractmethod
from contextlib import closing, suppress
from itertools import count

from ringid._util.urls import Address
from ringid.server.connections import OpenConnections
from ringid.server.service import Service
from ringid.server.stream import StreamConnection

BACKLOG = 4096
TURN_CONNECTIONS = 64  # accepted before the open ones have a turn
ACCEPT_RETRY_S = 0.05
KEEPALIVE_S = 300  # of silence, before the system asks whether the peer is still there
DRAIN_S = 0.1  # for requests that were on their way when the server was told to stop


class Listener(ABC):
    def __init__(self, service: Service) -> None:
        self.service = service
        self.peers = OpenConnections(service)
        self.connections = self.peers.connections

    @abstractmethod
    def new_connection(self) -> StreamConnection:
        """It adds itself to `peers` once it is connected."""

    async def start(self, address: Address) -> Address:
        """Listen, and return the address, which tells the port if that was 0."""
        loop = asyncio.get_running_loop()
        with closing(await loop.create_server(asyncio.Protocol, *address, start_serving=False)) as bound:
            self._sockets = [each.dup() for each in bound.sockets]
        for each in self._sockets:
            each.setblocking(False)
            each.listen(BACKLOG)
        self._acceptors = [asyncio.create_task(self._accept(each)) for each in self._sockets]
        self._tick()
        return address[0], self._sockets[0].getsockname()[1]

    async def _accept(self, listening: socket.socket) -> None:
        for number in count(1):
            try:
                try:
                    accepted, _ = listening.accept()
                except BlockingIOError:
                    accepted, _ = await asyncio.get_running_loop().sock_accept(listening)
            except OSError as error:
                self.service.warnings.warn("accept", f"cannot accept a connection: {error}")
                await asyncio.sleep(ACCEPT_RETRY_S)
                continue
            connection = self.new_connection()
            opening = asyncio.create_task(self._open(connection, accepted))
            # One that was dropped to make a spare place gives its descriptor back on a later turn.
            if not self.peers.accept(connection, accepted.fileno(), opening) or not number % TURN_CONNECTIONS:
                await asyncio.sleep(0)

    async def _open(self, connection: StreamConnection, accepted: socket.socket) -> None:
        tls_s = self.service.limits.request_timeout_s if self.service.tls else None
        try:
            accepted.setblocking(False)
            accepted.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
            accepted.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, True)
            if option := getattr(socket, "TCP_KEEPIDLE", None) or getattr(socket, "TCP_KEEPALIVE", None):
                with suppress(OSError):  # older Windows keeps its own interval
                    accepted.setsockopt(socket.IPPROTO_TCP, option, KEEPALIVE_S)
            await asyncio.get_running_loop().connect_accepted_socket(
                lambda: connection,
                accepted,
                ssl=self.service.tls,
                ssl_handshake_timeout=tls_s,
                ssl_shutdown_timeout=tls_s,
            )
        except OSError:
            pass  # the peer has gone, or its handshake failed
        finally:
            if connection in self.peers.opening:
                self.peers.discard(connection)

    def _tick(self) -> None:
        self._ticker = asyncio.get_running_loop().call_later(self.peers.sweep(), self._tick)

    async def stop(self) -> None:
        """Accept no more, answer what has arrived, and close."""
        self._ticker.cancel()
        for acceptor in self._acceptors:
            acceptor.cancel()
        await asyncio.wait(self._acceptors)
        for each in self._sockets:
            each.close()
        await asyncio.sleep(DRAIN_S)
        for connection in list(self.peers.opening):
            self.peers.drop(connection)
        try:
            async with asyncio.timeout(self.service.settings.timeout + 1):
                while self.connections:
                    for connection in list(self.connections):
                        connection.shutdown()
                    await asyncio.sleep(0.01)
        except TimeoutError:
            for connection in list(self.connections):
                self.peers.drop(connection)
