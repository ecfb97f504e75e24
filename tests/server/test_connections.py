"""A server that has no room for more connections."""

import socket
import ssl
from contextlib import ExitStack

import httpx
import psutil
import pytest
import trustme

from ringid.server.service import Limits
from tests.harness import posix
from tests.harness.processes import wait_until
from tests.harness.servers import NodeServer
from tests.server.http.support import get

FILES = 128


def test_at_the_limit_probes_are_answered_however_many_others_wait(start, caplog):
    site = start(limits=Limits(max_connections=2, request_timeout_s=1000))
    with ExitStack() as stack:
        first, *_ = [stack.enter_context(site.connect()) for _ in range(100)]
        for path in ("/healthz", "/readyz?verbose", "/metrics"):
            with site.connect() as probe:
                probe.send(get(path) + get("/v1/id"))
                assert (probe.reply()[0], probe.has_ended()) == (200, True)
        assert site.get("/v1/id").status_code == 503
        assert site.service.node.status()["issued"] == 0
        assert len(site.server.connections) <= 2 + 32
        first.send(get("/v1/id"))
        assert first.reply()[0] == 200
    assert caplog.text.count("turned a connection away: the server has its limit of 2 connections") == 1


@posix.linux_only
def test_the_limit_on_open_files_is_raised_as_connections_need(tmp_path):
    with NodeServer(tmp_path, "--url", "memory://", http=True) as server, ExitStack() as stack:
        process = psutil.Process(server.popen.pid)
        process.rlimit(psutil.RLIMIT_NOFILE, (FILES, process.rlimit(psutil.RLIMIT_NOFILE)[1]))
        for _ in range(2 * FILES):
            wire = stack.enter_context(socket.create_connection(("127.0.0.1", server.http_port), timeout=60))
        wire.sendall(get("/v1/id"))
        assert wire.recv(12) == b"HTTP/1.1 200"


@pytest.mark.parametrize("scheme", ["http", "https"])
@posix.linux_only
def test_when_connections_would_take_every_descriptor_probes_and_renewals_go_on(tmp_path, scheme):
    """Under TLS the peers never begin their handshakes."""
    authority, trusting = trustme.CA(), ssl.create_default_context()
    authority.configure_trust(trusting)
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(tmp_path / "node.pem")
    flags = ["--url", f"sqlite:///{tmp_path}/leases.db", "--lease", 600, "--timeout", 60]
    flags += ["--tls-cert", tmp_path / "node.pem"] * (scheme == "https")

    def probe(path):
        url = f"{scheme}://127.0.0.1:{server.http_port}{path}"
        return httpx.get(url, verify=trusting, trust_env=False, timeout=60)

    with NodeServer(tmp_path, *flags, http=True, resp=True) as server, ExitStack() as stack:
        wait_until(lambda: probe("/readyz").is_success)
        psutil.Process(server.popen.pid).rlimit(psutil.RLIMIT_NOFILE, (FILES, FILES))
        for port in [server.port, server.resp_port, server.http_port] * FILES:
            stack.enter_context(socket.create_connection(("127.0.0.1", port), timeout=60))
        assert [probe(path).status_code for path in ("/healthz", "/readyz")] == [200, 200]
        written = (tmp_path / "leases.db").stat().st_mtime_ns
        wait_until(lambda: (tmp_path / "leases.db").stat().st_mtime_ns > written, "a renewal")
        assert "\nringid_renewal_failures_total 0.0\n" in probe("/metrics").text
        stack.close()
        wait_until(lambda: probe("/v1/id").is_success)
    assert server.output().count(f"its limit of {FILES} open files") == 1
    assert "cannot accept" not in server.output() and "Traceback" not in server.output()
