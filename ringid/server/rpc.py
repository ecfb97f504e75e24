"""The MessagePack-RPC listener: it frames requests, and answers each as soon as it can."""

import asyncio
import re
from collections.abc import Awaitable, Callable
from time import perf_counter
from typing import Any

import msgpack

from ringid.errors import InvalidRequest, RingIdError
from ringid.node import Node
from ringid.protocol import MAX_IDS, MAX_REQUEST_BYTES, NOTIFICATION, REQUEST, RESPONSE, error_to_wire
from ringid.server.access import EVERYTHING
from ringid.server.listener import Listener
from ringid.server.methods import Order
from ringid.server.service import Service
from ringid.server.stream import TURN_BYTES, TURN_S, StreamConnection

MAX_WAITING_CALLS = 128  # per connection; further requests stay unread meanwhile
MAX_ITEMS = 256  # in an array or a map, since msgpack allocates on the header's word

# `[0, msgid, "next_id", []]` and nothing more, which is the commonest packet. Its reply skips the unpacker.
_LONE_REQUEST = re.compile(rb"\x94\x00([\x00-\x7f]|\xcc.|\xcd..|\xce....)\xa7next_id\x90", re.DOTALL)
_LONE_REPLY = b"\x94\x01%b\xc0%b"


def _new_unpacker() -> Any:
    return msgpack.Unpacker(
        read_size=MAX_REQUEST_BYTES,
        max_array_len=MAX_ITEMS,
        max_map_len=MAX_ITEMS,
        strict_map_key=False,
        unicode_errors="surrogateescape",
    )


class TcpServer(Listener):
    def __init__(self, service: Service) -> None:
        super().__init__(service)
        # An unpacker takes 40 KiB, so all connections share one, and keep only their unparsed bytes.
        self.unpacker = _new_unpacker()
        self.pack = msgpack.Packer(unicode_errors="backslashreplace").pack

    def new_connection(self) -> StreamConnection:
        return _Connection(self)


class _Connection(StreamConnection):
    def __init__(self, server: TcpServer) -> None:
        super().__init__(server.peers)
        self._server = server
        self._in_order = asyncio.Lock()
        self._waiting_ids = 0

    def _is_full(self) -> bool:
        return len(self._calls) >= MAX_WAITING_CALLS or self._waiting_ids >= MAX_IDS

    def _direct_node(self) -> Node | None:
        """The node, if a plain `next_id` needs no check of its token and would pass no earlier call."""
        return self._service.node if self.methods.permit is EVERYTHING and not self._calls else None

    def _answer(self, data: bytes) -> None:
        if (node := self._direct_node()) and (lone := _LONE_REQUEST.fullmatch(data)):
            try:
                return self._answer_lone(_LONE_REPLY % (lone[1], self._server.pack(node.next_id_nowait())))
            except RingIdError:
                pass
        self._answer_all(data)

    def _answer_all(self, data: bytes) -> None:
        server = self._server
        unpacker, replies, size = server.unpacker, [], 0
        first = done = unpacker.tell()
        must_pause = is_garbage = is_over = False
        turn_ends = perf_counter() + TURN_S
        try:
            unpacker.feed(data)
            for message in unpacker:
                began, done = done, unpacker.tell()
                if done - began > MAX_REQUEST_BYTES:
                    raise ValueError("the request is too large")
                reply = None
                match message:
                    case [0, int(msgid), "next_id", []] if node := self._direct_node():
                        try:
                            reply = server.pack((RESPONSE, msgid, None, node.next_id_nowait()))
                        except RingIdError:
                            reply = self._answer_one(message)
                    case _:
                        reply = self._answer_one(message)
                        is_over = perf_counter() > turn_ends
                if reply:
                    replies.append(reply)
                    size += len(reply)
                if must_pause := is_over or size >= TURN_BYTES or (reply is None and self._is_full()):
                    break
        except (ValueError, TypeError, RecursionError, msgpack.UnpackException):
            is_garbage = True
        if done > first:
            self._note_request()
        if (rest := data[done - first :]) or is_garbage:
            server.unpacker = _new_unpacker()
        if is_garbage or (len(rest) > MAX_REQUEST_BYTES and not must_pause):
            self._refuse(b"".join(replies), InvalidRequest())
        else:
            self._end_turn(b"".join(replies), rest, must_pause)

    def _answer_one(self, message: object) -> bytes | None:
        """The reply, or None if there is none or it comes later. Raises `ValueError` on garbage."""
        if isinstance(message, list) and len(message) == 3 and message[0] == NOTIFICATION:
            return None
        if not (
            isinstance(message, list)
            and len(message) == 4
            and message[0] == REQUEST
            and isinstance(message[1], int)
        ):
            raise ValueError("not a MessagePack-RPC request")
        _, msgid, method, params = message
        try:
            result = self.methods.call(method, params)
            if callable(result):
                self._waiting_ids += MAX_IDS  # it may be as much work, so the next request waits for it
                self._answer_later(self._gather(msgid, result))
                return None
            if isinstance(result, Order):
                if not self._calls:  # else it would pass this connection's earlier calls
                    result.add(self._service.runs_now(result.missing, result.gene, result.tag))
                if result.missing:
                    self._waiting_ids += result.missing
                    self._answer_later(self._fill(msgid, result))
                    return None
                result = result.result()
            return self._reply(msgid, None, result)
        except Exception as error:
            return self._reply(msgid, error, None)

    async def _fill(self, msgid: int, order: Order) -> list[bytes]:
        count = order.missing
        try:
            order.add(await self._service.runs(count, order.gene, order.tag, self._in_order))
            return [self._reply(msgid, None, order.result())]
        except Exception as error:
            return [self._reply(msgid, error, None)]
        finally:
            self._waiting_ids -= count

    async def _gather(self, msgid: int, result: Callable[[], Awaitable[object]]) -> list[bytes]:
        try:
            return [self._reply(msgid, None, await result())]
        except Exception as error:
            return [self._reply(msgid, error, None)]
        finally:
            self._waiting_ids -= MAX_IDS

    def _reply(self, msgid: int, error: Exception | None, result: object) -> bytes:
        wire_error = error and error_to_wire(self._service.report(error, self._peer))
        reply: bytes = self._server.pack((RESPONSE, msgid, wire_error, result))
        return reply
