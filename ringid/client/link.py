"""One client connection, on which any number of calls are in flight."""

import asyncio
import math
from collections.abc import Callable
from typing import Any

import msgpack

from ringid._util.deadline_clock import DeadlineClock
from ringid.protocol import REQUEST, error_from_wire

MAX_REPLY_BYTES = 32 * 1024 * 1024
MAX_REPLY_ITEMS = 1_000_001
GARBAGE = (ValueError, TypeError, msgpack.UnpackException)  # what reading another protocol raises


def new_packer() -> Any:
    return msgpack.Packer(unicode_errors="surrogatepass").pack


def new_unpacker() -> Any:
    return msgpack.Unpacker(
        read_size=4096, max_buffer_size=MAX_REPLY_BYTES, max_array_len=MAX_REPLY_ITEMS, max_map_len=256
    )


class Link(asyncio.Protocol):
    """Once a reply is overdue, it calls `on_silence`, takes no more calls, and closes after the last.

    A cancelled call stays on the books, or callers with short deadlines of their own would hide a dead peer.
    """

    def __init__(self, on_silence: Callable[[], None], clock: DeadlineClock) -> None:
        self.is_usable = True
        self._on_silence, self._clock = on_silence, clock
        self._replies: dict[int, tuple[asyncio.Future[Any], float]] = {}  # each with the time it is due
        self._timer: asyncio.TimerHandle | None = None
        self._timer_due = math.inf
        self._msgid = 0
        self._pack, self._unpacker = new_packer(), new_unpacker()
        self._failure = "the connection was closed"

    def connection_made(self, transport: Any) -> None:
        self._transport: asyncio.Transport = transport
        self._loop = asyncio.get_running_loop()
        self.address: tuple[str, int] | None = (found := transport.get_extra_info("peername")) and found[:2]

    def call(self, method: str, params: list[Any], due: float) -> asyncio.Future[Any]:
        """The result, or `TimeoutError` once the clock shows `due`."""
        if self._transport.is_closing():
            raise ConnectionError(self._failure)
        msgid = self._msgid = (self._msgid + 1) % 2**32
        self._transport.write(self._pack((REQUEST, msgid, method, params)))
        reply = self._loop.create_future()
        self._replies[msgid] = reply, due
        if due < self._timer_due:
            self._set_timer(due)
        return reply

    def data_received(self, data: bytes) -> None:
        try:
            self._unpacker.feed(data)
            for _, msgid, error, result in self._unpacker:
                failure = None if error is None else error_from_wire(error)
                if (call := self._replies.pop(msgid, None)) and not (reply := call[0]).done():
                    if failure is None:
                        reply.set_result(result)
                    else:
                        reply.set_exception(failure)
        except GARBAGE:
            self._failure = "the reply is not MessagePack-RPC: check the port"
            self.abort()
        self._close_if_spent()

    def _set_timer(self, due: float) -> None:
        """One timer serves all calls, since one for each would cost as much as the rest of the call."""
        if self._timer:
            self._timer.cancel()
        self._timer_due = due
        self._timer = (
            self._loop.call_later(self._clock.next_look_s(due), self._expire) if due < math.inf else None
        )

    def _expire(self) -> None:
        now = self._clock.now()
        overdue = [msgid for msgid, (_, due) in self._replies.items() if due <= now]
        if overdue and self.is_usable:
            self.is_usable = False
            self._on_silence()
        for msgid in overdue:
            if not (reply := self._replies.pop(msgid)[0]).done():
                reply.set_exception(TimeoutError())
        self._set_timer(min((due for _, due in self._replies.values()), default=math.inf))
        self._close_if_spent()

    def _close_if_spent(self) -> None:
        if not self.is_usable and not self._replies:
            self._transport.abort()

    def connection_lost(self, exc: Exception | None) -> None:
        self.is_usable = False
        self._set_timer(math.inf)
        for reply, _ in self._replies.values():
            if not reply.done():
                reply.set_exception(ConnectionError(self._failure))
        self._replies.clear()

    def abort(self) -> None:
        self.is_usable = False
        self._transport.abort()
