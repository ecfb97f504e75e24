import asyncio
import signal
import socket
import ssl
from contextlib import AsyncExitStack, ExitStack, suppress
from pathlib import Path

import aio_msgpack_rpc
import msgpack
import pytest
import trustme
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from ringid import Client, InvalidId, InvalidRequest, Settings, UnknownTag, admin
from ringid.server.methods import Methods
from ringid.server.service import Limits, Service
from tests.harness import posix
from tests.harness.checks import increasing
from tests.harness.clocks import ManualClock
from tests.harness.servers import NodeServer
from tests.server.wire import connect, skip, until

WIDE = "time=41,worker=4,sequence=18"
GREEDY = msgpack.packb([0, 1, "next_ids", [100_000, {"string": True}]])


def peak_mib(node):
    return int(Path(f"/proc/{node.popen.pid}/status").read_text().split("VmHWM:")[1].split()[0]) / 1024


async def test_every_method(serve):
    server = await serve()
    async with connect(server.port) as wire:
        _, one = await wire.call("next_id")
        _, many = await wire.call("next_ids", 100_000)
        _, runs = await wire.call("next_runs", 1_000_000)
        in_runs = [first + n * step for first, count, step in runs for n in range(count)]
        assert (len(many), len(in_runs)) == (100_000, 1_000_000)
        assert increasing([one, *many, *in_runs])
        assert await wire.call("decode", one) == (None, server.node.layout.decode(one).as_json())
        assert (await wire.call("status"))[1]["node"]["issued"] == 1_100_001
        assert await wire.call("next_ids", 3, {"tag": "order", "string": True}) == (None, ["1", "2", "3"])
        assert await wire.call("next_runs", 2, {"tag": "order", "string": True}) == (None, [["4", 2, 1]])
        assert await wire.call(b"next_id", {"tag": "order", "gene": None}) == (None, 6)
        assert await wire.call("next_ids", 0) == (None, [])


async def test_a_lone_request_gets_the_bytes_that_msgpack_would_write(serve):
    async with connect((await serve()).port) as wire:
        for msgid in (0, 10, 127, 128, 255, 256, 0x0A0A, 65535, 65536, 2**32 - 1, 2**32, -1):
            wire.send([0, msgid, "next_id", []])
            data = await wire.reader.read(100)
            assert data == msgpack.packb([1, msgid, None, int(msgpack.unpackb(data)[3])])


async def test_a_client_that_we_did_not_write(serve):
    server = await serve()
    client = aio_msgpack_rpc.Client(*await asyncio.open_connection("127.0.0.1", server.port))
    ids = [await client.call("next_id"), *await client.call("next_ids", 5)]
    client.close()
    assert len(ids) == 6
    assert increasing(ids)


async def test_pipelined_requests_cut_at_any_byte_with_notifications_between(serve):
    server = await serve()
    stream = b"".join(
        msgpack.packb(m) for n in range(20) for m in ([2, b"hello", [{}]], [0, n, "next_id", []])
    )
    async with connect(server.port) as slow, connect(server.port) as other:
        for at in range(0, len(stream), 5):
            slow.send(stream[at : at + 5])
            assert (await other.call("next_id"))[0] is None  # the two share the server's unpacker
        replies = [await slow.receive() for _ in range(20)]
    assert [reply[1] for reply in replies] == list(range(20))
    assert increasing([reply[3] for reply in replies])


async def test_a_deep_pipeline_is_answered_whole_even_after_the_peer_stops_sending(serve):
    server = await serve(layout="js53", max_borrow=0.1)  # so that some calls have to wait
    async with connect(server.port) as wire:
        wire.send(*([0, n, "next_ids", [5]] for n in range(30_000)))
        wire.writer.write_eof()
        replies = [await wire.receive() for _ in range(30_000)]
        assert await wire.receive() is None
    assert len({id for reply in replies for id in reply[3]}) == 150_000


@pytest.mark.parametrize(
    ("method", "params", "kind", "cause"),
    [
        ("next", [], InvalidRequest, "no method 'next'"),
        ([], [], InvalidRequest, "no method"),
        ("next_id", None, InvalidRequest, "takes []"),
        ("next_id", [1], InvalidRequest, "takes []"),
        ("next_ids", [], InvalidRequest, "takes [n]"),
        ("next_ids", [100_001], InvalidRequest, "0 to 100,000"),
        ("next_runs", [1_000_001], InvalidRequest, "0 to 1,000,000"),
        ("next_ids", [-1], InvalidRequest, "count is -1"),
        ("next_ids", [True], InvalidRequest, "count is True"),
        ("next_ids", [1.5], InvalidRequest, "count is 1.5"),
        ("next_id", [{"gene": 1}], InvalidRequest, "no gene field"),
        ("next_id", [{"gene": 1, "tag": "order"}], InvalidRequest, "not both"),
        ("next_id", [{"strng": True}], InvalidRequest, "no option 'strng'"),
        ("next_id", [{"string": "no"}], InvalidRequest, "true or false"),
        ("next_id", [{"tag": 5}], InvalidRequest, "expected text"),
        ("next_id", [{"tag": "nope\x1b"}], UnknownTag, "nope\\x1b"),
        ("decode", [1e18], InvalidId, "lost digits"),
        ("decode", [2**63], InvalidId, "not an ID"),
    ],
)
async def test_a_bad_argument_gets_an_error_and_the_connection_goes_on(serve, method, params, kind, cause):
    async with connect((await serve()).port) as wire:
        wire.send([0, 1, method, params])
        _, _, (code, message), result = await wire.receive()
        assert (code, result) == (kind.code, None)
        assert cause in message
        assert (await wire.call("next_id"))[0] is None


