"""Standard input and output that are closed, full, endless or in another encoding."""

import json
import os
import subprocess
import sys

import pytest

from ringid import SyncNode
from ringid.protocol import MAX_IDS
from tests.harness import posix
from tests.harness.servers import ringid

ID = 1050118621198921728


def test_decode_reads_a_servers_reply_as_long_as_its_longest():
    ids = [str(ID + i) for i in range(3)]
    done = ringid("decode", input=json.dumps({"ids": ids}).ljust(len(f'"{ID}", ') * MAX_IDS))
    assert [line.split()[0] for line in done.stdout.splitlines()] == ids


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-be"])
def test_utf_16_is_named(encoding):
    done = ringid("decode", "--json", input=f"{ID}\r\n{ID}\r\n".encode(encoding), text=False)
    assert (done.returncode, json.loads(done.stdout)) == (1, [])
    assert done.stderr.splitlines() == [b"ringid: standard input is UTF-16, or is not text: expected UTF-8"]


def test_an_endless_line_is_refused_at_the_limit():
    endless = [sys.executable, "-c", "for _ in range(100_000): print(end='1' * 10_000)"]
    with subprocess.Popen(endless, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as source:
        done = ringid("decode", stdin=source.stdout)
    assert (done.returncode, done.stderr) == (1, "ringid: a line is over 4,000,000 characters long\n")
    assert source.returncode, "all of it was read"


@posix.linux_only
@pytest.mark.parametrize("line", ["next -n 9999 --uuid7", f"decode {ID}", "--version", "next --help"])
def test_a_full_disk_is_one_line(line):
    with open("/dev/full", "w") as full:
        done = ringid(*line.split(), capture_output=False, stdout=full, stderr=subprocess.PIPE)
    assert (done.returncode, done.stderr) == (1, "ringid: [Errno 28] No space left on device\n")


@posix.linux_only
@pytest.mark.parametrize(
    ("closed", "arguments", "outcome"),
    [
        (0, [], (1, "", "ringid: standard input is closed: give the IDs as arguments\n")),
        (1, [ID], (0, "", "")),
        (2, ["nonsense"], (1, "", "")),
    ],
)
def test_a_closed_stream_gives_no_traceback(closed, arguments, outcome):
    done = ringid("decode", *arguments, preexec_fn=lambda: os.close(closed))
    assert (done.returncode, done.stdout, done.stderr) == outcome


def test_what_the_output_cannot_encode_is_escaped(tmp_path):
    url = f"sqlite:///{tmp_path / 'ids.db'}"
    with SyncNode(url, namespace="订单", timeout=60):
        done = ringid("inspect", "--url", url, "--namespace", "订单", env={"PYTHONIOENCODING": "cp1252"})
    assert (done.returncode, done.stderr) == (0, "")
    assert r"namespace \u8ba2\u5355" in done.stdout
    assert "|#" in done.stdout
