"""Clients that we did not write, with their default options, against `ringid serve --resp`."""

import json
import os
import subprocess
from pathlib import Path

import httpx
import pytest
import redis
import trustme

from benchmarks.resp import redis_benchmark
from tests.harness.checks import increasing
from tests.harness.processes import clean_env, program
from tests.harness.servers import NodeServer
from tests.javascript.packages import install

TOKEN = "0123456789abcdef"
FLAGS = ("--url", "memory://", "--timeout", 60)


def run(*command, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, timeout=120, **options)
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout


def are_ids(found, count):
    return len(found) == count and int(found[0]) > 2**53 and increasing(list(map(int, found)))


@pytest.fixture(scope="module", params=["open", "with a token"])
def server(request, tmp_path_factory):
    env = {} if request.param == "open" else {"RINGID_TOKENS": TOKEN}
    with NodeServer(tmp_path_factory.mktemp("resp"), *FLAGS, resp=True, http=True, env=env) as server:
        server.resp_url = f"redis://{f'default:{TOKEN}@' if env else ''}127.0.0.1:{server.resp_port}"
        yield server
    assert "Traceback" not in server.output() and TOKEN not in server.output()


@pytest.fixture(scope="module")
def node_modules(tmp_path_factory):
    return install(tmp_path_factory.mktemp("npm"), "ioredis@6", "redis@6")


def test_redis_cli(server):
    cli = [program("redis-cli"), "--no-auth-warning", "-u", server.resp_url]
    found = run(*cli, "nextid") + run(*cli, "-3", "NEXTIDS", 3) + run(*cli, input="NEXTID\nNEXTIDS 2\n")
    assert are_ids(ids := found.split(), 7)
    assert json.loads(run(*cli, "--json", "DECODE", ids[0]))["id"] == ids[0]


@pytest.mark.parametrize("options", [{}, {"protocol": 2}, {"protocol": 3}], ids=str)
def test_redis_py_and_its_connecting_is_no_failed_request(server, options):
    def failures():
        headers = {"authorization": f"Bearer {TOKEN}"}
        text = httpx.get(f"{server.http_url}/metrics", headers=headers, timeout=60, trust_env=False).text
        [line] = [line for line in text.splitlines() if 'error="InvalidRequest"' in line]
        return float(line.split()[1])

    before = failures()
    with redis.from_url(server.resp_url, socket_timeout=60, **options) as client:
        ids = [client.execute_command("NEXTID"), *client.execute_command("NEXTIDS", 1000)]
        with pytest.raises(redis.ResponseError, match=r"^INVALIDREQUEST unknown command 'GET'"):
            client.get("key")
        pipeline = client.pipeline(transaction=False)
        for _ in range(100):
            pipeline.execute_command("NEXTID")
        assert are_ids(ids + pipeline.execute(), 1101)
    assert failures() == before + 1


@pytest.mark.parametrize("package", ["ioredis", "redis"])
def test_node_js(server, node_modules, package):
    script = Path(__file__).parent / "take_ids.cjs"
    found = json.loads(
        run(program("node"), script, package, server.resp_url, env=clean_env(NODE_PATH=node_modules))
    )
    assert are_ids(found["ids"], 1101)
    assert found["error"].startswith("INVALIDREQUEST this server has no segment counters")


def test_the_benchmark_counts_ids_and_never_errors(tmp_path):
    with NodeServer(tmp_path, *FLAGS, resp=True) as server:
        assert redis_benchmark(server.resp_port, ["NEXTID"], 16, 16_000) > 0
        with pytest.raises(subprocess.CalledProcessError):
            redis_benchmark(server.resp_port, ["INCR", "counter"], 1, 1000)


def test_tls_and_a_wrong_password(tmp_path):
    authority = trustme.CA()
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(tmp_path / "node.pem")
    flags = (*FLAGS, "--tls-cert", tmp_path / "node.pem")
    with NodeServer(tmp_path, *flags, resp=True, env={"RINGID_TOKENS": TOKEN}) as server:
        url = f"rediss://127.0.0.1:{server.resp_port}?ssl_ca_certs={tmp_path}/ca.pem&socket_timeout=60"
        with redis.from_url(url, password=TOKEN) as client:
            assert are_ids(client.execute_command("NEXTIDS", 100_000), 100_000)
            for password in (None, "wrong"):
                with (
                    redis.from_url(url, password=password) as other,
                    pytest.raises(redis.AuthenticationError),
                ):
                    other.execute_command("NEXTID")
        assert server.stop() == (0 if os.name == "posix" else 1)
    assert "Traceback" not in server.output()
