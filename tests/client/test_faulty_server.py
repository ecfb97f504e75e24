"""Each way to a server, against one whose replies are wrong."""

import asyncio
import socketserver
import threading
from contextlib import suppress
from itertools import count

import msgpack
import pytest

from ringid import Client, ConfigError, RingIdError, SyncClient, Unauthorized
from ringid.client.exchange import MAX_REPLY_BYTES, BadReply, Exchange
from ringid.protocol import MAX_MESSAGE_CHARS, MAX_RUN_IDS
from tests.client.test_direct import go_direct

TOKEN = "0123456789abcdef"


def reply(msgid, result, error=None):
    return msgpack.packb([1, msgid, error, result])


class Faulty(socketserver.ThreadingTCPServer):
    """Honest, except that `fault` writes the next reply with IDs."""

    daemon_threads = True

    def __init__(self):
        super().__init__(("127.0.0.1", 0), None)
        self.url = f"tcp://127.0.0.1:{self.server_address[1]}"
        self.ids, self.fault, self.faulted, self.answered, self.tokens = count(1000), None, None, None, []

    def finish_request(self, connection, _):
        unpacker = msgpack.Unpacker()
        with suppress(OSError):
            while data := connection.recv(4096):
                unpacker.feed(data)
                for _, msgid, method, params in unpacker:
                    for chunk in self._answer(connection, msgid, method, params):
                        connection.sendall(chunk)

    def _answer(self, connection, msgid, method, params):
        if method == "auth":
            self.tokens += params
            return [
                reply(msgid, True) if params == [TOKEN] else reply(msgid, None, [Unauthorized.code, "no"])
            ]
        if method == "status":
            return [reply(msgid, {"node": {"holder": "faulty"}})]
        self.answered = connection
        if fault := self.fault:
            self.fault, self.faulted = None, connection
            return fault(msgid)
        return [reply(msgid, next(self.ids))]


@pytest.fixture
def server():
    with Faulty() as faulty:
        threading.Thread(target=faulty.serve_forever, args=[0.01]).start()
        yield faulty
        faulty.shutdown()


@pytest.fixture(params=["Client", "SyncClient"])
def call(request, server):
    if request.param == "SyncClient":
        with SyncClient(server.url, timeout=60) as blocking:
            go_direct(blocking)
            yield lambda name, *args: getattr(blocking, name)(*args)
    else:
        with asyncio.Runner() as runner:
            client = Client(server.url, timeout=60)
            yield lambda name, *args: runner.run(getattr(client, name)(*args))
            runner.run(client.close())


def endless_array(msgid):
    yield reply(msgid, None)[:-1] + b"\xdd\xff\xff\xff\xff"
    for _ in range(1000):
        yield b"\x90" * 65_536


def test_a_reply_that_comes_again_gives_no_id_again(server, call):
    sent = []
    server.fault = lambda msgid: sent.append(reply(msgid, 7)) or sent
    assert call("next_id") == 7
    server.fault = lambda msgid: [*sent, reply(msgid, 8)]
    with pytest.raises(RingIdError, match="twice"):
        call("next_id")
    assert call("next_id") >= 1000
    assert server.answered is not server.faulted


@pytest.mark.parametrize(
    ("asked", "fault", "words"),
    [
        (["next_id"], lambda msgid: [reply(msgid, 7) * 2], "twice"),
        (["next_id"], lambda msgid: [reply([msgid], 7)], "not asked for"),
        (["next_ids", 3], lambda msgid: [reply(msgid, [[6, 1, 1]] * 3)], "each once"),
        (["next_ids", 4], lambda msgid: [reply(msgid, [[8, 2, 1], [6, 2, 2]])], "each once"),
        (["next_id"], endless_array, "over 65,536 bytes"),
        (["next_ids", 3], endless_array, "over 65,632 bytes"),
        (["next_id"], lambda msgid: [reply(msgid, None, [1, "x" * 20_000_000])], "over 65,536 bytes"),
    ],
)
def test_a_wrong_reply_is_an_error_and_costs_the_connection(server, call, asked, fault, words):
    server.fault = fault
    with pytest.raises(RingIdError, match=words):
        call(*asked)
    assert call("next_id") >= 1000
    assert server.answered is not server.faulted


def test_a_long_message_is_cut(server, call):
    server.fault = lambda msgid: [reply(msgid, None, [1, "x" * 60_000])]
    with pytest.raises(RingIdError, match=f"^x{{{MAX_MESSAGE_CHARS}}}$"):
        call("next_id")


def test_a_server_that_was_wrong_is_left_for_the_next(server):
    with Faulty() as second, SyncClient(f"{server.url},{second.url}", timeout=60) as client:
        threading.Thread(target=second.handle_request, daemon=True).start()
        second.ids = count(10**9)
        go_direct(client)
        server.fault = lambda msgid: [reply(msgid, -1)]
        with pytest.raises(RingIdError, match="asked for an ID"):
            client.next_id()
        assert client.next_id() == 10**9


def test_any_reply_is_bounded_in_bytes_and_in_values():
    exchange = Exchange()
    exchange.request("status", [])
    with pytest.raises(BadReply, match=f"over {MAX_REPLY_BYTES:,} bytes"):
        list(map(exchange.feed, endless_array(1)))
    exchange = Exchange()
    msgid, _ = exchange.request("status", [])
    with pytest.raises(BadReply, match="values"):
        exchange.feed(reply(msgid, {"tags": [[None] * 1000] * 5000}))


def test_the_largest_honest_reply_passes():
    exchange = Exchange()
    msgid, _ = exchange.request("next_runs", [MAX_RUN_IDS])
    [(_, _, runs)] = exchange.feed(reply(msgid, [(2**62 + i, 1, 2**40) for i in range(MAX_RUN_IDS)]))
    assert len(runs) == MAX_RUN_IDS


def test_a_token_file_is_read_for_each_connection(server, tmp_path):
    with SyncClient(server.url, token_file=(path := tmp_path / "token"), timeout=60) as client:
        with pytest.raises(ConfigError, match="token_file cannot be read"):
            client.next_id()
        path.write_text("revoked\n")
        with pytest.raises(Unauthorized):
            client.next_id()
        path.write_text(f"\ufeff{TOKEN} \r\n \r\n", encoding="utf-8")
        go_direct(client)
    assert server.tokens == ["revoked", TOKEN, TOKEN]
