"""One listener's connections, and the bounds that they share.

A connection that is over a limit is still accepted, into one of a few spare places. There it can be told why
it is turned away, and a health check can be answered.
"""

from __future__ import annotations

import asyncio
from typing import TYPE_CHECKING

from ringid._util.files import allow_open_files
from ringid.errors import Unauthorized, Unavailable
from ringid.server.service import Service

if TYPE_CHECKING:
    from ringid.server.stream import StreamConnection as Peer

MAX_HELD_BYTES = 32 * 1024 * 1024  # over all its connections
RESERVED_FILES = 256  # for the store, the database and the spare places, but at most half of all


class OpenConnections:
    def __init__(self, service: Service) -> None:
        self.service = service
        self.connections: set[Peer] = set()
        self.opening: dict[Peer, asyncio.Task[None]] = {}  # accepted, and perhaps in a TLS handshake
        # Counted by the sweeps: a request reads no clock, and a pause of the server is not blamed on peers.
        self.now_s = 0.0
        self.held_bytes = 0
        self._holders: dict[Peer, int] = {}
        self._spares: dict[Peer, Unavailable] = {}  # the oldest first

    def accept(self, connection: Peer, descriptor: int, opening: asyncio.Task[None]) -> bool:
        """Give it a place, and say whether that is a full one.

        The system hands out the lowest free descriptor. So while no connection keeps a high one, those
        stay free for the lease, however many listeners there are.
        """
        most, files = self.service.limits.max_connections, allow_open_files(descriptor + 2 * RESERVED_FILES)
        reserve = min(RESERVED_FILES, files // 2)
        served = len(self.connections) + len(self.opening) - len(self._spares)
        self.opening[connection] = opening
        if served >= most:
            reason = f"the server has its limit of {most:,} connections"
        elif descriptor >= files - reserve:
            reason = f"the server has as many connections as its limit of {files:,} open files allows"
        else:
            return True
        self.service.warnings.warn("full", f"turned a connection away: {reason}")
        self._spares[connection] = Unavailable(reason)
        if len(self._spares) > reserve // 8:
            self.drop(next(iter(self._spares)))
        return False

    def add(self, connection: Peer) -> Unavailable | None:
        """It has opened. Returns why it may not be served, if its place is a spare one."""
        if self.opening.pop(connection, None) is None:
            return Unavailable("the connection was dropped as it opened")
        self.connections.add(connection)
        return self._spares.get(connection)

    def discard(self, connection: Peer) -> None:
        self.connections.discard(connection)
        self.opening.pop(connection, None)
        self._spares.pop(connection, None)
        self.hold(connection, 0)

    def drop(self, connection: Peer) -> None:
        if opening := self.opening.get(connection):
            opening.cancel()
        else:
            connection.abort()
        self.discard(connection)

    def hold(self, connection: Peer, size: int) -> None:
        """Note what a connection buffers now. Past the bound, those that have waited longest go."""
        self.held_bytes -= self._holders.pop(connection, 0)
        if size and connection in self.connections:
            self._holders[connection] = size
            self.held_bytes += size
            while self.held_bytes > MAX_HELD_BYTES:
                self.drop(next(iter(self._holders)))

    def drop_revoked(self) -> None:
        """Closing them makes their clients sign in again, perhaps with a new token."""
        for connection in list(self.connections):
            try:
                connection.methods.check_token()
            except Unauthorized:
                self.drop(connection)

    def sweep(self) -> float:
        """Drop the connections that are overdue, and return the seconds until the next sweep."""
        limits = self.service.limits
        for connection in [each for each in self.connections if each.deadline_s() <= self.now_s]:
            self.drop(connection)
        period_s = min(4, limits.idle_timeout_s or 4, limits.request_timeout_s) / 4
        self.now_s += period_s
        return period_s
