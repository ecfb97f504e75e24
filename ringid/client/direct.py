"""Blocking sockets, on which a caller's own thread makes one attempt at the server that last answered.

Finding a server, looking up its name, retrying and naming errors stay with `Failover`. A socket is out of
the pool from before its request until after its reply. So no two threads or greenlets share one, no lock is
held, and a call that a signal handler interrupts costs only its socket.

Behind a load balancer one address is several nodes, and a caller's IDs increase only if all come from one.
So a socket is kept only if it has reached the same node as the loop's connection.
"""

import socket
import ssl
import weakref
from typing import Any, NamedTuple

from ringid._util.clocks import real_monotonic
from ringid.client.addresses import token_of
from ringid.client.exchange import PACKET_BYTES, Exchange, Reply, is_ours
from ringid.client.messages import identity_in
from ringid.settings import Settings

MAX_SOCKETS = 8  # further callers share the loop's connection
REOPEN_AFTER_S = 1  # once a new socket has come to nothing


class Target(NamedTuple):
    position: int  # in the list of addresses
    name: str  # for TLS
    address: tuple[str, int]  # as it was resolved
    identity: str  # of its node


class OtherNode(Exception):
    """A new socket has reached another node than the one expected."""


class _Line:
    def __init__(self, target: Target) -> None:
        self.target = target
        self.socket: socket.socket | None = None
        self.exchange = Exchange()

    def close(self) -> None:
        if opened := self.socket:
            opened.close()

    __del__ = close


class DirectLines:
    def __init__(self, tls: ssl.SSLContext | None, settings: Settings, tick_s: float) -> None:
        self._tls, self._settings, self._tick_s = tls, settings, tick_s
        self._idle: list[_Line] = []
        self._lines: weakref.WeakSet[_Line] = weakref.WeakSet()  # weak, so an interrupt uses up no place
        self._reopen_at = 0.0
        self._is_closed = False

    def call(self, target: Target, method: str, params: list[Any], due: float) -> Any:
        """The result, by `due` on the real monotonic clock. `BlockingIOError` if no socket can be had."""
        try:
            line = self._idle.pop()
        except IndexError:
            if len(self._lines) >= MAX_SOCKETS or real_monotonic() < self._reopen_at:
                raise BlockingIOError from None
            self._lines.add(line := _Line(target))
        try:
            if line.socket is None or line.target != target:
                self._connect(line, target, due)
            _, error, result = self._exchange(line, method, params, due)
        except BaseException:
            self._lines.discard(line)
            line.close()
            raise
        self._idle.append(line)
        if error is not None:
            raise error
        return result

    def _connect(self, line: _Line, target: Target, due: float) -> None:
        line.close()
        line.target, self._reopen_at = target, real_monotonic() + REOPEN_AFTER_S
        line.socket = socket.create_connection(target.address, max(self._tick_s, due - real_monotonic()))
        line.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        if self._tls:
            line.socket.settimeout(max(self._tick_s, due - real_monotonic()))
            line.socket = self._tls.wrap_socket(line.socket, server_hostname=target.name)
        line.socket.settimeout(self._tick_s)
        if (token := token_of(self._settings)) and (error := self._exchange(line, "auth", [token], due)[1]):
            raise error
        if identity_in(self._exchange(line, "status", [], due)[2]) != target.identity:
            raise OtherNode
        self._reopen_at = 0.0

    def _exchange(self, line: Any, method: str, params: list[Any], due: float) -> Reply:
        line.socket.sendall(line.exchange.request(method, params)[1])
        while not self._is_closed:
            try:
                data = line.socket.recv(PACKET_BYTES)
            except TimeoutError as error:
                if not is_ours(error):
                    raise
            else:
                if not data:
                    break
                replies: list[Reply] = line.exchange.feed(data)
                if replies:
                    return replies[0]
            if real_monotonic() >= due:
                raise TimeoutError("timed out")
        raise ConnectionError("the connection was closed")

    def drop_idle(self) -> None:
        self._idle = []

    def close(self) -> None:
        """Calls in flight end within a tick."""
        self._is_closed = True
        self.drop_idle()
