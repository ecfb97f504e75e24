"""One connection's requests and replies, without the I/O. Every transport's replies are checked here.

A reply counts once, for a request that is still open, and holds just the IDs that were asked for.
After either error below, the connection is of no further use.
"""

import traceback
from collections.abc import Iterator, Sized
from typing import Any

import msgpack

from ringid._util.values import MAX_ID, show
from ringid.errors import RingIdError
from ringid.protocol import MAX_RUN_IDS, REQUEST, RESPONSE, error_from_wire

MAX_REPLY_BYTES = 32 * 1024 * 1024
IDS_REPLY_BYTES, BYTES_PER_ID = 65_536, 32  # the bound on a reply with IDs. Each may be a run of its own
MAX_REPLY_ITEMS = 4 * MAX_RUN_IDS + 4  # a byte on the wire can stand for an object of 64
PACKET_BYTES = 4096
_NOT_RPC = "the reply is not MessagePack-RPC: check the port"
_OUR_PACKAGES = {"ringid", "socket", "ssl", "encodings", "msgpack", "gevent"}

Reply = tuple[int, RingIdError | None, Any]  # its request's number, the server's error, and the result


class BadReply(RingIdError):
    """The server speaks the protocol, and has sent something other than what was asked for."""


class OtherProtocol(ConnectionError):
    """Whatever answers is no ringid server."""


def is_ours(error: BaseException) -> bool:
    """False for what a signal handler raised, such as an alarm's `TimeoutError`, which is the caller's."""
    *_, (frame, _) = traceback.walk_tb(error.__traceback__)
    return str(frame.f_globals.get("__name__")).partition(".")[0] in _OUR_PACKAGES


class Exchange:
    def __init__(self) -> None:
        self._pack = msgpack.Packer(unicode_errors="surrogatepass", buf_size=256).pack
        self._open: dict[int, tuple[str, list[Any]]] = {}
        self._msgid = self._read = 0
        self._unread = bytearray()
        self._scanner: Any = None  # it takes 40 KiB, so it lasts only while bytes are unread

    def request(self, method: str, params: list[Any]) -> tuple[int, bytes]:
        msgid = self._msgid = (self._msgid + 1) % 2**32
        self._open[msgid] = method, params
        return msgid, self._pack((REQUEST, msgid, method, params))

    def feed(self, data: bytes) -> list[Reply]:
        """The replies that `data` completes. The result of `next_runs` is a list of ranges."""
        if not self._unread and len(data) <= PACKET_BYTES:
            try:
                return [self._check(msgpack.unpackb(data))]  # most often it is one whole reply
            except ValueError as error:
                if not is_ours(error):
                    raise
        try:
            return [self._check(_unpack(whole)) for whole in self._split(data)]
        except ValueError as error:
            if not is_ours(error):
                raise
            raise OtherProtocol(_NOT_RPC) from None

    def _split(self, data: bytes) -> Iterator[bytearray]:
        """Nothing is built before a reply is whole, since a few bytes can announce huge arrays."""
        if not self._unread:
            self._scanner, self._read = msgpack.Unpacker(read_size=PACKET_BYTES), 0
        self._unread += data
        self._scanner.feed(data)
        while self._unread:
            try:
                self._scanner.skip()
            except msgpack.OutOfData:
                return self._check_size(len(self._unread))
            self._check_size(size := self._scanner.tell() - self._read)
            yield self._unread[:size]
            del self._unread[:size]
            self._read += size
        self._scanner = None

    def _check_size(self, size: int) -> None:
        if size > IDS_REPLY_BYTES:
            most = max((_most_bytes(*request) for request in self._open.values()), default=IDS_REPLY_BYTES)
            if size > most:
                raise BadReply(f"the server sent a reply of over {most:,} bytes")

    def _check(self, message: Any) -> Reply:
        if type(message) is not list or len(message) != 4 or message[0] != RESPONSE:
            raise OtherProtocol(_NOT_RPC)
        _, msgid, error, result = message
        if type(msgid) is not int or not (request := self._open.pop(msgid, None)):
            raise BadReply("the server sent a reply twice, or one that was not asked for")
        if error is not None:
            return msgid, error_from_wire(error), None
        method, params = request
        if method == "next_id":
            if type(result) is not int or not 0 <= result <= MAX_ID:
                raise BadReply(f"asked for an ID, and the server sent {show(result)}")
        elif method == "next_runs":
            result = _runs_in(result, params[0])
        elif method != "auth" and type(result) is not dict:
            raise BadReply(f"asked for {method}, and the server sent {show(result)}")
        return msgid, None, result


def _unpack(whole: bytearray) -> Any:
    items = 0

    def count(container: Sized) -> Sized:
        nonlocal items
        if (items := items + (len(container) or 1)) > MAX_REPLY_ITEMS:
            raise BadReply(f"the server sent a reply of over {MAX_REPLY_ITEMS:,} values")
        return container

    most = min(len(whole), MAX_RUN_IDS)
    return msgpack.unpackb(whole, list_hook=count, object_hook=count, max_array_len=most, max_map_len=most)


def _most_bytes(method: str, params: list[Any]) -> int:
    if method == "status":
        return MAX_REPLY_BYTES
    return min(IDS_REPLY_BYTES + BYTES_PER_ID * (params[0] if method == "next_runs" else 0), MAX_REPLY_BYTES)


def _runs_in(result: Any, count: int) -> list[range]:
    """They need not increase: a node may turn to its fallback counter in the middle of a batch."""
    try:
        runs = [range(first, first + length * step, step) for first, length, step in result]
        end = 0
        for run in sorted(runs, key=lambda run: run.start):
            if not (run and run.start >= end and 0 < run.step <= MAX_ID):
                break
            end = run[-1] + 1
        else:
            if end <= MAX_ID + 1 and sum(map(len, runs)) == count:
                return runs
    except (TypeError, ValueError, OverflowError):
        pass
    raise BadReply(f"asked for {count} IDs, each once, and the server sent {show(result)}")
