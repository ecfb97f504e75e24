"""The limits that uvicorn's protocol lacks. A bad peer costs only its connection.

Left alone, uvicorn buffers a header of any size, waits for ever for a request to end, and queues pipelined
requests faster than it answers them. So its parser is fed one request at a time, and only while the
peer reads the replies.
"""

import asyncio
from collections import deque
from http import HTTPStatus
from typing import Any

from uvicorn import Config
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol, RequestResponseCycle
from uvicorn.server import ServerState

from ringid.errors import InvalidRequest, RingIdError
from ringid.server.connections import OpenConnections
from ringid.server.http.replies import error_reply
from ringid.server.listener import WRITE_BUFFER_BYTES

MAX_REQUEST_BYTES = 32 * 1024  # the request line, the headers and the body together
PROBES = (b"/healthz", b"/readyz", b"/metrics")  # answered even over the limit on connections
END_OF_HEAD = b"\r\n\r\n"


class Connection(HttpToolsProtocol):
    def __init__(self, config: Config, server_state: ServerState, peers: OpenConnections) -> None:
        super().__init__(config, server_state, {})
        self._peers = peers
        self._unparsed = bytearray()
        self._unanswered: deque[RequestResponseCycle] = deque()
        self._request_bytes = 0
        self._is_in_body = self._is_deaf = self._has_peer_ended = False
        self._idle_since_s = peers.now_s
        self._request_since_s: float | None = None
        self._stalled_since_s: float | None = None

    def connection_made(self, transport: Any) -> None:
        super().connection_made(transport)
        transport.set_write_buffer_limits(WRITE_BUFFER_BYTES)
        self._refusal = self._peers.add(self)
        if self._refusal:
            self._request_since_s = self._peers.now_s

    def connection_lost(self, exc: Exception | None) -> None:
        self._peers.discard(self)
        self._forget()
        super().connection_lost(None)  # given an error, uvicorn leaves a timer that keeps this object alive

    # Reading.

    def data_received(self, data: bytes) -> None:
        if not self._is_deaf:
            self._unparsed += data
            self._feed()

    def _is_held_up(self) -> bool:
        return len(self._unanswered) > self._is_in_body or self.flow.write_paused

    def _feed(self) -> None:
        unparsed = self._unparsed
        while unparsed and not self._is_held_up() and not self.transport.is_closing():
            if not (room := MAX_REQUEST_BYTES - self._request_bytes):
                self._refuse_as_too_large(413 if self._is_in_body else 431)
                return
            end = unparsed.find(END_OF_HEAD, 0, room)
            piece = bytes(unparsed[: room if end < 0 else end + len(END_OF_HEAD)])
            del unparsed[: len(piece)]
            self._request_bytes += len(piece)
            super().data_received(piece)
        if self.transport.is_closing():
            return
        if unparsed:
            self.flow.pause_reading()
        elif not self._has_peer_ended:
            self.flow.resume_reading()
        elif not self._unanswered:
            self.transport.close()
        self._note_held()

    def _note_held(self) -> None:
        stalled = self.transport.get_write_buffer_size() if self.flow.write_paused else 0
        self._peers.hold(self, len(self._unparsed) + stalled)

    def on_message_begin(self) -> None:
        self._request_since_s = self._peers.now_s
        super().on_message_begin()

    def on_headers_complete(self) -> None:
        if self._refusal and self.url.partition(b"?")[0] not in PROBES:
            self._refuse(503, self._refusal)
            raise self._refusal  # stops the parser
        for name, value in self.headers:
            if name == b"content-length" and self._request_bytes + int(value) > MAX_REQUEST_BYTES:
                self._refuse_as_too_large(413)
                raise InvalidRequest
        super().on_headers_complete()
        if self._refusal:
            self.cycle.keep_alive = False
        self._unanswered.append(self.cycle)
        self._is_in_body = True

    def on_message_complete(self) -> None:
        self._request_bytes, self._request_since_s, self._is_in_body = 0, None, False
        super().on_message_complete()

    def eof_received(self) -> Any:
        """A peer that has finished sending still gets its replies, except under TLS, which cannot do that."""
        self._has_peer_ended = True
        return bool(self._unanswered) and self.transport.can_write_eof()

    # Writing.

    def on_response_complete(self) -> None:
        if self._unanswered:
            self._unanswered.popleft()
        self._idle_since_s = self._peers.now_s
        super().on_response_complete()
        if self._unparsed or self._has_peer_ended:
            self._feed()

    def pause_writing(self) -> None:
        super().pause_writing()
        self._stalled_since_s = self._peers.now_s
        self._note_held()

    def resume_writing(self) -> None:
        super().resume_writing()
        self._stalled_since_s = None
        asyncio.get_running_loop().call_soon(self._feed)

    # Endings.

    def check_token(self) -> None:
        """Each request brings its own."""

    def deadline_s(self) -> float:
        limits = self._peers.service.limits
        if self._stalled_since_s is not None:
            return self._stalled_since_s + limits.request_timeout_s
        if self._is_held_up():  # by the server itself, whose waits have their own limit
            return float("inf")
        if self._request_since_s is not None:
            return self._request_since_s + limits.request_timeout_s
        return self._idle_since_s + limits.idle_timeout_s

    def send_400_response(self, msg: str) -> None:
        reason = "the request is not valid HTTP: in a URL, percent-encode spaces and all that is not ASCII"
        self._refuse(400, InvalidRequest(reason))

    def _refuse_as_too_large(self, status: int) -> None:
        self._refuse(status, InvalidRequest(f"the request is too large: at most {MAX_REQUEST_BYTES:,} bytes"))

    def _refuse(self, status: int, error: RingIdError) -> None:
        """Say why, unless that could pass for the reply to another request, and read no more requests."""
        if self._is_deaf:
            return
        self._peers.service.count_error(error)
        is_next = len(self._unanswered) == self._is_in_body
        if is_next and not (self._is_in_body and self.cycle.response_started):
            reply = error_reply(error, status)
            lines = [f"HTTP/1.1 {status} {HTTPStatus(status).phrase}".encode(), b"connection: close"]
            self.transport.write(b"\r\n".join([*lines, *map(b": ".join, reply.raw_headers), b"", reply.body]))
        self._forget()
        self._request_since_s = self._peers.now_s
        # Closing on bytes that are still arriving would reset the connection, and lose the reply.
        if self.transport.can_write_eof():
            self.transport.write_eof()
            self.flow.resume_reading()
        else:
            self.transport.close()

    def _forget(self) -> None:
        """uvicorn tells only the newest request that its peer has gone."""
        self._is_deaf = True
        self._unparsed.clear()
        self._peers.hold(self, 0)
        while self._unanswered:
            cycle = self._unanswered.pop()
            cycle.disconnected, cycle.waiting_for_100_continue = True, False
            cycle.message_event.set()

    def abort(self) -> None:
        self._forget()
        self.transport.abort()
