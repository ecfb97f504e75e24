"""One client connection, on which any number of calls are in flight."""

import asyncio
from typing import Any

import msgpack

from ringid.net.protocol import REQUEST, error_from_wire

MAX_REPLY_BYTES = 32 * 1024 * 1024
MAX_REPLY_ITEMS = 1_000_001


class Link(asyncio.Protocol):
    def __init__(self) -> None:
        self.is_usable = True
        self._replies: dict[int, asyncio.Future[Any]] = {}
        self._msgid = 0
        self._pack = msgpack.Packer(unicode_errors="surrogatepass").pack
        self._unpacker = msgpack.Unpacker(
            read_size=4096, max_buffer_size=MAX_REPLY_BYTES, max_array_len=MAX_REPLY_ITEMS, max_map_len=256
        )
        self._failure = "the connection was closed"

    def connection_made(self, transport: Any) -> None:
        self._transport: asyncio.Transport = transport
        self._loop = asyncio.get_running_loop()

    async def call(self, method: str, params: list[Any]) -> Any:
        """A reply is matched by its number, so that of a cancelled call reaches nobody."""
        if self._transport.is_closing():
            raise ConnectionError(self._failure)
        msgid = self._msgid = (self._msgid + 1) % 2**32
        self._transport.write(self._pack((REQUEST, msgid, method, params)))
        reply = self._replies[msgid] = self._loop.create_future()
        try:
            return await reply
        finally:
            del self._replies[msgid]
            if not self.is_usable and not self._replies:
                self._transport.abort()

    def data_received(self, data: bytes) -> None:
        try:
            self._unpacker.feed(data)
            for _, msgid, error, result in self._unpacker:
                if (reply := self._replies.get(msgid)) and not reply.done():
                    if error is None:
                        reply.set_result(result)
                    else:
                        reply.set_exception(error_from_wire(error))
        except (ValueError, TypeError, msgpack.UnpackException):
            self._failure = "the reply is not MessagePack-RPC: check the port"
            self.abort()

    def connection_lost(self, exc: Exception | None) -> None:
        self.is_usable = False
        for reply in self._replies.values():
            if not reply.done():
                reply.set_exception(ConnectionError(self._failure))

    def retire(self) -> None:
        """Take no more calls, and close once those in flight have ended."""
        self.is_usable = False
        if not self._replies:
            self._transport.abort()

    def abort(self) -> None:
        self.is_usable = False
        self._transport.abort()
