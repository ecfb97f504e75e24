import pytest

from tests.harness.checks import increasing
from tests.harness.clocks import ManualClock
from tests.server.resp.wire import command, connect
from tests.server.test_access import tokens


@pytest.mark.parametrize("version", [2, 3])
async def test_ids_and_their_fields(serve_resp, version):
    server = await serve_resp(layout="time=41,worker=4,sequence=14,gene=4")
    async with connect(server.port) as wire:
        hello = await wire.call("HELLO", version)
        assert (hello["proto"] if version == 3 else hello[hello.index("proto") + 1]) == version
        ids = [await wire.call(name) for name in ("NEXTID", "nextid", "NextId")]
        ids += await wire.call("NEXTIDS", "100,000")
        assert {type(id) for id in ids} == {str}
        assert len(ids) == 100_003 and increasing(list(map(int, ids)))
        with_gene = [await wire.call("NEXTID", "gene", 21), *await wire.call("nextids", 2, "Gene", 21)]
        assert [int(id) % 16 for id in with_gene] == [5, 5, 5]
        assert await wire.call("NEXTID", "TAG", "order") == "1"
        assert await wire.call("NEXTIDS", 2, "tag", "order") == ["2", "3"]
        assert await wire.call("NEXTIDS", 0) == []
        fields = await wire.call("DECODE", ids[0])
        fields = fields if version == 3 else dict(zip(fields[::2], fields[1::2], strict=True))
        assert fields == server.node.layout.decode(ids[0]).as_json()


async def test_what_clients_send_on_connecting_is_no_failure(serve_resp):
    server = await serve_resp()
    async with connect(server.port) as wire:
        for words, reply in [
            ("AUTH anything", "OK"),
            ("SELECT 0", "OK"),
            ("client setinfo lib-name x", "OK"),
            ("CLIENT GETNAME", None),
            ("CLIENT SETNAME me", "OK"),
            ("CLIENT GETNAME", "me"),
            ("CLIENT ID", 1),
            ("CLIENT MAINT_NOTIFICATIONS ON", "-ERR unknown subcommand 'MAINT_NOTIFICATIONS'"),
            ("HELLO 4", "-NOPROTO unsupported protocol version: expected 2 or 3"),
            ("COMMAND DOCS", []),
            ("PING", "PONG"),
            ("PING 订单", "订单"),
            ("ECHO hi", "hi"),
        ]:
            assert await wire.call(*words.split()) == reply
        assert "\r\nloading:0\r\n" in await wire.call("INFO")
        await wire.call("HELLO", 3, "setname", "you")
        assert await wire.call("CLIENT", "GETNAME") == "you"
        wire.send(b"\r\n*0\r\nping\nQUIT\r\n" + command("NEXTID"))
        assert [await wire.receive() for _ in range(3)] == ["PONG", "OK", ...]
    assert (server.service.errors, server.node.status()["issued"]) == ({}, 0)


async def test_an_error_names_its_class_and_the_connection_goes_on(serve_resp):
    server = await serve_resp()
    async with connect(server.port) as wire:
        for words, start in [
            ("SET key value", "INVALIDREQUEST unknown command 'SET'"),
            ("INCR key", "INVALIDREQUEST unknown command 'INCR'"),
            (
                "MULTI",
                "INVALIDREQUEST unknown command 'MULTI': this is ringid, which stores nothing; pipeline",
            ),
            ("SELECT 1", "INVALIDREQUEST wrong arguments: expected SELECT 0"),
            ("HELLO 3 AUTH only", "INVALIDREQUEST wrong arguments"),
            ("NEXTID order", "INVALIDREQUEST wrong arguments: expected NEXTID [GENE key] [TAG tag]"),
            ("NEXTID TAGG order", "INVALIDREQUEST wrong arguments"),
            ("NEXTID TAG order tag order", "INVALIDREQUEST wrong arguments"),
            ("NEXTID GENE 1 TAG order", "INVALIDREQUEST a counter's IDs cannot carry a gene"),
            ("NEXTID GENE x", "INVALIDREQUEST gene is 'x'"),
            ("NEXTIDS", "INVALIDREQUEST wrong arguments: expected NEXTIDS count"),
            ("NEXTIDS 1.5", "INVALIDREQUEST count is '1.5'"),
            ("NEXTIDS 100001", "INVALIDREQUEST count is 100001: expected a whole number from 0 to 100,000"),
            ("NEXTID TAG no\r\n+OK", "UNKNOWNTAG "),
            ("DECODE 9.2e17", "INVALIDID "),
        ]:
            assert (await wire.call(*words.split(" "))).startswith("-" + start), words
            assert await wire.call("PING") == "PONG"
        assert (await wire.call(b"\xff", b"\xfe")).startswith("-INVALIDREQUEST unknown command")
    assert server.node.status()["issued"] == 0
    assert server.service.errors == {"InvalidRequest": 14, "UnknownTag": 1, "InvalidId": 1}


async def test_a_node_that_cannot_issue_says_so(serve_resp):
    server = await serve_resp(**ManualClock().arguments)
    await server.node.close()
    async with connect(server.port) as wire:
        assert await wire.call("NEXTID") == "-UNAVAILABLE the node is closed"
        wire.send(command("NEXTID") * 2 + command("PING"))
        assert [(await wire.receive())[:12] for _ in range(3)] == ["-UNAVAILABLE", "-UNAVAILABLE", "PONG"]


async def test_the_password_is_a_token(serve_resp):
    server = await serve_resp({"tokens": tokens("the-admin-secret", "the-order-secret order")})

    async def first_words(*calls):
        return [str(await wire.call(*call.split())).split()[0] for call in calls]

    async with connect(server.port) as wire:
        guarded = ("NEXTID", "NEXTIDS 1", "NEXTID TAG order", "DECODE 1", "PING", "INFO", "HELLO 3")
        assert set(await first_words(*guarded)) == {"-NOAUTH"}
        assert set(await first_words("AUTH wrong", "AUTH the-admin-secret x", "HELLO 3 AUTH me no")) == {
            "-WRONGPASS"
        }
        wire.send(command("NEXTID") * 2)
        assert [(await wire.receive()).split()[0] for _ in range(2)] == ["-NOAUTH"] * 2
        assert await first_words("AUTH the-order-secret", "NEXTID TAG order", "NEXTID") == [
            "OK",
            "1",
            "-UNAUTHORIZED",
        ]
        assert server.node.status()["issued"] == 0
        assert (await wire.call("HELLO", 3, "AUTH", "default", "the-admin-secret"))["proto"] == 3
        assert (await wire.call("NEXTID")).isdigit()
        assert await first_words("AUTH wrong", "NEXTID") == ["-WRONGPASS", "-NOAUTH"]
    assert list(server.service.errors) == ["Unauthorized"]
