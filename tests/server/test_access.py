import signal
import socket
import ssl
from contextlib import ExitStack

import httpx
import msgpack
import pytest
import trustme

from ringid import Client, ConfigError, Unauthorized, Unavailable
from ringid.server.access import Tokens
from tests.harness.processes import wait_until
from tests.harness.servers import NodeServer, ringid
from tests.server.wire import connect

CALLS = [
    ("next_id",),
    ("next_id", {"tag": "order"}),
    ("next_ids", 1),
    ("next_runs", 1),
    ("decode", 1),
    ("status",),
]


def tokens(*lines):
    found = Tokens()
    found.add("\n".join(lines), "the test")
    return found


async def allowed(wire):
    replies = [await wire.call(*call) for call in CALLS]
    assert all(error is None or (error[0], result) == (Unauthorized.code, None) for error, result in replies)
    return [call for call, (error, _) in zip(CALLS, replies, strict=True) if error is None]


async def test_a_token_opens_everything_or_its_tags(serve):
    server = await serve({"tokens": tokens("the-admin-secret", "the-order-secret order")})
    async with connect(server.port) as wire:
        assert await allowed(wire) == []
        assert await wire.call("auth", "the-admin-secret") == (None, True)
        assert await allowed(wire) == CALLS
        await wire.call("auth", "the-order-secret")
        assert await allowed(wire) == [("next_id", {"tag": "order"}), ("decode", 1)]
        assert (await wire.call("next_id", {"tag": "unknown"}))[0][0] == Unauthorized.code
        for wrong in ("the-admin-secre", "the-admin-secret ", "", None, 7, ["the-admin-secret"]):
            error, _ = await wire.call("auth", wrong)
            assert error[0] == Unauthorized.code
            assert "secre" not in error[1]
            assert await allowed(wire) == []


SECRET = "hunter2-hunter2-"


def test_token_lines_as_people_write_them():
    lines = "# staff", "", " a+b/cdefghijkl== \r", f'{SECRET}\tx , "y,z", "订单 号","#""1",', f"{SECRET} w"
    assert tokens(*lines).permit("a+b/cdefghijkl==").tags is None
    assert tokens(*lines).permit(SECRET).tags == {"x", "y,z", "订单 号", '#"1', "w"}


@pytest.mark.parametrize(
    "line",
    [
        SECRET[:-1],
        f"{SECRET},other",
        f"{SECRET}é",
        f'"{SECRET}"',
        *(f"{SECRET} {tags}" for tags in (",", '""', '"open', "a b", "a,,b", '"a"b', "a#b", "# staff")),
        f"{SECRET} order # not invoice,refund",
        pytest.param(f"{SECRET} a{' ' * 500_000}b", id="long"),
    ],
)
def test_a_wrong_line_is_refused_by_its_number_without_showing_it(line):
    with pytest.raises(ConfigError, match="the test, line 2: expected") as caught:
        tokens("# a comment \f with a form feed", line)
    assert "hunter2" not in str(caught.value)


@pytest.mark.parametrize("tag", ["invoice", "invoice_line_items"])
def test_a_tag_after_a_semicolon_does_not_become_a_token(tag):
    with pytest.raises(ConfigError, match="entry 2"):
        Tokens().add(f"{SECRET} order;{tag}", "the variable", ";")
    (found := Tokens()).add(f"{SECRET} order;9f2c61d07be84a35", "the variable", ";")
    assert found.permit("9f2c61d07be84a35").tags is None


def test_an_empty_tokens_variable_does_not_open_the_server():
    done = ringid("serve", "--url", "memory://", "--tcp", "127.0.0.1:0", env={"RINGID_TOKENS": ""})
    assert (done.returncode, done.stderr) == (
        2,
        "ringid: RINGID_TOKENS holds no token, which would leave the server open\n",
    )


