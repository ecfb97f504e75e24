"""The RESP listener. Replies have no numbers, so each is finished before the next request is read."""

import math
from collections.abc import Iterable
from itertools import count
from time import perf_counter
from typing import Any

from ringid.errors import InvalidRequest, RingIdError
from ringid.server.access import EVERYTHING
from ringid.server.listener import Listener
from ringid.server.methods import Order
from ringid.server.resp.commands import Commands, error_reply, ids_reply
from ringid.server.resp.frames import IDS_PER_PIECE, Incomplete, encode_id, read_request
from ringid.server.service import Service
from ringid.server.stream import TURN_BYTES, TURN_S, StreamConnection

# The commonest request, which skips the parser.
_PLAIN = (b"*1\r\n$6\r\nNEXTID\r\n", b"*1\r\n$6\r\nnextid\r\n")
_PLAIN_BYTES = len(_PLAIN[0])


class RespServer(Listener):
    def __init__(self, service: Service) -> None:
        super().__init__(service)
        self._numbers = count(1)

    def new_connection(self) -> StreamConnection:
        return _Connection(self, next(self._numbers))


class _Connection(StreamConnection):
    def __init__(self, server: RespServer, number: int) -> None:
        super().__init__(server.peers)
        self._number = number

    def connection_made(self, transport: Any) -> None:
        super().connection_made(transport)
        self._commands = Commands(self._service, self.methods, self._number, self._peer)

    def _idle_timeout_s(self) -> float:
        """Redis closes no idle connection, and some of its clients end their program if a server does."""
        return math.inf if self.methods.permit else super()._idle_timeout_s()

    def _is_full(self) -> bool:
        return bool(self._calls)

    def _last_words(self, error: RingIdError) -> bytes:
        return error_reply(error)

    def _answer(self, data: bytes) -> None:
        node = self._service.node
        if data in _PLAIN and node and self.methods.permit is EVERYTHING:
            try:
                return self._answer_lone(encode_id(node.next_id_nowait()))
            except RingIdError:
                pass
        self._answer_all(data)

    def _answer_all(self, data: bytes) -> None:
        commands, replies = self._commands, bytearray()
        at, must_pause, turn_ends = 0, True, perf_counter() + TURN_S
        while not self._calls and at + len(replies) < TURN_BYTES and (not at or perf_counter() < turn_ends):
            at = self._answer_plain(data, at, replies)
            try:
                if at == len(data):
                    raise Incomplete
                words, at = read_request(data, at)
            except Incomplete:
                must_pause = False
                break
            except InvalidRequest as error:
                self._refuse(bytes(replies), error)
                return
            if words:
                replies += self._answer_one(words)
            if commands.has_quit:
                self._close(bytes(replies))
                return
        if at or replies:
            self._note_request()
        self._end_turn(bytes(replies), data[at:], must_pause)

    def _answer_plain(self, data: bytes, at: int, replies: bytearray) -> int:
        """Answer the plain requests at `at` for which IDs are at hand, and return where they end."""
        if (node := self._service.node) and self.methods.permit is EVERYTHING:
            take = node.next_id_nowait
            try:
                while data.startswith(_PLAIN, at, TURN_BYTES):
                    replies += encode_id(take())
                    at += _PLAIN_BYTES
            except RingIdError:
                pass
        return at

    def _answer_one(self, words: list[str]) -> bytes:
        """The reply, or nothing if it is long or has to wait."""
        try:
            result = self._commands.call(words[0], words[1:])
            if not isinstance(result, Order):
                return result
            result.add(self._service.runs_now(result.missing, result.gene, result.tag))
        except Exception as error:
            return self._report(error)
        if not result.missing and sum(map(len, result.runs)) <= IDS_PER_PIECE:
            return b"".join(ids_reply(result))
        self._answer_later(self._fill(result))
        return b""

    async def _fill(self, order: Order) -> Iterable[bytes]:
        try:
            if order.missing:
                order.add(await self._service.runs(order.missing, order.gene, order.tag))
        except Exception as error:
            return [self._report(error)]
        return ids_reply(order)

    def _report(self, error: Exception) -> bytes:
        return error_reply(self._service.report(error, self._peer))
