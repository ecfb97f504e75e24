"""Bytes to and from a server. A connection has one request in flight."""

import json
from abc import ABC, abstractmethod
from typing import cast
from urllib.parse import urlencode

import httptools

from ringid._util import urls
from ringid._util.urls import Address
from ringid._util.values import MAX_ID
from ringid.client.exchange import MAX_REPLY_BYTES, Exchange, OtherProtocol
from ringid.errors import BY_CODE
from ringid.protocol import MAX_IDS, MAX_RUN_IDS, error_from_wire

Reply = int | list[int] | list[range]

_CODES = {kind.__name__: code for code, kind in BY_CODE.items()}


class Wire(ABC):
    max_batch: int
    greeting = b""  # sent once, and answered before the first request

    @abstractmethod
    def __init__(self, address: Address, batch: int, tag: str | None, token: str | None) -> None: ...

    @abstractmethod
    def request(self) -> bytes: ...

    @abstractmethod
    def feed(self, data: bytes) -> Reply | None:
        """The IDs, or None until the reply is whole. Raises the server's error, or as `Exchange` does."""


class RpcWire(Wire):
    max_batch = MAX_RUN_IDS

    def __init__(self, address: Address, batch: int, tag: str | None, token: str | None) -> None:
        options = [] if tag is None else [{"tag": tag}]
        self._call = ("next_id", options) if batch == 1 else ("next_runs", [batch, *options])
        self._exchange = Exchange()
        self.greeting = self._exchange.request("auth", [token])[1] if token else b""

    def request(self) -> bytes:
        return self._exchange.request(*self._call)[1]

    def feed(self, data: bytes) -> Reply | None:
        for _, error, result in self._exchange.feed(data):
            if error:
                raise error
            return cast(Reply, result)
        return None


class HttpWire(Wire):
    max_batch = MAX_IDS

    def __init__(self, address: Address, batch: int, tag: str | None, token: str | None) -> None:
        fields = ({} if batch == 1 else {"count": str(batch)}) | ({} if tag is None else {"tag": tag})
        query = f"?{urlencode(fields, errors='surrogateescape')}" if fields else ""
        lines = [f"GET /v1/{'id' if batch == 1 else 'ids'}{query} HTTP/1.1"]
        lines += [f"Host: {urls.format_address(address)}"]
        lines += [f"Authorization: Bearer {token}"] if token else []
        self._request = "\r\n".join([*lines, "", ""]).encode()
        self._batch = batch
        self._parser = httptools.HttpResponseParser(self)
        self._body = bytearray()
        self._is_whole = False

    def request(self) -> bytes:
        return self._request

    def on_body(self, body: bytes) -> None:
        self._body += body

    def on_message_complete(self) -> None:
        self._is_whole = True

    def feed(self, data: bytes) -> Reply | None:
        try:
            self._parser.feed_data(data)
        except (httptools.HttpParserError, httptools.HttpParserUpgrade):
            raise OtherProtocol("the reply is not HTTP: check the port") from None
        if len(self._body) > MAX_REPLY_BYTES:
            raise OtherProtocol(f"the reply is longer than {MAX_REPLY_BYTES:,} bytes")
        if not self._is_whole:
            return None
        body, self._body, self._is_whole = self._body, bytearray(), False
        status = self._parser.get_status_code()
        try:
            reply = json.loads(body.decode())
            if status == 200:
                ids = [int(reply["id"])] if self._batch == 1 else list(map(int, reply["ids"]))
                if len(ids) == self._batch and min(ids) >= 0 and max(ids) <= MAX_ID:
                    return ids[0] if self._batch == 1 else ids
                raise ValueError
            error = error_from_wire([_CODES.get(reply["error"], 0), reply["message"]])
        except (ValueError, TypeError, KeyError, RecursionError, OverflowError):
            raise OtherProtocol(f"the reply, with status {status}, holds neither IDs nor an error") from None
        raise error
