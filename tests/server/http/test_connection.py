import json
import socket
import ssl
import struct
import time
from contextlib import ExitStack, suppress

import pytest
import trustme

from ringid.server import connections
from ringid.server.http import requests
from ringid.server.service import Limits
from tests.harness.checks import increasing
from tests.harness.clocks import ManualClock
from tests.harness.processes import wait_until
from tests.server.http.support import Wire, get

FORM = "POST /tinyid/id/nextIdSimple HTTP/1.1\r\ncontent-type: application/x-www-form-urlencoded\r\n"
BIG = get("/v1/ids?count=100000")


def post(body):
    return f"{FORM}content-length: {len(body)}\r\n\r\n{body}".encode()


def skip_until_all_are_dropped(site, seconds):
    wait_until(lambda: site.server.connections)
    wait_until(lambda: site.skip(seconds) or not site.server.connections)


def flood(wire, request):
    """Send without reading until the server stops reading too, or drops the connection."""
    wire.socket.settimeout(0.3)
    with suppress(OSError):
        for _ in range(1000):
            wire.send(request * 2000)


def test_pipelined_requests_are_answered_in_order_even_after_the_peer_stops_sending(site):
    with site.connect() as wire:
        wire.send((get("/api/segment/get/order") + post("bizType=order") + b"\r\n") * 500)
        wire.socket.shutdown(socket.SHUT_WR)
        assert [int(wire.reply()[2]) for _ in range(1000)] == list(range(1, 1001))
        assert wire.has_ended()


def test_requests_may_arrive_in_any_pieces(site):
    requests = post("bizType=order") + get("/api/segment/get/order")
    with site.connect() as wire:
        wire.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        for cut in range(1, len(requests)):
            wire.send(requests[:cut])
            time.sleep(0.001)
            wire.send(requests[cut:])
            assert [int(wire.reply()[2]) for _ in range(2)] == [2 * cut - 1, 2 * cut]


def test_a_large_batch_reaches_an_old_proxy(site):
    with site.connect() as wire:
        wire.send(b"GET /v1/ids?count=5000 HTTP/1.0\r\n\r\n")
        assert len(json.loads(wire.reply()[2])["ids"]) == 5000
        assert wire.has_ended()


def test_an_offer_to_upgrade_is_passed_over(site):
    with site.connect() as wire:
        for protocol in ("h2c", "websocket", "h2c"):  # Java's HttpClient offers h2c unasked
            offer = f"connection: upgrade\r\nupgrade: {protocol}\r\n"
            wire.send(get("/v1/id", offer) + post("bizType=order").replace(b"\n", f"\n{offer}".encode(), 1))
            assert wire.reply()[0] == 200
            assert wire.reply()[2].isdigit()


def test_a_peer_that_waits_for_leave_to_send_its_body_gets_it(site):
    with site.connect() as wire:
        wire.send(f"{FORM}expect: 100-continue\r\ncontent-length: 13\r\n\r\n".encode())
        assert wire.socket.recv(100) == b"HTTP/1.1 100 Continue\r\n\r\n"
        wire.send(b"bizType=order")
        assert wire.reply()[2] == b"1"


def test_the_limit_on_headers_applies_before_the_head_ends(site):
    with site.connect() as wire:
        wire.send(get("/v1/id", "a: b\r\n" * (requests.MAX_HEADERS - 1)))
        assert wire.reply()[0] == 200
        wire.send(b"GET / HTTP/1.1\r\n" + b"a: b\r\n" * (requests.MAX_HEADERS + 2))
        status, _, body = wire.reply()
        assert (status, b"100 headers" in body) == (431, True)


