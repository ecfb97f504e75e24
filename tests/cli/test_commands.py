import json
import re
import subprocess
import time

import pytest

from ringid import Layout, Node, Settings
from ringid.cli.inspect import bar
from ringid.core.records import Record, Write, encode
from ringid.stores import open_store
from tests.harness.checks import increasing
from tests.harness.processes import clean_env, data_home, free_port
from tests.harness.servers import RINGID, NodeServer, ringid

TWEET = "1050118621198921728"
TWEET_LINE = f"{TWEET}  2018-10-10T20:19:24.211Z  datacenter=10  worker=27  sequence=0\n"


def test_next_falls_back_to_a_file_for_this_host_and_says_so(tmp_path):
    done = ringid("next", "-n", "25,000", env=data_home(tmp_path) | {"RINGID_URL": ""})
    ids = [int(line) for line in done.stdout.splitlines()]
    assert len(ids) == 25_000
    assert increasing(ids)
    assert "one host" in done.stderr
    assert list(tmp_path.glob("**/ringid/leases.db"))


def test_a_flag_beats_a_variable():
    done = ringid(
        "next", "--layout", "JS53", "--worker", "7", env={"RINGID_URL": "memory://", "RINGID_WORKER": "9"}
    )
    assert (Layout.parse("js53").decode(done.stdout).worker, done.stderr) == (7, "")


def test_two_nodes_serve_and_inspect_shows_their_leases(tmp_path, redis_url):
    with (
        NodeServer(tmp_path, "--url", redis_url, "--worker", "3") as first,
        NodeServer(tmp_path, "--url", redis_url, "--worker", "4") as second,
    ):
        ids = [ringid("next", "--url", node.url).stdout for node in (first, second)]
        assert [Layout.parse("default").decode(id).worker for id in ids] == [3, 4]
        second.stop()
        report = json.loads(ringid("inspect", "--json", "--url", redis_url).stdout)
        table = ringid("inspect", "--url", redis_url).stdout
    assert [(row["worker"], row["state"]) for row in report["workers"]] == [(3, "held"), (4, "released")]
    assert (
        report["workers"][1]["last_issued_ms"] == Layout.parse("default").decode(ids[1]).as_json()["unix_ms"]
    )
    assert "1 held, 1023 of 1024 free" in table
    assert "│████" in table
    assert f":{first.popen.pid}" in table


def test_a_lease_is_drawn_against_now():
    assert bar(-2000, 7000, 20_000) == "│███████·············"
    assert bar(3000, 7000, 20_000) == "│···████·············"
    assert bar(-90_000, -4000, 20_000) == bar(16_000, 14_000, 20_000) == "│····················"


def test_inspect_claims_no_time_and_no_fallback_that_it_does_not_know_of(postgres):
    for taken in ("0", "1"):
        assert not ringid("next", "-n", taken, "--worker", taken, "--url", postgres.url).returncode
    rows = [line.split() for line in ringid("inspect", "--url", postgres.url).stdout.splitlines()[-2:]]
    assert [row[1:4] for row in rows] == [["released", "│" + "·" * 20, "-"]] * 2
    assert "cut short" in ringid("inspect", "--id", "92440542898", "--url", postgres.url).stdout


async def test_inspect_shows_a_holders_name_as_text_and_writes_nothing(redis_server, redis_url):
    store = open_store(Settings(url=redis_url))
    reading, record = await store.read(), encode(Record("secret-token", "[red]a\x1b[2J:smile:", 0, 5, None))
    await store.write(Write("worker:0:1", record, None, reading.fields["header"], reading.incarnation))
    await store.close()
    changes = redis_server.call("INFO", "persistence")["rdb_changes_since_last_save"]
    table = ringid("inspect", "--url", redis_url).stdout
    assert "[red]a\\x1b[2J:smile:" in table
    assert "expired" in table
    assert "secret-token" not in table + ringid("inspect", "--json", "--url", redis_url).stdout
    assert "does not exist" in ringid("inspect", "--url", redis_url, "--namespace", "none").stdout
    assert redis_server.call("INFO", "persistence")["rdb_changes_since_last_save"] == changes


@pytest.mark.parametrize(
    "arguments",
    [
        ("next", "-n", "100000000"),
        ("inspect", "--watch"),
        ("inspect", "--watch", "--json"),
        ("decode", *[TWEET] * 9000),
    ],
    ids=lambda arguments: " ".join(arguments[:3]),
)
def test_a_closed_pipe_ends_a_command_quietly(arguments):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen([*RINGID, *arguments], env=clean_env(RINGID_URL="memory://"), **pipes) as command:
        assert command.stdout.readline()
        command.stdout.close()
        assert (command.stderr.read(), command.wait()) == (b"", 0)


