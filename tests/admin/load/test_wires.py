import msgpack
import pytest

from ringid.admin.load.wires import HttpWire, RpcWire
from ringid.client.exchange import BadReply, OtherProtocol
from ringid.errors import ClockError

ADDRESS = ("127.0.0.1", 1)


def rpc(result, error=None):
    return msgpack.packb([1, 1, error, result])


def http(body, status=200):
    return f"HTTP/1.1 {status} X\r\ncontent-length: {len(body)}\r\n\r\n{body}".encode()


@pytest.mark.parametrize(
    ("kind", "batch", "data", "ids"),
    [
        (RpcWire, 1, rpc(2**62), 2**62),
        (RpcWire, 3, rpc([[5, 2, 4], [2**62, 1, 1]]), [range(5, 13, 4), range(2**62, 2**62 + 1)]),
        (HttpWire, 1, http('{"id": "0"}'), 0),
        (HttpWire, 2, http('{"ids": ["7", "9"]}'), [7, 9]),
    ],
)
def test_replies_that_come_a_byte_at_a_time(kind, batch, data, ids):
    wire = kind(ADDRESS, batch, None, None)
    wire.request()
    assert [wire.feed(bytes([byte])) for byte in data] == [*[None] * (len(data) - 1), ids]


@pytest.mark.parametrize(
    ("kind", "batch", "data"),
    [
        *((RpcWire, 1, data) for data in (http("{}"), rpc(-1), rpc(2**63), rpc(True), rpc("1"), b"\x01")),
        *((RpcWire, 2, rpc(result)) for result in (1, [[1, 1, 1]], [[1, 2, 0]], [[2**63 - 1, 2, 1]])),
        *((HttpWire, 1, data) for data in (rpc(1), http("[]"), http('{"id": "-1"}'), http("<p>", 502))),
        (HttpWire, 2, http('{"ids": ["7"]}')),
    ],
)
def test_anything_but_the_ids_asked_for_is_refused(kind, batch, data):
    (wire := kind(ADDRESS, batch, None, None)).request()
    with pytest.raises((BadReply, OtherProtocol)):
        wire.feed(data)


@pytest.mark.parametrize(
    ("kind", "data"),
    [
        (RpcWire, rpc(None, [ClockError.code, "late"])),
        (HttpWire, http('{"error": "ClockError", "message": "late"}', 503)),
    ],
)
def test_errors_keep_their_class(kind, data):
    (wire := kind(ADDRESS, 1, None, None)).request()
    with pytest.raises(ClockError, match="late"):
        wire.feed(data)


def test_a_tag_stays_text_in_the_request_line():
    request = HttpWire(ADDRESS, 5, "a&b 订\r\n", None).request()
    assert request.startswith(b"GET /v1/ids?count=5&tag=a%26b+%E8%AE%A2%0D%0A HTTP/1.1\r\n")
