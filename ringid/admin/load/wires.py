"""Bytes to and from a server. A connection has one request in flight, so it sends the same bytes again."""

import json
from abc import ABC, abstractmethod
from urllib.parse import urlencode

import httptools
import msgpack

from ringid._util import urls
from ringid._util.urls import Address
from ringid._util.values import MAX_ID, printable
from ringid.client.link import MAX_REPLY_BYTES
from ringid.errors import BY_CODE, RingIdError
from ringid.protocol import MAX_IDS, MAX_RUN_IDS, REQUEST, error_from_wire

Reply = int | list[int] | list[range]

_BY_NAME = {kind.__name__: kind for kind in BY_CODE.values()}


class BadReply(Exception):
    """The peer does not speak this protocol, or sent other than what was asked for."""


class Wire(ABC):
    max_batch: int
    request: bytes
    greeting = b""  # sent once, and answered before the first request

    @abstractmethod
    def __init__(self, address: Address, batch: int, tag: str | None, token: str | None) -> None: ...

    @abstractmethod
    def feed(self, data: bytes) -> Reply | None:
        """The IDs, or None until the reply is whole. Raises the server's error, or `BadReply`."""


class RpcWire(Wire):
    max_batch = MAX_RUN_IDS

    def __init__(self, address: Address, batch: int, tag: str | None, token: str | None) -> None:
        options = [] if tag is None else [{"tag": tag}]
        call = ("next_id", options) if batch == 1 else ("next_runs", [batch, *options])
        self.request = msgpack.packb((REQUEST, 1, *call), unicode_errors="surrogateescape")
        self.greeting = msgpack.packb((REQUEST, 0, "auth", [token])) if token else b""
        self._batch = batch
        self._unparsed = b""  # an unpacker for each connection would take 40 KiB

    def feed(self, data: bytes) -> Reply | None:
        if self._unparsed:
            data, self._unparsed = self._unparsed + data, b""
        try:
            message = msgpack.unpackb(data)
        except ValueError as cause:
            if type(cause) is not ValueError or len(data) > MAX_REPLY_BYTES:  # the subclasses mean garbage
                raise BadReply("the reply is not MessagePack-RPC: check the port") from None
            self._unparsed = data
            return None
        try:
            _, msgid, error, result = message
            if error is None:
                if type(result) is int and self._batch == 1 and 0 <= result <= MAX_ID:
                    return result
                if msgid == 0 and self.greeting:
                    return []
                runs = [range(first, first + count * step, step) for first, count, step in result]
                if sum(map(len, runs)) == self._batch and all(_are_ids(run[0], run[-1]) for run in runs):
                    return runs
                raise ValueError
        except (ValueError, TypeError, IndexError, OverflowError):
            raise BadReply("the reply does not hold the IDs that were asked for") from None
        raise error_from_wire(error)


class HttpWire(Wire):
    max_batch = MAX_IDS

    def __init__(self, address: Address, batch: int, tag: str | None, token: str | None) -> None:
        fields = ({} if batch == 1 else {"count": str(batch)}) | ({} if tag is None else {"tag": tag})
        query = f"?{urlencode(fields, errors='surrogateescape')}" if fields else ""
        lines = [f"GET /v1/{'id' if batch == 1 else 'ids'}{query} HTTP/1.1"]
        lines += [f"Host: {urls.format_address(address)}"]
        lines += [f"Authorization: Bearer {token}"] if token else []
        self.request = "\r\n".join([*lines, "", ""]).encode()
        self._batch = batch
        self._parser = httptools.HttpResponseParser(self)
        self._body = bytearray()
        self._is_whole = False

    def on_body(self, body: bytes) -> None:
        self._body += body

    def on_message_complete(self) -> None:
        self._is_whole = True

    def feed(self, data: bytes) -> Reply | None:
        try:
            self._parser.feed_data(data)
        except (httptools.HttpParserError, httptools.HttpParserUpgrade):
            raise BadReply("the reply is not HTTP: check the port") from None
        if len(self._body) > MAX_REPLY_BYTES:
            raise BadReply(f"the reply is longer than {MAX_REPLY_BYTES:,} bytes")
        if not self._is_whole:
            return None
        body, self._body, self._is_whole = self._body, bytearray(), False
        status = self._parser.get_status_code()
        try:
            reply = json.loads(body.decode())
            if status == 200:
                ids = [int(reply["id"])] if self._batch == 1 else list(map(int, reply["ids"]))
                if len(ids) == self._batch and _are_ids(min(ids), max(ids)):
                    return ids[0] if self._batch == 1 else ids
                raise ValueError
            error = _BY_NAME.get(reply["error"], RingIdError)(printable(reply["message"]))
        except (ValueError, TypeError, KeyError, AttributeError):
            raise BadReply(f"the reply, with status {status}, holds neither the IDs nor an error") from None
        raise error


def _are_ids(one: int, other: int) -> bool:
    return 0 <= one <= MAX_ID and 0 <= other <= MAX_ID
