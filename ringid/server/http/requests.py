"""HTTP's bytes in, requests out. httptools parses, and has no limits of its own."""

from collections import deque
from dataclasses import dataclass, field
from urllib.parse import unquote

import httptools

from ringid.errors import InvalidRequest

MAX_REQUEST_BYTES = 32 * 1024  # the request line, the headers and the body together
MAX_HEADERS = 100
BYTES_PER_HEADER = 160  # what Python spends on one, beside its text
END_OF_HEAD = b"\r\n\r\n"

_TOO_LARGE = f"the request is too large: at most {MAX_REQUEST_BYTES:,} bytes and {MAX_HEADERS} headers"
_NOT_HTTP = "the request is not valid HTTP: in a URL, percent-encode spaces and all that is not ASCII"


class Unreadable(InvalidRequest):
    """Nothing that follows it on its connection can be read."""

    def __init__(self, status: int) -> None:
        super().__init__(_NOT_HTTP if status == 400 else _TOO_LARGE)
        self.http_status = status


@dataclass(slots=True)
class Request:
    method: str = ""
    url: bytes = b""
    raw_path: bytes = b""
    path: str = ""
    query: bytes = b""
    headers: dict[str, str] = field(default_factory=dict)  # by name, in lower case
    body: bytes = b""
    keeps_alive: bool = False
    error: Unreadable | None = None
    size: int = 0  # on the wire
    header_count: int = 0

    @property
    def held_bytes(self) -> int:
        return self.size + BYTES_PER_HEADER * self.header_count


class RequestReader:
    """The `on_` methods are the parser's."""

    def __init__(self) -> None:
        self.finished: deque[Request] = deque()
        self.unfinished = Request()
        self.has_begun = self.owes_continue = False
        self._parser = httptools.HttpRequestParser(self)

    def read(self, data: bytes) -> bytes:
        """Read until a request is finished, and return the rest."""
        at = 0
        try:
            while at < len(data) and not self.finished:
                if not (room := MAX_REQUEST_BYTES - self.unfinished.size):
                    raise Unreadable(413 if self.unfinished.method else 431)
                end = data.find(END_OF_HEAD, at, at + room)
                piece = data[at : at + room if end < 0 else end + len(END_OF_HEAD)]
                at += len(piece)
                self.unfinished.size += len(piece)
                self._parse(piece)
        except Unreadable as error:
            self.finished.append(Request(error=Unreadable(error.http_status)))  # with no traceback to hold
        except (httptools.HttpParserError, httptools.HttpParserUpgrade) as error:
            self.finished.append(Request(error=Unreadable(getattr(error.__context__, "http_status", 400))))
        return data[at:]

    def _parse(self, piece: bytes) -> None:
        try:
            self._parser.feed_data(piece)
        except httptools.HttpParserUpgrade as upgrade:
            # The parser skips the body of a request that offers an upgrade, as Java's client does unasked.
            offer, version = self.finished.pop(), self._parser.get_http_version()
            lines = [f"{offer.method} {offer.url.decode('latin-1')} HTTP/{version}"]
            lines += [f"{name}: {value}" for name, value in offer.headers.items() if name != "upgrade"]
            self.unfinished.size, self._parser = offer.size, httptools.HttpRequestParser(self)
            self._parser.feed_data(
                "\r\n".join(lines).encode("latin-1") + END_OF_HEAD + piece[upgrade.args[0] :]
            )

    def on_message_begin(self) -> None:
        self.has_begun = True

    def on_url(self, part: bytes) -> None:
        self.unfinished.url += part

    def on_header(self, name: bytes, value: bytes) -> None:
        request, key, text = self.unfinished, name.decode("latin-1").lower(), value.decode("latin-1")
        request.header_count += 1
        if request.header_count > MAX_HEADERS:
            raise Unreadable(431)
        request.headers[key] = f"{request.headers[key]}, {text}" if key in request.headers else text

    def on_headers_complete(self) -> None:
        request, parser = self.unfinished, self._parser
        if int(request.headers.get("content-length", 0)) > MAX_REQUEST_BYTES:
            raise Unreadable(413)
        url = httptools.parse_url(request.url)
        request.method, request.raw_path, request.query = (
            parser.get_method().decode(),
            url.path,
            url.query or b"",
        )
        request.path = unquote(url.path.decode("ascii"))
        request.keeps_alive = parser.should_keep_alive() and parser.get_http_version() != "1.0"
        self.owes_continue = request.headers.get("expect", "").lower() == "100-continue"

    def on_body(self, part: bytes) -> None:
        self.unfinished.body += part

    def on_message_complete(self) -> None:
        self.finished.append(self.unfinished)
        self.unfinished, self.has_begun, self.owes_continue = Request(), False, False

    def close(self) -> None:
        """The parser refers to this object, which would keep both, and their buffers, until a collection."""
        del self._parser
