"""RESP's bytes: requests in, replies out.

A request is a flat array of strings, or a line of words. hiredis is no help in reading one. It allocates on
a header's word at any depth, and the check that would prevent that has already found every word.
"""

import re
import shlex
from collections.abc import Iterator
from itertools import chain, islice

from ringid._util.values import printable
from ringid.errors import InvalidRequest
from ringid.protocol import MAX_REQUEST_BYTES

MAX_WORDS = 256
IDS_PER_PIECE = 2048

_HEADER = re.compile(rb"([*$])([0-9]{1,20})\r\n")
_START_OF_HEADER = re.compile(rb"([*$]([0-9]{1,20}\r?)?)?")
_LINE = re.compile(rb"([ \t]*(?:[A-Za-z][^\x00-\x08\n-\x1f]*)?)\r?(\n|\Z)")
_TOO_LARGE = f"the request is too large: at most {MAX_REQUEST_BYTES:,} bytes and {MAX_WORDS} words"
_NOT_RESP = "this is not a request in the Redis protocol, which is all that this port speaks"


class Incomplete(Exception):
    """The rest of the request has yet to arrive."""


def read_request(data: bytes, at: int) -> tuple[list[str], int]:
    """The words of the request that begins at `at`, and where it ends. Raises `InvalidRequest` on garbage."""
    limit = at + MAX_REQUEST_BYTES
    if not data.startswith(b"*", at):
        return _read_line(data, at, limit)
    count, at = _read_header(data, at, b"*")
    if count > MAX_WORDS:
        raise InvalidRequest(_TOO_LARGE)
    words = []
    for _ in range(count):
        size, start = _read_header(data, at, b"$")
        if (at := start + size + 2) > limit:
            raise InvalidRequest(_TOO_LARGE)
        if at > len(data):
            raise Incomplete
        if not data.startswith(b"\r\n", at - 2):
            raise InvalidRequest(_NOT_RESP)
        words.append(data[start : at - 2].decode(errors="surrogateescape"))
    return words, at


def _read_header(data: bytes, at: int, kind: bytes) -> tuple[int, int]:
    if (header := _HEADER.match(data, at)) and header[1] == kind:
        return int(header[2]), header.end()
    raise Incomplete if _START_OF_HEADER.fullmatch(data, at) else InvalidRequest(_NOT_RESP)


def _read_line(data: bytes, at: int, limit: int) -> tuple[list[str], int]:
    """A web page can make a browser send HTTP here, so the lines of its body must not pass for commands."""
    if not (line := _LINE.match(data, at, limit)) or line[1].endswith((b" HTTP/1.0", b" HTTP/1.1")):
        raise InvalidRequest(_NOT_RESP)
    if not line[2]:
        raise InvalidRequest(_TOO_LARGE) if len(data) >= limit else Incomplete
    try:
        return shlex.split(line[1].decode(errors="surrogateescape")), line.end()
    except ValueError:
        raise InvalidRequest("the request has a quote or a backslash that is left open") from None


def encode(value: object, version: int) -> bytes:
    """`version` is 2 or 3. RESP2 has no map, boolean or null of its own."""
    match value:
        case None:
            return b"_\r\n" if version == 3 else b"$-1\r\n"
        case bool() if version == 3:
            return b"#t\r\n" if value else b"#f\r\n"
        case int():
            return b":%d\r\n" % value
        case dict():
            head = b"%%%d\r\n" % len(value) if version == 3 else b"*%d\r\n" % (2 * len(value))
            return head + b"".join(encode(each, version) for each in chain(*value.items()))
        case list():
            return b"*%d\r\n" % len(value) + b"".join(encode(each, version) for each in value)
    text = str(value).encode(errors="surrogateescape")
    return b"$%d\r\n%b\r\n" % (len(text), text)


def encode_error(word: str, message: object) -> bytes:
    return f"-{word} {printable(str(message))}\r\n".encode()


def encode_id(id: int) -> bytes:
    digits = b"%d" % id
    return b"$%d\r\n%b\r\n" % (len(digits), digits)


def encode_ids(runs: list[range]) -> Iterator[bytes]:
    """An array, in pieces, so that a peer who does not read holds little memory."""
    yield b"*%d\r\n" % sum(map(len, runs))
    ids = chain.from_iterable(runs)
    while piece := tuple(islice(ids, IDS_PER_PIECE)):
        if min(piece) >= 0 and (width := len(str(min(piece)))) == len(str(max(piece))):
            yield (b"$%d\r\n%%d\r\n" % width) * len(piece) % piece
        else:
            yield b"".join(map(encode_id, piece))
