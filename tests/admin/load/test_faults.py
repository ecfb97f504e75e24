"""Servers that misbehave. Each fault comes in a connection's first replies, so no test needs speed."""

import json
import time
from itertools import count, repeat

import pytest

from ringid.admin.load.spill import HELD_NUMBERS
from ringid.errors import RingIdError, Unavailable
from tests.admin.load.support import HANG_UP, SILENCE, load, scripted_server
from tests.harness.patience import with_growing_timeout
from tests.harness.processes import free_port
from tests.harness.servers import ringid


def test_server_repeats_one_id_to_two_processes():
    ids = count(1000)

    def script():
        yield 42
        yield from ids

    with scripted_server(script) as url:
        done = ringid("load", "--url", url, "-c", 2, "-p", 2, "-d", "300ms", "--json")
    report = json.loads(done.stdout)
    assert (report["duplicates"], report["duplicate_examples"], report["disorders"]) == (1, ["42"], 0)
    assert (done.returncode, done.stderr.splitlines()[-1]) == (1, "ringid: duplicates: 1, such as 42")


def test_server_repeats_one_id_in_batches_that_are_spilled_apart():
    batch, blocks = 2 * HELD_NUMBERS, count(1)

    def script():
        yield [[42, 1, 1], [next(blocks) * 10**6, batch - 1, 2]]
        yield from ([[block * 10**6, batch, 2]] for block in blocks)

    with scripted_server(script) as url:
        assert load(url, connections=2, batch=batch).failure() == "duplicates: 1, such as 42"


def test_server_goes_backwards_without_repeating():
    def script():
        yield [[7, 1, 1], [5, 1, 1]]
        yield from ([[first, 2, 1]] for first in count(8, 2))

    with scripted_server(script) as url:
        assert load(url, batch=2).failure() == "out of order: 1, such as 7 then 5"


def test_server_refuses_every_request():
    with scripted_server(lambda: repeat(Unavailable("no lease"))) as url:
        report = load(url)
    assert report.errors == {"Unavailable": report.requests}
    assert report.failure() == f"no ID came; {url.removeprefix('tcp://')}: no lease"


@with_growing_timeout
def test_server_never_answers(timeout):
    with scripted_server(lambda: repeat(SILENCE)) as url:
        report = load(url, {"timeout": timeout}, rate=100)
    assert (report.errors, report.unsent) == ({"TimeoutError": 1}, 29)
    assert report.failure().startswith("no ID came")


def test_server_hangs_up_and_comes_back_with_lower_ids():
    for duration_s in (1, 4, 16):  # until the run is long enough to connect again
        with scripted_server(iter([iter([10**9, HANG_UP]), count(1)]).__next__) as url:
            report = load(url, duration_s=duration_s)
        if report.ids > 1:
            break
    assert (report.errors, report.failure()) == ({"ConnectionError": 1}, None)
    assert report.ids > 1


def test_a_stall_counts_against_every_request_that_was_due_during_it():
    def script():
        time.sleep(0.4)
        yield from count(1)

    with scripted_server(script) as url:
        report = load(url, rate=100, duration_s=1)
    assert report.requests + report.unsent == 100
    assert report.latency_us["p90"] > 250_000  # counted from each send, only the first would be slow


def test_another_protocol_on_the_port_ends_the_run_at_once():
    server = scripted_server(lambda: repeat(b"HTTP/1.1 400 Bad Request\r\n\r\n"))
    with server as url, pytest.raises(RingIdError, match="check the port"):
        load(url, duration_s=30)


def test_nothing_listens():
    with pytest.raises(Unavailable, match=r"no connection: 127\.0\.0\.1:"):
        load(f"tcp://127.0.0.1:{free_port()}", duration_s=30)