def test_unfinished_requests_count_against_the_shared_bound(start, monkeypatch):
    monkeypatch.setattr(connections, "MAX_HELD_BYTES", 100_000)
    site = start(limits=Limits(request_timeout_s=600))
    with ExitStack() as stack:
        for _ in range(20):
            stack.enter_context(site.connect()).send(b"GET / HTTP/1.1\r\n" + b"a: b\r\n" * 99)
        assert site.get("/v1/id").status_code == 200
        wait_until(lambda: len(site.server.connections) == 6 + 1)  # 16 KB each, and the client
    wait_until(lambda: site.server.peers.held_bytes == 0)


def test_a_request_of_exactly_the_limit_is_served(site):
    padding = requests.MAX_REQUEST_BYTES - len(get("/v1/id", "x: \r\n"))
    with site.connect() as wire:
        for extra, status in ((0, 200), (0, 200), (1, 431)):
            wire.send(get("/v1/id", f"x: {'a' * (padding + extra)}\r\n"))
            assert wire.reply()[0] == status


@pytest.mark.parametrize(
    ("request_bytes", "status"),
    [
        pytest.param(b"GET /" + b"a" * 1_000_000, 431, id="endless URL"),
        pytest.param(get("/v1/id", "a: b\r\n" * 100_000), 431, id="many headers"),
        pytest.param(post("bizType=order&x=" + "a" * 1_000_000), 413, id="large body"),
        pytest.param(
            f"{FORM}transfer-encoding: chunked\r\n\r\n".encode() + b"1\r\na\r\n" * 100_000, 413, id="chunks"
        ),
        pytest.param(b"\x94\x00\x01\xa7next_id\x90", 400, id="MessagePack"),
        pytest.param(get("/v1/id?tag=订单"), 400, id="not percent-encoded"),
        pytest.param(f"{FORM}content-length: -1\r\n\r\n".encode(), 400, id="negative length"),
    ],
)
def test_a_request_that_is_too_large_or_not_http_costs_only_its_connection(
    site, caplog, request_bytes, status
):
    before = site.taken()
    with site.connect() as wire:
        wire.send(request_bytes)
        found, _, body = wire.reply()
        assert (found, json.loads(body)["error"], wire.has_ended()) == (status, "InvalidRequest", True)
    assert (site.taken(), caplog.messages) == (before, [])
    assert site.get("/v1/id").status_code == 200


def test_a_connection_over_the_limit_is_refused_until_another_ends(start):
    site = start(limits=Limits(max_connections=2))
    with site.connect() as first, site.connect(), site.connect() as third:
        third.send(get("/v1/id"))
        status, headers, _ = third.reply()
        assert (status, headers["retry-after"], third.has_ended()) == (503, "1", True)
        first.send(get("/v1/id"))
        assert first.reply()[0] == 200
    wait_until(lambda: not site.server.peers.connections)
    assert site.get("/v1/id").status_code == 200


@pytest.mark.parametrize("sent", [b"", b"\r\n", get("/healthz")])
def test_an_idle_connection_is_closed(start, sent):
    site = start(limits=Limits(idle_timeout_s=1000, request_timeout_s=10**9))
    with site.connect() as wire:
        wire.send(sent)
        if sent.strip():
            wire.reply()
        skip_until_all_are_dropped(site, 1000)
        assert wire.has_ended()


@pytest.mark.parametrize(
    "begun", [b"GET /v1/id HTTP/1.1\r\nx: ", post("a" * 9999)[:-9999]], ids=["head", "body"]
)
def test_a_request_that_trickles_is_cut_off(start, begun):
    site = start(limits=Limits(idle_timeout_s=10**9, request_timeout_s=1000))
    with site.connect() as wire, pytest.raises(ConnectionError):
        wire.send(begun)
        for _ in range(1000):
            wire.send(b"a")
            time.sleep(0.01)
            site.skip(100)


