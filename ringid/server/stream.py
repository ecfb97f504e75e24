"""A connection that carries a stream of small requests: back-pressure, deadlines and endings.

Nothing more is read while replies pile up, or while too many calls wait for IDs. A subclass parses and
answers. A bad peer costs only its connection.
"""

import asyncio
import math
from abc import ABC, abstractmethod
from collections.abc import Coroutine, Iterable
from typing import Any

from ringid.errors import RingIdError
from ringid.server.connections import OpenConnections
from ringid.server.methods import Methods
from ringid.server.service import IDLE_TIMEOUT_S

# One connection's turn, before the others have theirs, ends at whichever comes first.
TURN_BYTES = 64 * 1024
TURN_S = 0.001
WRITE_BUFFER_BYTES = 1024  # more than the system takes; beyond this the peer counts as not reading


class StreamConnection(asyncio.Protocol, ABC):
    def __init__(self, peers: OpenConnections) -> None:
        self._peers = peers
        self._service = peers.service
        self.methods = Methods(peers.service)
        self._unparsed = b""
        self._calls: set[asyncio.Task[None]] = set()  # those that wait for IDs
        self._is_stalled = self._is_paused = self._has_peer_ended = False
        self._idle_since_s = self._stalled_since_s = peers.now_s
        self._request_since_s = math.inf  # when the first bytes of an unfinished request came

    @abstractmethod
    def _answer(self, data: bytes) -> None:
        """Answer the requests that `data` begins with, and end with `_end_turn`, `_refuse` or `_close`."""

    @abstractmethod
    def _is_full(self) -> bool:
        """Whether so many calls wait for IDs that no more may begin."""

    def _turn_away(self, refusal: RingIdError) -> None:
        """It has only a spare place."""
        self._refuse(b"", refusal)

    def _last_words(self, error: RingIdError) -> bytes:
        """What tells the peer why its connection ends, if the protocol has a way."""
        return b""

    def connection_made(self, transport: Any) -> None:
        self._transport: asyncio.Transport = transport
        self._peer = str((transport.get_extra_info("peername") or ["a peer that has gone"])[0])
        transport.set_write_buffer_limits(WRITE_BUFFER_BYTES)
        if refusal := self._peers.add(self):
            self._turn_away(refusal)

    def connection_lost(self, exc: Exception | None) -> None:
        self._peers.discard(self)
        self._unparsed = b""
        for call in self._calls:
            call.cancel()

    # Reading.

    def data_received(self, data: bytes) -> None:
        if self._unparsed:
            data, self._unparsed = self._unparsed + data, b""
            self._peers.hold(self, 0)
        if self._is_paused:  # TLS delivers what it has already decrypted
            self._unparsed = data
            self._note_held()
        elif not self._transport.is_closing():
            self._answer(data)

    def _note_request(self) -> None:
        """A whole request has arrived."""
        self._idle_since_s, self._request_since_s = self._peers.now_s, math.inf

    def _answer_lone(self, reply: bytes) -> None:
        """A quicker `_end_turn`, for data that was one whole request with a short reply."""
        self._transport.write(reply)
        self._idle_since_s, self._request_since_s = self._peers.now_s, math.inf
        if self._is_stalled:
            self._pause()

    def _end_turn(self, replies: bytes, rest: bytes = b"", must_pause: bool = False) -> None:
        """Send the replies, and keep the bytes that are still unanswered."""
        self._unparsed = rest
        self._write(replies)
        if must_pause or self._is_stalled:
            return self._pause()
        if rest:
            self._request_since_s = min(self._request_since_s, self._peers.now_s)
        self._note_held()

    def _refuse(self, replies: bytes, error: RingIdError) -> None:
        self._service.count_error(error)
        self._close(replies + self._last_words(error))

    def _close(self, replies: bytes) -> None:
        self._write(replies)
        self._transport.close()
        self._note_held()

    # Writing.

    def _write(self, data: bytes) -> None:
        if data and (len(data) <= TURN_BYTES or not self._service.tls):
            self._transport.write(data)
            return
        # TLS passes a whole write to the transport beneath it, where back-pressure cannot see it.
        for at in range(0, len(data), TURN_BYTES):
            if not self._transport.is_closing():
                self._transport.write(data[at : at + TURN_BYTES])

    def _answer_later(self, reply: Coroutine[Any, Any, Iterable[bytes]]) -> None:
        """Each piece is made and sent in a turn of its own, and only while the peer reads."""

        async def send() -> None:
            for number, piece in enumerate(await reply):
                if number:
                    self._note_held()
                    await (self._drained.wait() if self._is_stalled else asyncio.sleep(0))
                if self._transport.is_closing():
                    return
                self._idle_since_s = self._peers.now_s
                self._write(piece)

        def finish(call: asyncio.Task[None]) -> None:
            reply.close()  # in case the call was cancelled before it began
            self._calls.discard(call)
            self._resume()

        self._calls.add(call := asyncio.create_task(send()))
        call.add_done_callback(finish)

    def pause_writing(self) -> None:
        self._is_stalled, self._stalled_since_s, self._drained = True, self._peers.now_s, asyncio.Event()

    def resume_writing(self) -> None:
        self._is_stalled = False
        self._drained.set()
        asyncio.get_running_loop().call_soon(self._resume)

    # Back-pressure.

    def _pause(self) -> None:
        if not self._transport.is_closing():
            self._is_paused = True
            self._transport.pause_reading()
            asyncio.get_running_loop().call_soon(self._resume)
            self._note_held()

    def _resume(self) -> None:
        if self._transport.is_closing():
            return
        if self._is_paused and not self._is_stalled and not self._is_full():
            self._is_paused = False
            self.data_received(b"")
            if not self._is_paused and not self._has_peer_ended and not self._transport.is_closing():
                self._transport.resume_reading()
        self._note_held()
        if self._has_peer_ended:
            self.shutdown()

    def _held_bytes(self) -> int:
        return len(self._unparsed) + (self._transport.get_write_buffer_size() if self._is_stalled else 0)

    def _note_held(self) -> None:
        self._peers.hold(self, self._held_bytes())

    # Endings.

    def eof_received(self) -> bool:
        """A peer that has finished sending still gets its replies, except under TLS, which cannot do that."""
        self._has_peer_ended = True
        return self._service.tls is None and bool(self._calls or self._is_paused)

    def _idle_timeout_s(self) -> float:
        return IDLE_TIMEOUT_S

    def deadline_s(self) -> float:
        """When it is overdue, by `OpenConnections.now_s`."""
        limits = self._service.limits
        idle_s = self._idle_since_s + (limits.idle_timeout_s or self._idle_timeout_s())
        is_waiting = self._calls and not self._is_stalled  # for the server, whose waits have their own limit
        return min(math.inf if is_waiting else idle_s, self._request_since_s + limits.request_timeout_s)

    def shutdown(self) -> None:
        """Close, unless a reply is owed. A server that is stopping calls this again and again."""
        if not self._calls and not self._is_paused:
            self._transport.close()

    def abort(self) -> None:
        self._unparsed = b""
        self._transport.abort()
