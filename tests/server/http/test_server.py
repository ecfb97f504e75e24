"""The listener, in the processes that use it."""

import socket
import subprocess
import sys

import httpx
import pytest

from benchmarks import http_rate
from ringid.server.http import HttpServer
from ringid.server.service import Service
from ringid.settings import Settings
from tests.harness.processes import clean_env, wait_until
from tests.harness.servers import NodeServer
from tests.server.http.support import MASTER, bearer, get


def test_serve_answers_http_logs_no_token_and_stops_cleanly(tmp_path, redis_url):
    server = NodeServer(tmp_path, "--url", redis_url, http=True, env={"RINGID_TOKENS": MASTER})
    with server, httpx.Client(base_url=server.http_url, trust_env=False, timeout=30) as client:
        wait_until(lambda: client.get("/readyz").is_success)
        assert int(client.get("/v1/id", headers=bearer(MASTER)).json()["id"]) > 2**59
        assert client.get(f"/tinyid/id/nextId?bizType=order&token={MASTER}").json()["code"] == 6
        with socket.create_connection(("127.0.0.1", server.http_port), timeout=30) as wire:
            wire.sendall(get(f"/tinyid/id/nextId?token={MASTER}&bizType=two words"))
            assert wire.recv(12) == b"HTTP/1.1 400"
        assert server.stop() == 0
    assert MASTER not in server.output() and "Traceback" not in server.output()


async def test_a_port_in_use_is_an_os_error():
    with socket.create_server(("127.0.0.1", 0)) as taken, pytest.raises(OSError):
        await HttpServer(Service(Settings())).start(taken.getsockname())


def test_without_the_extra_serve_says_what_to_install():
    code = "import sys; sys.modules['httptools'] = None; from ringid.cli import main; main()"
    command = [sys.executable, "-c", code, "serve", "--url", "memory://", "--tcp", ":0", "--http", ":0"]
    result = subprocess.run(command, capture_output=True, text=True, env=clean_env(), timeout=60)
    assert result.returncode and "install ringid[http]" in result.stderr and "Traceback" not in result.stderr


def test_the_benchmark_runs():
    rates = http_rate.measure(rounds=1, seconds=1)
    assert {name: [rate > 0 for rate in found] for name, found in rates.items()} == {
        name: [True] for name in ("constant", "id", "ids")
    }