async def test_init_waits_out_its_fence_then_does_nothing(redis_server):
    began = time.time()
    first = ringid("init", "--url", redis_server.url, "--lease", "1")
    assert (first.returncode, first.stdout) == (0, "")
    assert re.search("waiting [0-3] s", first.stderr)  # what is left of the 3 s
    assert first.stderr.endswith("created the namespace\n")
    header = redis_server.call("HGET", "ringid:default", "header")
    assert (began + 3) * 1000 - 1 <= json.loads(header)["fence_ms"] <= time.time() * 1000
    assert "left as it is" in ringid("init", "--url", redis_server.url, "--assume-new").stderr
    assert redis_server.call("HGET", "ringid:default", "header") == header
    async with Node(redis_server.url, lease=1, timeout=60) as node:
        assert node.layout.decode(await node.next_id()).time.timestamp() <= time.time()


def test_decode_reads_a_list_as_a_spreadsheet_saves_it():
    text = (
        f'\ufeff"{TWEET}"\r\n\r\n  \'{TWEET},\r\n="{TWEET}"\r1,050,118,621,198,921,728\n1.05E+18\n,,\n{TWEET}'
    )
    done = ringid("decode", "--layout", "Twitter", input=text.encode(), text=False, env={"TZ": "Asia/Tokyo"})
    assert (done.returncode, done.stdout.decode().splitlines()) == (1, [TWEET_LINE.strip()] * 5)
    assert done.stderr.startswith(
        b"ringid: line 6: '1.05E+18' is a floating-point number and has already lost digits"
    )


def test_decode_as_json_with_a_uuid_and_a_fallback_id():
    tweet, uuid, counter = json.loads(
        ringid("decode", "--json", TWEET, "017F22E2-79B0-7CC3-98C4-DC0C0C07398F", "42").stdout
    )
    assert (tweet["id"], tweet["fallback"], uuid["unix_ms"], counter["fallback"]) == (
        TWEET,
        False,
        1645557742000,
        True,
    )
    assert "or an ID that was cut short" in ringid("decode", "42").stdout
    assert json.loads(ringid("decode", "--json", input="").stdout) == []


def test_range():
    assert ringid("range", "2020-01-01", "2020-01-01 00:00:01").stdout == f"0 {1000 << 22}\n"
    assert json.loads(ringid("range", "--json", "2020-01-01", "2020-01-01T01:00:01+01:00").stdout) == {
        "low": "0",
        "high": str(1000 << 22),
    }


@pytest.mark.parametrize(
    ("arguments", "code", "cause"),
    [
        ("next --url memory:// --lease soon", 2, "lease is 'soon'"),
        ("next --url memory:// --layout twitter", 2, "set datacenter, from 0 to 31"),
        ("next --url memory:// --layout uidgenerator", 1, "ran out at 2024-11-20"),
        ("next --url memory:// --gene 5", 2, "no gene field"),
        ("next --url memory:// --tag order", 2, "tcp://"),
        ("next -n -1", 2, "at least 0"),
        ("next --url http://:hunter2@127.0.0.1", 2, "redis://"),
        ("next --url redis://:hunter2@127.0.0.1:port", 2, "HOST:PORT"),
        ("next --url redis://:hunter2@127.0.0.1:{port} --timeout 3", 1, "127.0.0.1:{port} is unavailable"),
        ("next redis://:hunter2@127.0.0.1", 2, "extra argument"),
        ("inspect --url tcp://127.0.0.1:{port}", 2, "not a server"),
        ("serve --tcp 0.0.0.0:{port}", 2, "covers one host only"),
        ("serve --url memory:// --tcp 127.0.0.1:70000", 2, "up to 65535"),
        ("serve --url memory:// --tls-cert /no/such.pem", 2, "/no/such.pem"),
        ("decode -5", 1, "'-5' is not an ID"),
        ("decode 9f1c1b0e-6f0a-4b5e-8a53-0d9b1c6f7e21", 1, "version 4"),
        ("range 01/02/2024 2025-01-01", 2, "2026-01-31"),
        ("nxet", 2, "nxet"),
    ],
)
def test_bad_input_gets_one_line(arguments, code, cause):
    port = free_port()
    done = ringid(*arguments.format(port=port).split())
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (code, "", 1)
    assert cause.format(port=port) in done.stderr
    assert "hunter2" not in done.stderr


def test_help_lists_every_command():
    listed = ringid("--help").stdout
    assert all(
        f"\n  {name} " in listed for name in ("next", "serve", "init", "inspect", "decode", "doctor", "load")
    )
