"""One caller's load leaves room for the others. Turns are counted, since a busy machine would spoil times."""

import asyncio
from collections import Counter
from itertools import count
from unittest.mock import Mock

import msgpack
import pytest

from ringid import Segments
from ringid.counters.fetcher import Fetcher
from ringid.server import service as service_module
from ringid.server.http import HttpServer
from ringid.server.resp import RespServer
from ringid.server.rpc import TcpServer
from ringid.server.service import Service
from ringid.settings import Settings
from tests.harness.checks import increasing
from tests.harness.clocks import ManualClock
from tests.server.http.support import get
from tests.server.wire import connect, until


@pytest.mark.parametrize(
    ("kind", "request_bytes"),
    [
        (TcpServer, msgpack.packb([2, "", []])),
        (TcpServer, msgpack.packb([0, 1, "next_ids", [0]])),
        (RespServer, b"\r\n"),
        (RespServer, b"*0\r\n"),
        (RespServer, b"PING\r\n"),
        (HttpServer, get("/healthz")),
    ],
)
async def test_a_turn_ends_however_little_it_replies(serve, monkeypatch, kind, request_bytes):
    for module in ("rpc", "resp.server"):  # each request takes a tenth of a millisecond
        monkeypatch.setattr(f"ringid.server.{module}.perf_counter", count(step=1e-4).__next__)
    server, transport = kind((await serve()).service), Mock(is_closing=lambda: False)
    transport.get_extra_info.return_value = None
    connection = server.new_connection()
    server.peers.accept(connection, 0, Mock())
    connection.connection_made(transport)
    connection.data_received(request_bytes * 1000)
    assert 0 < 1000 - connection._unparsed.count(request_bytes) < 20
    transport.pause_reading.assert_called()
    transport.is_closing = lambda: True
    connection.connection_lost(None)


@pytest.mark.parametrize(
    ("kind", "request_bytes"),
    [
        (TcpServer, msgpack.packb([0, 1, "status", []]) * 3),
        *((HttpServer, get(path)) for path in ("/", "/metrics", "/readyz")),
    ],
)
async def test_many_tags_are_looked_at_over_many_turns(monkeypatch, kind, request_bytes):
    monkeypatch.setattr(service_module, "TAGS_PER_TURN", 5)
    loop, turns, looks, status = asyncio.get_running_loop(), [], Counter(), Fetcher.status

    def look(fetcher):
        if not looks[len(turns)]:
            loop.call_soon(turns.append, None)
        looks[len(turns)] += 1
        return status(fetcher)

    async with Segments("memory://?create=true", timeout=60) as segments:
        await asyncio.gather(*(segments.next_id(f"tag{number}") for number in range(50)))
        monkeypatch.setattr(Fetcher, "status", look)
        server = kind(Service(Settings(), segments=segments))
        async with connect((await server.start(("127.0.0.1", 0)))[1]) as wire:
            wire.send(request_bytes)
            assert await wire.reader.read(1)
        await server.stop()
    assert looks.total() >= 50 and max(looks.values()) <= 10


async def test_small_calls_pass_large_ones_which_finish_in_order(serve):
    clock = ManualClock()
    server = await serve(**clock.arguments, max_borrow=0)
    async with connect(server.port) as large, connect(server.port) as other, connect(server.port) as small:
        for wire in (large, other):
            wire.send([0, 1, "next_runs", [900_000]], [0, 2, "next_runs", [1]])
        await until(lambda: server.node.status()["waiting"] == 2)
        small.send([0, 1, "next_id", []])
        await until(lambda: server.node.status()["waiting"] == 3)

        async def pass_time_until(work):
            task = asyncio.ensure_future(work)
            await until(lambda: clock.advance(0.005) or task.done())
            return task.result()

        passing = (await pass_time_until(small.receive()))[3]
        for wire in (large, other):
            replies = [await pass_time_until(wire.receive()) for _ in range(2)]
            runs = [run for reply in replies for run in reply[3]]
            assert [(reply[1], sum(run[1] for run in reply[3])) for reply in replies] == [
                (1, 900_000),
                (2, 1),
            ]
            assert increasing([id for first, size, _ in runs for id in sorted({first, first + size - 1})])
            assert sum(size for first, size, _ in runs if first < passing) < 200_000


async def test_a_large_call_gives_up_in_the_end(serve, monkeypatch):
    server = await serve(max_borrow=0)
    times = count(step=service_module.LONGEST_S)
    monkeypatch.setattr(service_module, "real_monotonic", times.__next__)
    async with connect(server.port) as wire:
        error, _ = await wire.call("next_runs", 1_000_000)
    assert "waited 60 s for IDs" in error[1]