def test_a_request_that_waits_for_ids_is_neither_idle_nor_slow_and_outlasts_a_stop(start):
    clock = ManualClock()
    site = start(**clock.arguments, max_borrow=0)
    with site.connect() as wire, site.connect() as stopped:
        wire.send(get("/v1/ids?count=5000"))
        stopped.send(get("/v1/ids?count=5000"))
        wait_until(lambda: site.service.node.status()["waiting"] == 2)
        site.skip(1000)
        stopping = site.begin(site.server.stop())
        time.sleep(0.1)
        wait_until(lambda: clock.advance(0.001) or not site.service.node.status()["waiting"])
        assert [len(json.loads(each.reply()[2])["ids"]) for each in (wire, stopped)] == [5000, 5000]
        assert stopped.has_ended() and wire.has_ended()
    stopping.result(30)


def test_a_peer_that_never_reads_is_no_longer_served_and_holds_little(start):
    site = start(limits=Limits(request_timeout_s=600))
    peers = site.server.peers
    with site.connect() as wire:
        flood(wire, BIG)
        wait_until(lambda: any(each._is_stalled for each in list(peers.connections)))
        [stalled] = peers.connections
        assert stalled._transport.get_write_buffer_size() < 256 * 1024
        assert peers.held_bytes < 4 * 1024 * 1024
        assert site.service.node.status()["issued"] <= 2_000_000  # what the kernel's buffers can take
        assert site.get("/v1/id").status_code == 200
        wire.socket.settimeout(30)
        assert increasing([int(id) for _ in range(5) for id in json.loads(wire.reply()[2])["ids"]])
    wait_until(lambda: peers.held_bytes == 0)


@pytest.mark.parametrize("is_encrypted", [False, True])
def test_a_peer_that_never_reads_is_dropped(start, tls, is_encrypted):
    context, connect = tls
    site = start(
        limits=Limits(idle_timeout_s=10**9, request_timeout_s=1000), tls=context if is_encrypted else None
    )
    with connect(site) if is_encrypted else site.connect() as wire:
        wire.send(BIG * 50)
        wait_until(lambda: site.service.node.status()["issued"])
        skip_until_all_are_dropped(site, 1000)


def test_peers_that_never_read_share_one_bound(start, monkeypatch):
    monkeypatch.setattr(connections, "MAX_HELD_BYTES", 100_000)
    site = start(limits=Limits(request_timeout_s=600))
    peers = site.server.peers
    with ExitStack() as stack:
        for _ in range(6):
            stack.enter_context(site.connect()).send(BIG * 600)
        assert site.get("/healthz").status_code == 200
        wait_until(lambda: len(peers.connections) <= 4)  # three that hold at least 30 KB each, and the client
        assert site.get("/v1/id").status_code == 200


def test_peers_that_vanish_leave_nothing_behind(site):
    for request in (BIG * 3, post("bizType=order")[:-3], get("/v1/id?tag=unknown") * 3, b"GET /"):
        with site.connect() as wire:
            wire.send(request)
            time.sleep(0.02)
            wire.socket.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    server = site.server
    wait_until(lambda: not server.peers.connections)
    assert server.peers.held_bytes == 0


@pytest.fixture
def tls():
    """The server's context, and a way to connect to it."""
    authority, ours = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    theirs = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    authority.issue_cert("127.0.0.1").configure_cert(ours)
    authority.configure_trust(theirs)
    return ours, lambda site: Wire(theirs.wrap_socket(site.connect().socket, server_hostname="127.0.0.1"))


def test_tls_serves_the_same_and_plain_text_gets_nothing(start, tls):
    context, connect = tls
    site = start(tls=context)
    with connect(site) as wire:
        wire.send(BIG * 3 + get("/healthz"))
        assert [len(json.loads(wire.reply()[2])["ids"]) for _ in range(3)] == [100_000] * 3
        assert wire.reply()[0] == 200
        wire.send(b"nonsense\r\n\r\n")
        assert wire.reply()[0] == 400
    with site.connect() as plain:
        plain.send(get("/v1/id"))
        with suppress(ConnectionResetError):
            assert b"HTTP" not in plain.socket.recv(4096)
    assert site.service.node.status()["issued"] == 300_000