VALUES = st.recursive(
    st.none() | st.booleans() | st.integers(-(2**63), 2**64 - 1) | st.floats() | st.text() | st.binary(),
    lambda inner: (
        st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(["gene", "tag", "string", 1]), inner)
    ),
    max_leaves=5,
)


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow], max_examples=300)
@given(
    st.sampled_from(["next_id", "next_ids", "next_runs", "decode", "status", "auth"]),
    st.lists(VALUES, max_size=2),
)
def test_no_params_fail_the_server_itself(method, params):
    with suppress(InvalidRequest, InvalidId):
        assert Methods(Service(Settings())).call(method, params) is not None


@pytest.mark.parametrize(
    "garbage",
    [
        b"GET / HTTP/1.1\r\n\r\n",
        b"\xc1",
        b"\xdd\xff\xff\xff\xff",
        b"\x91" * 3000,
        b"\xdc\x01\x00" * 1300,
        b"\xdb\x7f\xff\xff\xff" + b"x" * 10_000,
        b"\x81\x90\x00",
        msgpack.packb([0, 1, "decode", ["9" * 5000]]),
        msgpack.packb([1, 1, None, None]),
        msgpack.packb([0, "one", "next_id", []]),
    ],
    ids=range(10),
)
async def test_garbage_costs_only_its_connection(serve, garbage):
    server = await serve()
    async with connect(server.port) as bad, connect(server.port) as good:
        bad.send([0, 1, "next_id", []], garbage, [0, 2, "next_id", []])
        replies = [await bad.receive(), await bad.receive()]
        assert [reply and reply[1] for reply in replies] in ([1, None], [None, None])
        assert (await good.call("next_id"))[0] is None


async def test_a_deeply_nested_argument_is_refused_in_few_words(serve):
    async with connect((await serve()).port) as wire:
        wire.send(b"\x94\x00\x01\xa8next_ids" + b"\x91" * 1000 + b"\x00")
        assert (await wire.receive())[2] == [
            3,
            "count is [[[...]]]: expected a whole number from 0 to 100,000",
        ]


async def test_a_slow_sender_and_an_idle_peer_are_dropped(serve):
    server = await serve({"limits": Limits(request_timeout_s=1000, idle_timeout_s=5000)})
    async with connect(server.port) as slow, connect(server.port) as idle:
        slow.send([0, 1, "next_id", []], b"\x94\x00")
        await slow.receive()
        skip(server, 1001)
        assert await slow.receive() is None
        assert (await idle.call("next_id"))[0] is None
        skip(server, 5001)
        assert await idle.receive() is None


async def test_connections_beyond_the_limit_are_closed(serve):
    server = await serve({"limits": Limits(max_connections=1)})
    async with connect(server.port) as first:
        await first.call("next_id")
        async with connect(server.port) as second:
            assert await second.receive() is None
        assert (await first.call("next_id"))[0] is None


async def test_stopping_answers_a_call_that_is_waiting(serve):
    clock = ManualClock()
    server = await serve(**clock.arguments, max_borrow=0, timeout=30)
    async with connect(server.port) as wire:
        wire.send([0, 1, "next_ids", [5000]])
        await until(lambda: server.node.status()["waiting"])
        stopping = asyncio.create_task(server.stop())
        await asyncio.sleep(0.2)
        clock.advance(0.002)
        assert len((await wire.receive())[3]) == 5000
        assert await wire.receive() is None
        await stopping


async def test_sigterm_answers_what_is_in_flight_and_releases_the_lease(tmp_path, redis_url):
    with NodeServer(tmp_path, "--url", redis_url, "--timeout", 60) as node:
        async with connect(node.port) as wire:
            assert (await wire.call("next_id"))[0] is None
            wire.send(*([0, n, "next_ids", [10_000]] for n in range(100)))
            replies = [await wire.receive()]
            node.send(signal.SIGTERM)
            replies += [await wire.receive() for _ in range(99)]
        assert node.popen.wait(30) == 0
    assert len({id for reply in replies for id in reply[3]}) == 1_000_000
    assert [row["state"] for row in (await admin.inspect(redis_url, timeout=60))["workers"]] == ["released"]


@posix.linux_only
async def test_peers_that_never_read_or_send_floods_leave_the_server_small_and_serving(tmp_path):
    flags = ("--url", "memory://", "--layout", WIDE, "--timeout", 60)
    with NodeServer(tmp_path, *flags) as node:
        async with AsyncExitStack() as stack, Client(node.url, timeout=60) as client:
            for payload in [GREEDY * 10_000] * 60 + [
                b"\xdc\x01\x00" * 500_000,
                b"\xdb\x7f\xff\xff\xff" * 10**6,
            ] * 10:
                wire = await stack.enter_async_context(connect(node.port))
                wire.writer.get_extra_info("socket").setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
                wire.send(payload)
                assert await client.next_id()
            assert increasing([await client.next_id() for _ in range(100)])
            assert peak_mib(node) < 150


@posix.linux_only
def test_tls_peers_that_never_read_leave_the_server_small(tmp_path):
    authority, trusting = trustme.CA(), ssl.create_default_context()
    authority.configure_trust(trusting)
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(tmp_path / "node.pem")
    flags = ("--url", "memory://", "--tls-cert", tmp_path / "node.pem", "--layout", WIDE, "--timeout", 60)
    with NodeServer(tmp_path, *flags) as node, ExitStack() as stack:
        for _ in range(70):
            peer = socket.socket()
            peer.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
            peer.connect(("127.0.0.1", node.port))
            peer = stack.enter_context(trusting.wrap_socket(peer, server_hostname="127.0.0.1"))
            peer.sendall(GREEDY)
            assert peer.recv(1) == b"\x94"
        assert peak_mib(node) < 150