async def test_tls_with_tokens_from_a_file_and_the_environment(tmp_path):
    authority = trustme.CA()
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(tmp_path / "node.pem")
    (tmp_path / "tokens").write_bytes(b"\xef\xbb\xbfthe-files-secret\r\n")
    flags = ("--url", "memory://", "--tls-cert", tmp_path / "node.pem", "--tokens-file", tmp_path / "tokens")
    with NodeServer(
        tmp_path, *flags, "--timeout", 60, env={"RINGID_TOKENS": "the-variables-secret; the-other-secret x"}
    ) as node:
        url, trusting = node.url.replace("tcp", "tls"), {"tls_ca": tmp_path / "ca.pem", "timeout": 30}
        for token in ("the-files-secret", "the-variables-secret"):
            async with Client(url, token=token, **trusting) as client:
                assert len(await client.next_ids(500_000)) == 500_000
        for kind, client in [
            (Unauthorized, Client(url, token="wrong-secret", **trusting)),
            (Unauthorized, Client(url, **trusting)),
            (ConfigError, Client(url, token="the-files-secret", timeout=30)),
            (Unavailable, Client(node.url, token="the-files-secret", timeout=0.3)),
        ]:
            with pytest.raises(kind):
                async with client:
                    await client.next_id()
    assert "secret" not in node.output()
    assert "Traceback" not in node.output()


def test_sighup_reads_the_tokens_and_the_certificate_again(tmp_path):
    kept, narrowed, revoked, added = (f"{name}-{SECRET}" for name in ("kept", "narrowed", "revoked", "added"))
    pem, listing = tmp_path / "node.pem", tmp_path / "tokens"

    def new_certificate():
        authority, trusting = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        authority.configure_trust(trusting)
        authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(pem)
        return trusting

    def signed_in(token):
        """A connection of each protocol that signs in once."""
        wires = []
        for port in (node.port, node.resp_port):
            raw = socket.create_connection(("127.0.0.1", port), timeout=60)
            wires.append(stack.enter_context(trusting.wrap_socket(raw, server_hostname="127.0.0.1")))
        assert ask(wires[0], msgpack.packb([0, 1, "auth", [token]])) == msgpack.packb([1, 1, None, True])
        assert ask(wires[1], f"AUTH {token}\r\n".encode()) == b"+OK\r\n"
        return wires

    def ask(wire, request):
        try:
            wire.sendall(request)
            return wire.recv(4096)
        except (ConnectionError, ssl.SSLEOFError):
            return b""

    def outcomes(wires):
        rpc, resp = map(ask, wires, [msgpack.packb([0, 1, "next_id", []]), b"*1\r\n$6\r\nNEXTID\r\n"])
        return {"closed" if not each else "refused" if b"token" in each else "served" for each in (rpc, resp)}

    def over_http(token):
        url, headers = f"https://127.0.0.1:{node.http_port}/v1/id", {"authorization": f"Bearer {token}"}
        return httpx.get(url, headers=headers, verify=trusting, trust_env=False, timeout=60).status_code

    trusting = new_certificate()
    listing.write_text(f"{kept}\n{narrowed}\n{revoked}\n")
    flags = ("--url", "memory://", "--timeout", 60, "--tls-cert", pem, "--tokens-file", listing)
    with NodeServer(tmp_path, *flags, http=True, resp=True) as node, ExitStack() as stack:
        wires = [signed_in(token) for token in (kept, narrowed, revoked)]
        for failures, (path, text) in enumerate([(pem, "nonsense"), (listing, "")], 1):
            listing.write_text(added)
            path.write_text(text)
            node.send(signal.SIGHUP)
            wait_until(lambda failures=failures: node.output().count("stay as they were") == failures)
            assert [*map(outcomes, wires), over_http(added)] == [{"served"}] * 3 + [401]
        trusting = new_certificate()
        listing.write_text(f"{kept}\n{narrowed} order\n{added}\n")
        node.send(signal.SIGHUP)
        wait_until(lambda: "certificate again" in node.output())
        assert list(map(outcomes, wires)) == [{"served"}, {"refused"}, {"closed"}]
        assert outcomes(signed_in(added)) == {"served"}
        assert [over_http(added), over_http(revoked)] == [200, 401]
    assert "hunter2" not in node.output() and "Traceback" not in node.output()
