import asyncio
import socket

import pytest

from ringid.server.access import Tokens
from ringid.server.service import Limits
from tests.harness.checks import increasing
from tests.harness.clocks import ManualClock
from tests.server.http.support import MASTER
from tests.server.resp.wire import command, connect
from tests.server.wire import skip, until

NEXTID = command("NEXTID")


async def test_a_pipeline_is_answered_in_order_when_calls_wait_and_after_the_peer_stops_sending(serve_resp):
    server = await serve_resp(layout="js53", max_borrow=0)
    group = NEXTID * 20 + command("NEXTIDS", 3000) + command("NEXTID", "TAG", "order") + b"NOPE\r\n"
    async with connect(server.port) as wire:
        wire.send(group * 20 + NEXTID * 10_000)
        wire.writer.write_eof()
        ids = []
        for number in range(1, 21):
            ids += [await wire.receive() for _ in range(20)] + await wire.receive()
            assert await wire.receive() == str(number)
            assert "'NOPE'" in await wire.receive()
        ids += [await wire.receive() for _ in range(10_000)]
        assert await wire.receive() is ...
    assert len(ids) == 70_400 and increasing(list(map(int, ids)))
    assert server.node.status()["waits"]


async def test_requests_may_arrive_a_byte_at_a_time(serve_resp):
    server = await serve_resp()
    async with connect(server.port) as slow, connect(server.port) as other:
        for byte in command("NEXTIDS", 2, "TAG", "order") + b"nextid tag order\r\n" + NEXTID:
            slow.send(bytes([byte]))
            assert await other.call("PING") == "PONG"
        assert [await slow.receive(), await slow.receive()] == [["1", "2"], "3"]
        assert int(await slow.receive()) > 2**59


async def test_garbage_costs_only_its_connection(serve_resp):
    server = await serve_resp()
    async with connect(server.port) as good:
        for garbage in [
            b"*700000000\r\n",
            b"*1\r\n*700000000\r\n",
            b"*1\r\n%700000000\r\n",
            b"*1\r\n" * 1000,
            b"*1\r\n$700000000\r\n",
            b"*1\r\n$-1\r\n",
            b"*1\r\n$1\r\nabc",
            b"*" + b"9" * 100,
            b"a" * 5000,
            b'ECHO "open\r\n',
            b"POST / HTTP/1.1\r\n\r\nNEXTID\r\n",
            b"\x94\x00\x01\xa7next_id\x90",
            b"\x16\x03\x01\x02\x00",
        ]:
            async with connect(server.port) as bad:
                bad.send(command("PING") + garbage)
                first, second, third = [await bad.receive() for _ in range(3)]
                assert (first, second.split()[0], third) == ("PONG", "-INVALIDREQUEST", ...), garbage
            assert await good.call("PING") == "PONG"
    assert server.node.status()["issued"] == 0


async def test_a_slow_sender_and_an_idle_peer_are_dropped(serve_resp):
    server = await serve_resp({"limits": Limits(request_timeout_s=1000, idle_timeout_s=5000)})
    async with connect(server.port) as slow, connect(server.port) as idle:
        slow.send(NEXTID + NEXTID[:5])
        await slow.receive()
        skip(server, 1001)
        assert await slow.receive() is ...
        assert await idle.call("PING") == "PONG"
        skip(server, 5001)
        assert await idle.receive() is ...


async def test_by_default_only_a_peer_that_has_not_signed_in_is_dropped_for_being_idle(serve_resp):
    (tokens := Tokens()).add(MASTER, "the test")
    server = await serve_resp({"tokens": tokens})
    async with connect(server.port) as known, connect(server.port) as stranger:
        assert "NOAUTH" in await stranger.call("PING")
        assert await known.call("AUTH", MASTER) == "OK"
        skip(server, 10**6)
        assert [await known.call("PING"), await stranger.receive()] == ["PONG", ...]
        await until(lambda: len(server.connections) == 1)
        [kept] = [each._transport.get_extra_info("socket") for each in server.connections]
        assert kept.getsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE)


@pytest.mark.parametrize(
    "flood", [command("NEXTIDS", 100_000) * 1000, NEXTID * 10**6], ids=["batches", "singles"]
)
async def test_a_peer_that_never_reads_holds_little(serve_resp, flood):
    server = await serve_resp(layout="time=41,worker=4,sequence=18")
    async with connect(server.port) as deaf, connect(server.port) as other:
        deaf.send(flood)
        await until(lambda: any(each._is_stalled for each in server.connections))
        assert await other.call("PING") == "PONG"
        assert 0 < server.peers.held_bytes < 2**20
        assert server.node.status()["issued"] < 1_000_000  # what the kernel's buffers can take
    await until(lambda: not server.connections)
    assert server.peers.held_bytes == 0


async def test_a_connection_over_the_limit_is_told(serve_resp):
    server = await serve_resp({"limits": Limits(max_connections=1)})
    async with connect(server.port) as first, connect(server.port) as second:
        assert await second.receive() == "-UNAVAILABLE the server has its limit of 1 connections"
        assert await second.receive() is ...
        assert await first.call("PING") == "PONG"


async def test_stopping_answers_a_call_that_is_waiting_and_those_behind_it(serve_resp):
    clock = ManualClock()
    server = await serve_resp(**clock.arguments, max_borrow=0)
    async with connect(server.port) as wire:
        wire.send(command("NEXTIDS", 5000) + command("PING"))
        await until(lambda: server.node.status()["waiting"])
        stopping = asyncio.create_task(server.stop())
        await asyncio.sleep(0.2)
        clock.advance(0.002)
        assert len(await wire.receive()) == 5000
        assert [await wire.receive(), await wire.receive()] == ["PONG", ...]
        await stopping
