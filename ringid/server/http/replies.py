"""Replies. None may be cached: a cache that repeats a reply repeats its IDs."""

import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from http import HTTPStatus
from itertools import chain, islice

from ringid.errors import BY_CODE, RingIdError, Unauthorized, Unavailable

JSON = "application/json"
TEXT = "text/plain; charset=utf-8"
RETRY_AFTER_S = 1
IDS_PER_PIECE = 2048

_PHRASES = {status.value: status.phrase for status in HTTPStatus}


@dataclass(slots=True)
class Response:
    """Always with a length, since a proxy that speaks HTTP/1.0 cannot take chunks."""

    status: int
    headers: dict[str, str]
    body: bytes
    more: Iterable[bytes] = ()  # the rest of the body, which is made as the peer reads it

    def head(self, date: str, is_last: bool) -> bytes:
        lines = [
            f"HTTP/1.1 {self.status} {_PHRASES[self.status]}",
            f"date: {date}",
            "cache-control: no-store",
        ]
        lines += map(": ".join, self.headers.items())
        return "\r\n".join([*lines, "connection: close\r\n\r\n" if is_last else "\r\n"]).encode()


def reply(body: str | bytes, kind: str, status: int = 200, headers: Mapping[str, str] = {}) -> Response:
    data = body.encode() if isinstance(body, str) else body
    return Response(status, {"content-type": kind, "content-length": str(len(data)), **headers}, data)


def json_reply(value: object, status: int = 200, headers: Mapping[str, str] = {}) -> Response:
    return reply(json.dumps(value, separators=(",", ":")), JSON, status, headers)


def error_reply(error: RingIdError, status: int | None = None) -> Response:
    body = {"error": BY_CODE[error.code].__name__, "code": error.code, "message": str(error)}
    headers = {}
    if isinstance(error, Unavailable):
        headers["retry-after"] = str(RETRY_AFTER_S)
    if isinstance(error, Unauthorized):
        headers["www-authenticate"] = 'Bearer realm="ringid"'
    return json_reply(body, status or error.http_status, headers)


def ids_reply(runs: list[range], kind: str, before: str, between: str, after: str) -> Response:
    """A large batch is written as the peer reads it, so that one who does not read holds little memory."""
    ids, count = map(str, chain.from_iterable(runs)), sum(map(len, runs))
    if count <= IDS_PER_PIECE:
        return reply(before + between.join(ids) + after, kind)

    def pieces() -> Iterable[bytes]:
        while piece := between.join(islice(ids, IDS_PER_PIECE)):
            yield (between + piece).encode()
        yield after.encode()

    size = len(before) + sum(map(_digits, runs)) + len(between) * (count - 1) + len(after)
    response = reply(before + next(ids), kind, headers={"content-length": str(size)})
    response.more = pieces()
    return response


def _digits(run: range) -> int:
    if run and (width := len(str(run[0]))) == len(str(run[-1])):
        return width * len(run)
    return sum(len(str(id)) for id in run)
