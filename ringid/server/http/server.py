"""The HTTP listener. Replies have no numbers, so each is finished before the next request is read."""

import math
from collections.abc import Iterable, Iterator
from contextlib import suppress
from email.utils import formatdate
from socket import gethostname

from ringid._util.urls import Address
from ringid.errors import RingIdError
from ringid.server.http.app import App
from ringid.server.http.replies import Response, error_reply
from ringid.server.http.requests import Request, RequestReader
from ringid.server.listener import Listener
from ringid.server.service import Service
from ringid.server.stream import StreamConnection

PROBES = ("/healthz", "/readyz", "/metrics")  # answered even over the limit on connections
CONTINUE = b"HTTP/1.1 100 Continue\r\n\r\n"


class HttpServer(Listener):
    def __init__(self, service: Service) -> None:
        super().__init__(service)
        self.app = App(service)

    def new_connection(self) -> StreamConnection:
        return _Connection(self)

    async def start(self, address: Address) -> Address:
        address = await super().start(address)
        host = gethostname() if address[0] in ("0.0.0.0", "::") else f"{gethostname()} {address[0]}"
        self.app.page.name = f"{host}:{address[1]}"
        self.app.recorder.start()
        return address

    def _tick(self) -> None:
        self.date = formatdate(usegmt=True)
        super()._tick()

    async def stop(self) -> None:
        await super().stop()
        await self.app.close()


class _Connection(StreamConnection):
    def __init__(self, server: HttpServer) -> None:
        super().__init__(server.peers)
        self._server = server
        self._reader = RequestReader()
        self._answering_bytes = 0
        self._refusal: RingIdError | None = None
        self._is_ending = False

    def connection_lost(self, exc: Exception | None) -> None:
        super().connection_lost(exc)
        self._reader.close()

    def _turn_away(self, refusal: RingIdError) -> None:
        self._refusal, self._request_since_s = refusal, self._peers.now_s

    def _is_full(self) -> bool:
        return bool(self._calls)

    def _held_bytes(self) -> int:
        parsed = sum(request.held_bytes for request in (*self._reader.finished, self._reader.unfinished))
        return super()._held_bytes() + parsed + (self._answering_bytes if self._calls else 0)

    def _answer(self, data: bytes) -> None:
        reader, interim = self._reader, b""
        if self._is_ending:
            return
        if not self._calls:
            data = reader.read(data)
            if reader.finished:
                self._note_request()
                request = reader.finished.popleft()
                self._answering_bytes = request.held_bytes
                self._answer_later(self._respond(request))
            elif reader.has_begun:
                self._request_since_s = min(self._request_since_s, self._peers.now_s)
                interim, reader.owes_continue = CONTINUE * reader.owes_continue, False
        self._end_turn(interim, data, bool(self._calls and (data or reader.finished or reader.has_begun)))

    async def _respond(self, request: Request) -> Iterable[bytes]:
        if error := request.error or (request.path not in PROBES and self._refusal):
            self._service.count_error(error)
            response = error_reply(error)
        else:
            response = await self._server.app.answer(request, self._peer)
        self._is_ending = bool(self._refusal) or not request.keeps_alive
        return self._pieces(response, request.method != "HEAD")

    def _pieces(self, response: Response, has_body: bool) -> Iterator[bytes]:
        yield response.head(self._server.date, self._is_ending) + response.body * has_body
        yield from response.more if has_body else ()
        if self._is_ending:
            # Closing on bytes that are still arriving would reset the connection, and lose the reply.
            self._request_since_s = self._peers.now_s
            with suppress(OSError):
                self._transport.write_eof() if self._transport.can_write_eof() else self._transport.close()

    def deadline_s(self) -> float:
        stalled_since_s = self._stalled_since_s if self._is_stalled else math.inf
        return min(super().deadline_s(), stalled_since_s + self._service.limits.request_timeout_s)
