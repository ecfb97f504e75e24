"""Against real nodes."""

import json
import sys

import pytest
import trustme
from click import ClickException
from click.testing import CliRunner

from ringid import SyncSegments
from ringid.cli.load import load as command
from ringid.errors import Unauthorized
from tests.admin.load.support import load
from tests.harness.processes import free_port
from tests.harness.servers import NodeServer, ringid

TAG = "订单 & co"


@pytest.fixture(scope="module")
def counters(tmp_path_factory):
    url = f"sqlite:///{tmp_path_factory.mktemp('counters')}/ids.db"
    with SyncSegments(url) as segments:
        segments.create(TAG, step=100_000)
    return url


@pytest.fixture(scope="module")
def guarded(tmp_path_factory, counters):
    """A node behind TLS and a token, and the settings that open it."""
    folder, authority = tmp_path_factory.mktemp("guarded"), trustme.CA()
    authority.cert_pem.write_to_path(folder / "ca.pem")
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(folder / "cert.pem")
    flags = ["--url", "memory://", "--segments-url", counters, "--tls-cert", folder / "cert.pem"]
    with NodeServer(folder, *flags, http=True, env={"RINGID_TOKENS": "open-sesame-open-sesame"}) as node:
        urls = {"tls": f"tls://127.0.0.1:{node.port}", "https": f"https://127.0.0.1:{node.http_port}"}
        yield urls, {"tls_ca": str(folder / "ca.pem"), "token": "open-sesame-open-sesame"}


def test_two_nodes_from_two_processes(tmp_path, redis_url):
    with NodeServer(tmp_path, "--url", redis_url) as one, NodeServer(tmp_path, "--url", redis_url) as two:
        env = {"RINGID_URL": f"{one.url}, {two.url}", "RINGID_TIMEOUT": "60"}
        done = ringid("load", "-c", 300, "-p", 2, "-d", 0.3, env=env)
    assert done.returncode == 0, done.stderr
    assert "300 of 300 served" in done.stdout
    assert "p99.9" in done.stdout


def test_in_process_at_a_fixed_rate_with_progress():
    for seconds in (1.5, 10.5):  # a stall can swallow the short run's only line of progress
        done = ringid(
            "load", "--url", "memory://", "--rate", "1,000", "--batch", 7, "-d", f"{seconds}s", "--json"
        )
        report = json.loads(done.stdout)
        assert (done.returncode, report["failure"]) == (0, None)
        assert report["requests"] + report["unsent"] == 1000 * seconds
        assert report["ids"] == 7 * report["requests"]
        if f" of {seconds} s: " in done.stderr:
            break
    assert f" of {seconds} s: " in done.stderr


def test_a_counter_in_process(counters):
    assert load("memory://", {"segments_url": counters}, tag=TAG, connections=3).failure() is None


@pytest.mark.parametrize("scheme", ["tls", "https"])
@pytest.mark.parametrize("shape", [{}, {"batch": 500, "tag": TAG}])
def test_tls_and_a_token(guarded, scheme, shape):
    urls, given = guarded
    report = load(urls[scheme], given, connections=3, **shape)
    assert (report.failure(), report.errors, report.connections_served) == (None, {}, 3)


@pytest.mark.parametrize(
    ("scheme", "wrong", "words"),
    [
        ("tls", {"token": "wrong"}, "the token is wrong"),
        ("https", {"token": "wrong"}, "the token is wrong"),
        ("tls", {"tls_ca": None}, "check tls_ca"),
    ],
)
def test_a_refusal_that_will_last_ends_the_run_at_once(guarded, scheme, wrong, words):
    urls, given = guarded
    with pytest.raises((Unauthorized, ClickException), match=words):
        load(urls[scheme], given | wrong, duration_s=30)


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "httptools", None)
    assert "ringid[load]" in str(CliRunner().invoke(command, ["--url", "memory://"]).exception)


def test_there_is_no_default_target():
    assert "url is not set" in str(CliRunner().invoke(command, []).exception)


def test_too_few_open_files_are_named_before_the_run(monkeypatch):
    monkeypatch.setattr("ringid._util.files.allow_open_files", lambda _: 256)
    done = CliRunner().invoke(command, ["--url", f"tcp://127.0.0.1:{free_port()}", "-c", "1000"])
    assert "needs 1,200 open files and may have 256" in str(done.exception)
