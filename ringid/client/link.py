"""One client connection, on which any number of calls are in flight."""

import asyncio
import math
from collections.abc import Callable
from copy import copy
from typing import Any

from ringid._util.deadline_clock import DeadlineClock
from ringid.client.exchange import PACKET_BYTES, BadReply, Exchange, OtherProtocol


class Link(asyncio.BufferedProtocol):
    """Once a reply is overdue, it calls `on_fault`, takes no more calls, and closes after the last.

    A wrong reply does the same, and fails every call at once.

    A cancelled call stays on the books, or callers with short deadlines of their own would hide a dead peer.
    """

    def __init__(self, on_fault: Callable[[], None], clock: DeadlineClock) -> None:
        self.is_usable = True
        self._on_fault, self._clock = on_fault, clock
        self._replies: dict[int, tuple[asyncio.Future[Any], float]] = {}  # each with the time it is due
        self._timer: asyncio.TimerHandle | None = None
        self._timer_due = math.inf
        self._exchange = Exchange()
        self._buffer = memoryview(bytearray(4 * PACKET_BYTES))
        self._failure: Exception = ConnectionError("the connection was closed")

    def connection_made(self, transport: Any) -> None:
        self._transport: asyncio.Transport = transport
        self._loop = asyncio.get_running_loop()
        self.address: tuple[str, int] | None = (found := transport.get_extra_info("peername")) and found[:2]

    def call(self, method: str, params: list[Any], due: float) -> asyncio.Future[Any]:
        """The result, or `TimeoutError` once the clock shows `due`."""
        if self._transport.is_closing():
            raise copy(self._failure)
        msgid, request = self._exchange.request(method, params)
        self._transport.write(request)
        reply = self._loop.create_future()
        self._replies[msgid] = reply, due
        if due < self._timer_due:
            self._set_timer(due)
        return reply

    def get_buffer(self, sizehint: int) -> memoryview:
        """asyncio would otherwise allocate 256 KiB for each read, which can double the cost of a call."""
        return self._buffer

    def buffer_updated(self, nbytes: int) -> None:
        try:
            for msgid, failure, result in self._exchange.feed(self._buffer[:nbytes].tobytes()):
                if (call := self._replies.pop(msgid, None)) and not (reply := call[0]).done():
                    if failure is None:
                        reply.set_result(result)
                    else:
                        reply.set_exception(failure)
        except (BadReply, OtherProtocol) as error:
            self._failure = copy(error)  # without the traceback, which holds the reply
            self._on_fault()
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
            self._on_fault()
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
                reply.set_exception(copy(self._failure))
        self._replies.clear()

    def retire(self) -> None:
        self.is_usable = False
        self._close_if_spent()

    def abort(self) -> None:
        self.is_usable = False
        self._transport.abort()
